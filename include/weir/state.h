/* What the packet path writes besides tables. It outlives policies, programs and controllers. */
#pragma once

#include "weir/ban.h"
#include "weir/ban_table.h"
#include "weir/event.h"
#include "weir/flow.h"
#include "weir/maintenance.h"
#include "weir/root.h"
#include "weir/signature.h"

struct counter {
	__u64 packets;
	__u64 bytes;
};

struct rule_counters {
	struct counter passed;
	struct counter limited;
	struct counter exempt;
	__u64 evictions;  /* of keys that still had a debt */
	__u64 untracked;  /* packets that passed with no slot */
	__u64 challenged; /* of those that were limited */
	__u64 proven;
	__u64 by_signature; /* of those that were limited: they fit a signature */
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

/*
 * Rows of cpu_state.counters. A policy and its predecessor are both live for a moment. Then comes
 * one row for each kind of other traffic.
 */
#define COUNTERS_OF_OTHER (2 * MAX_RULES)
#define COUNTER_IDS	  (COUNTERS_OF_OTHER + OTHER_COUNT)

/* See bpf/lib/clock.h. */
struct cpu_clock {
	__u64 now_ns;
	__u32 jiffy;
	__u32 packets;	 /* in this jiffy */
	__u32 exact;	 /* now_ns was read for this packet */
	__s32 countdown; /* packets until the next reading */
};

/* See bpf/lib/samples.h. */
struct sampler {
	__u32 due;    /* the weight of this packet, if it is a sample */
	__u32 wait;   /* packets until the next sample, after the clock's countdown */
	__u32 weight; /* the packets that it will stand for; 0 while nobody watches */
	__u32 pace;   /* packets in the jiffy before this one */
};

/* All from CHECK_REFUSED on refuse the packet. */
enum check_state {
	CHECK_NEW,     /* no rule has been taken for it yet */
	CHECK_PENDING, /* its limit is to be tried, or tried again */
	CHECK_ASKED,   /* its limit has room, and is yet to be charged */
	CHECK_CHARGED,
	CHECK_UNCHARGED, /* the rule has nothing to count in such a packet */
	CHECK_EXEMPT,
	CHECK_EXCESS,  /* over the limit of a rule that only counts or marks, or is paused */
	CHECK_REFUSED, /* over the limit */
	CHECK_BLOCKED, /* refused without a look at the limit, as under a ban */
};

/* How a check that has been asked is charged; see bpf/filter/keys.h, which relies on the order. */
enum charge_kind {
	CHARGE_SWAP,	 /* `after` for `before` */
	CHARGE_ADD,	 /* their difference */
	CHARGE_INSERT,	 /* a new key, in a free slot */
	CHARGE_EVICT,	 /* the same, in the slot of a key that still owes */
	CHARGE_MISS,	 /* a new key, which has yet to earn a slot */
	CHARGE_ASK_AGAIN /* its algorithm charges while it is asked */
};

/* One packet before one rule that matches it. */
struct check {
	__u16 rule;
	__u16 state;
	__u16 counters; /* the rule's */
	__u8 kind;	/* of its charge */
	__u8 way;	/* with `line`, the slot to be charged */
	__u32 line;
	__u32 override; /* the value of the rule's override tree */
	__u64 hash;	/* of its key */
	__u64 before;	/* the key's TAT around the charge; a refund swaps them back */
	__u64 after;

	__u64 most; /* that CHARGE_ADD may leave */

	/* For a new key */
	__u64 victim; /* the TAT in its slot */
	__u32 header; /* of its primary set */
	__u8 weight;  /* of the victim */

	__u8 is_charged_later; /* `after` does not include this packet*/
	__u8 has_migrated;     /* its key is not left in the rule's former table */

