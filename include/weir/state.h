/* What the packet path writes besides tables. It outlives policies, programs and controllers. */
#pragma once

#include "weir/ban.h"
#include "weir/event.h"
#include "weir/key.h"
#include "weir/maintenance.h"

struct counter {
	__u64 packets;
	__u64 bytes;
};

struct rule_counters {
	struct counter passed;
	struct counter limited;
	struct counter exempt;
	__u64 evictions; /* of keys that still had a debt */
	__u64 untracked; /* packets that passed with no slot */
};

/* Packets that never reach the rules. */
enum other_traffic {
	OTHER_ALLOWED,
	OTHER_DENIED,
	OTHER_BANNED,
	OTHER_MALFORMED,
	OTHER_NOT_IP,
	OTHER_CONTROL,
	OTHER_COUNT,
};

/* A policy and its predecessor are both live for a moment. The last is for built-in rules. */
#define COUNTER_IDS (2 * MAX_RULES + 1)

struct cpu_clock {
	__u64 now_ns;
	__u32 jiffy;
	__u32 packets;	 /* in this jiffy */
	__u32 exact;	 /* now_ns was read for this packet */
	__s32 countdown; /* packets until the next reading */
};

/* See bpf/samples.h. */
struct sampler {
	__u32 wait;   /* packets until the next sample, after the clock's countdown */
	__u32 weight; /* the packets that it will stand for; 0 while nobody watches */
	__u32 pace;   /* packets in the jiffy before this one */
	__u32 due;    /* the weight of this packet, if it is a sample */
	__u32 rule;   /* the identity of the last rule that refused it */
};

/* What one matching rule did with the packet, so that it can be counted or taken back. */
struct charge {
	__u64 before;
	__u64 after;
	__u64 delay_ns;
	__u16 rule;
	__u16 outcome;
	__u32 override;
};

/* What the rules want done with a packet, besides passing or dropping it. */
struct effects {
	__u64 delay_ns;
	__u32 mark;
	__u32 mark_mask;
	__u32 paced;
	__u32 rejected;
};

/* In skb->tc_index: an inbound packet that is to go through the ifb device; an answer of ours. */
#define INDEX_PACED	0x7770
#define INDEX_REJECTION 0x7772

/* One try of a method at one slot. */
struct turn {
	__u64 seen; /* its level */
	__u64 cost;
	__u32 slot; /* line * SET_WAYS + way */
	__u32 tag;
	__u32 from; /* the cells that a connection moves between; see bpf/places.h */
	__u32 to;
};

/* A key that wants a slot. */
struct newcomer {
	__u64 tat;
	__u64 cost;
	__u64 now_ns;
	__u32 line; /* of its home, which had `door` when the key was not found */
	__u32 header;
	__u32 tag;
	__u32 owner;
	__u32 slot;	   /* 1 + the one that it got */
	__u32 former_slot; /* if it comes from the table that its rule is leaving */
};

#define PAYLOAD_TESTED	0x100
#define PAYLOAD_MATCHED 0x200

/* The last plain packet that was refused. The express path drops its like without a look-up. */
struct last_refusal {
	__u64 stamp; /* see stamp_of() */
	__u64 details;
	struct address source;
	struct address destination;
	__u32 interface_name;
	__u16 counters;
	__u16 payload_test; /* 0, or PAYLOAD_TESTED, PAYLOAD_MATCHED and the index of the rule */
};

/* What the express path is to do with a packet. */
enum route_kind {
	ROUTE_LANE,   /* its one rule settles it, and core.lane is open for that rule */
	ROUTE_CHARGE, /* its one rule settles it */
	ROUTE_ASK,    /* its first rule settles it only by refusing */
	ROUTE_PASS,   /* it matches no rule */
	ROUTE_FULL,   /* it needs the full path */
};

/* The route of the last packet, which holds for others with its protocol, ports and flags. */
struct route {
	__u64 stamp; /* as in last_refusal; 0 if it holds for no other packet */
	__u64 details;
	__u16 rule;
	__u16 kind;
	__u32 payload_test;
};