	__u64 delay_ns;	 /* from a leaky bucket */
	__u8 needs_room; /* for a connections rule: it is refused if the key is full */
	__u32 from_cell; /* for a connections rule: where the connection was counted, or 0 */
	__u32 to_cell;	 /* and where it is to be counted, or 0 */
};

/* How far a packet has got through its rules; see bpf/filter/rules.h. */
struct evaluation {
	__u32 at;    /* the check whose turn it is */
	__u32 count; /* of checks that have been started */
	__u32 accounted;
	__u32 verdict;
	__u32 asks_only;
	struct rule_set unasked;
};

/* One slot as it was seen: first its TAT, then its override id, then its tag. */
struct slot_snapshot {
	__u64 tat;
	__u32 number; /* line * SET_WAYS + way */
	__u32 tag;
	__u32 override_id;
	__u32 weight; /* only of a key that is to be inserted */
	__u64 cost;   /* these two only of a key that a packet asks or charges */
	__u32 charging;
};

/* What the rules want done with a packet, besides passing or dropping it. */
struct effects {
	__u64 delay_ns;
	__u32 mark;
	__u32 mark_mask;
	__u8 paced;
	__u8 rejected;
	__u8 is_challenged; /* some challenge rule has refused it */
	__u8 challenge;	    /* enum challenge */
	__u16 challenger;   /* the counters of that rule */
};

/* The last packet of a CPU, if that was dropped; see bpf/filter/drop_cache.h. */
struct drop_cache {
	__u64 epoch;	  /* the cached clock plus the generation; 0 if it was not dropped */
	__u64 next_epoch; /* the same for the packet that is being judged */
	struct tuple tuple;
	__u64 payload;
	__u64 numbers; /* TCP's window and acknowledgement, or UDP's length */
	__u32 bytes;
	__u32 ifindex;
	__u16 counters;
	__u8 flags;
	__u8 hook;
	__u8 hop_limit;
	__u8 by_signature;
};

/* The flow of the packet that is being judged; see bpf/conntrack/flow_table.h. */
struct flow {
	__u64 hash;
	__u64 entry; /* 0 if it has none */
};

/* One for each CPU, which runs one packet at a time. Data here costs no BPF stack. */
struct cpu_state {
	struct cpu_clock clock;
	struct sampler sampler;
	__u64 random;
	struct packet packet;
	struct drop_cache drop_cache;
	struct flow flow;
	struct evaluation evaluation;
	struct effects effects;
	__u64 signatures;    /* that the packet fits */
	__u32 sampled_check; /* 1 + the index of the check that wants this packet as a sample, or 0
			      */
	struct rule_sample rule_sample;
	struct slot_snapshot slot;
	struct limit limit;
	struct ban_key ban_key;
	struct rule_set residual; /* the rules whose files or payload are yet to be tested */
	struct rule_set scratch;
	struct tuple quoted;  /* by an ICMP error */
	__u32 in_maintenance; /* a packet that finds this set has interrupted that program */
	__u8 header[64] __attribute__((aligned(8))); /* a copy, if it is not in the first buffer */
	__u32 answers_left; /* of those that it has taken from challenge-rate */
	struct syn_options options;
	struct answer_buffer answer __attribute__((aligned(8)));
	struct sample_record sample;
	struct check checks[MAX_RULES];
	struct rule_counters counters[COUNTER_IDS];
	struct rule_sampler rule_samplers[COUNTER_IDS];
} __attribute__((aligned(64)));

enum ingress_hook {
	INGRESS_NATIVE,
	INGRESS_GENERIC,
	INGRESS_TC,
};

/* An interface that weir is attached to. It lies at most INTERFACE_PROBES past its ifindex. */
struct interface_info {
	__u32 ifindex; /* 0 if unused */
	__u32 group;   /* a hash of its bond's name, or of its own */
	__u32 name_hash;
	__u32 mtu;
	__u8 ingress;
	__u8 raw_ip;  /* no Ethernet header */
	__u8 is_copy; /* for a bond or a VF, of the entry of the device that weir is on */
	__u8 side;    /* 1 to 255, from the index of its bond, or its own */
	__u8 is_veth;
	char name[16];
};

#define INTERFACE_SLOTS	 2048
#define INTERFACE_PROBES 8

/* Live entries that had to give way in a table of the connection tracker. */
struct evictions {
	__u64 count;
	__u64 last_ns;
};

/*
 * A bit for each tag in such a table. The tables are too large for a CPU's cache and this is not,
 * so the packets of a flood seldom wait for memory. Packets only set bits, in both copies. The
 * controller rebuilds the idle copy and switches to it; without that the filter only fills, and
 * saves less.
 */
#define TAG_FILTER_BITS (1u << 21)

struct tag_filter {
	__u64 copies[2][TAG_FILTER_BITS / 64];
};

INLINE void tag_filter_add(__u64 copy[TAG_FILTER_BITS / 64], __u32 tag)
{
	bitmap_add(copy, bounded(tag, TAG_FILTER_BITS));
}

#define ANSWERING_ADDRESSES 16384
#define DHCP_REQUESTS	    256
#define MISS_ENTRIES	    16384

/* The padding keeps what CPUs write apart from what they only read. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct global_state {
	__u64 cached_ns __attribute__((aligned(64))); /* see bpf/lib/clock.h */

	/* configs[generation % 2] is in force; 0 before the first policy. */
	__u64 generation __attribute__((aligned(64)));
	__u32 least_generic_mtu; /* a packet this small is no aggregate */
	__u32 has_raw_ip;	 /* some interface has no link header */
	__u32 filter_copy;	 /* of each tag filter, that is in use */
	__u32 replay_length;
	__u64 replay_ns;
	__u64 watched_until_ns;
	__u32 samples_a_jiffy; /* on each CPU */
	__u32 sample_frames;   /* dropped samples come with their first bytes */
	__u32 has_manual_bans;

	__u64 known_secret[KNOWN_SECRET_WORDS];

	struct config configs[2];

	/* The built-in limits of bpf/lib/throttle.h. The last index is whether for neighbours. */
	__u64 rejections __attribute__((aligned(64)));
	__u64 control_totals[DIRECTION_COUNT][CONTROL_KINDS][2];
	__u64 new_neighbours[CONTROL_KINDS];

	struct evictions evictions[TRACKER_TABLES];
	__u64 one_sided_ns[COUNTER_IDS]; /* these two: see bpf/conntrack/connlimit.h */
	__u32 answered_at[ANSWERING_ADDRESSES];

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
				 64];	     /* or, not being client ports, only a UDP query */
	__u64 held_ports[PORT_COUNT / 64];   /* by UDP servers that were there before weir */
	__u64 asking_ports[PORT_COUNT / 64]; /* by UDP clients that were */
	__u64 started_ns; /* since when requests have been seen coming in; 0 in a replay */
	__u64 unsolicited[2][PORT_COUNT]; /* see bpf/conntrack/unsolicited.h */
	struct signature_table signatures __attribute__((aligned(64)));
	__u64 rule_signatures[COUNTER_IDS]; /* a bit for each that is this rule's */
	struct challenge_state challenge;
	__u64 challenging_ns[COUNTER_IDS]; /* when each rule last challenged, to a second */
	struct tag_filter tag_filters[TRACKER_TABLES];
	__u32 dhcp_requests[DHCP_REQUESTS]; /* the transaction numbers that this host has sent */
	__u64 ban_seed[BAN_SEED_WORDS];
	struct ban_lengths ban_lengths;
	__u32 ban_filter[BAN_FILTER_ENTRIES];
	__u64 misses[MISS_ENTRIES]; /* see bpf/filter/misses.h */
};

/*
 * The ports at which replies may come, so that a flood at any other port touches no table. Queries
 * from below the client ports are apart, or a resolver's would slow the TCP servers there.
 */
INLINE void reply_port_add(struct global_state *state, const struct config *config, __u8 proto,
			   __u16 port)
{
	port_add(proto == PROTO_UDP && !port_is_in(config->client_ports, port)
			 ? state->query_opened_ports
			 : state->opened_ports,
		 port);
}

/* Pinned maps outlive a program, so a change of these sizes must come with a new LAYOUT_VERSION. */
_Static_assert(LAYOUT_VERSION == 5 && sizeof(struct global_state) == 7127040 &&
		       sizeof(struct cpu_state) == 90624 &&
		       sizeof(struct ban) + sizeof(struct ban_key) + sizeof(struct heavy_id) == 88,
	       "a pinned struct has changed: raise LAYOUT_VERSION, and put the new sizes here");