/* What bpf/lane.h needs of one rule, for one family. */
struct lane {
	__u64 stamp; /* as in last_refusal */
	__u32 counters;
	__u32 family;
	struct table_ref table;
	struct address mask;
	__u64 family_word; /* of the seed, as are the next */
	__u64 address_words[4];
	__u64 now_tokens; /* by the cached clock */
	__u64 burst;
	__u64 max_debt;
};

/* One for each CPU, which runs one packet at a time. */
struct cpu_state {
	struct cpu_clock clock;
	struct last_refusal refusal;
	struct route route;
	struct lane lane;
	struct packet packet;
	struct tuple quoted; /* by an ICMP error */
	struct rule_set matching;
	struct rule_set sifting;
	struct sampler sampler;
	struct sample_record sample;
	struct effects effects;
	struct turn turn;
	struct newcomer newcomer;
	__u64 generation;   /* of the configuration that this packet has */
	__u32 unrepeatable; /* last_refusal could not tell what this packet did */
	int charge_count;   /* read back, so that the verifier does not know it */
	__u8 header[64];    /* a copy, where a header is not in the first buffer */
	struct counter other[OTHER_COUNT];
	struct charge charges[MAX_RULES];
	struct rule_counters rules[COUNTER_IDS];
} __attribute__((aligned(64)));

enum ingress_hook {
	INGRESS_NATIVE,
	INGRESS_GENERIC,
	INGRESS_TC,
};

/* An interface that weir is attached to. It lies at most INTERFACE_PROBES past its ifindex. */
struct interface_info {
	__u32 ifindex; /* 0 if unused */
	__u32 group;   /* a hash of its bond's name, or of its own; the low 16 bits are not all 0 */
	__u32 name_hash;
	__u32 mtu;
	__u8 ingress;
	__u8 raw_ip;	   /* no Ethernet header */
	__u8 is_bond_copy; /* a copy of its bond's entry, for a member that weir is not attached to
			    */
	__u8 reserved;
	char name[16];
};

#define INTERFACE_SLOTS	 2048
#define INTERFACE_PROBES 8

#define DHCP_REQUESTS 256

/* The padding keeps what cores write apart from what they only read. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct global_state {
	__u64 cached_ns __attribute__((aligned(64)));
	__u64 busy_ns; /* about when any core was last busy, or close to it */

	/* configs[generation % 2] is in force; 0 before the first policy. */
	__u64 generation __attribute__((aligned(64)));
	__u32 least_generic_mtu; /* a packet this small is no aggregate */
	__u32 replay_length;
	__u64 replay_ns;
	__u64 watched_until_ns;
	__u32 samples_a_jiffy; /* on each core */
	__u32 sample_frames;   /* dropped samples come with their first bytes */

	__u64 known_secret[KNOWN_SECRET_WORDS];

	struct config configs[2];

	__u64 rejections __attribute__((aligned(64))); /* the level of RULE_REJECTIONS */
	struct effects replay_effects;
	__u64 bans_version;
	__u64 bans_unreported;
	__u64 samples_lost;
	__u64 sample_due_ns[COUNTER_IDS] __attribute__((aligned(64)));
	struct maintenance_job job;
	struct own_flow own_flows[MAX_OWN_FLOWS];
	__u64 own_ports[PORT_COUNT / 64]; /* their local ports */

	struct interface_info interfaces[INTERFACE_SLOTS] __attribute__((aligned(64)));
	__u64 opened_ports[PORT_COUNT / 64]; /* local ports that have ever opened a flow */
	__u64 query_opened_ports[PORT_COUNT /
				 64];	    /* or, not being client ports, only a UDP query */
	__u64 held_ports[PORT_COUNT / 64];  /* by UDP servers that were there before weir */
	__u64 unsure_until_ns;		    /* answers to unseen requests may still be leaving */
	__u64 unsolicited[2][PORT_COUNT];   /* see bpf/asked.h */
	__u32 dhcp_requests[DHCP_REQUESTS]; /* the transaction numbers that this host has sent */
};
