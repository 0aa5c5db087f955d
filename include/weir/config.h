/*
 * A policy as the packet path reads it. There are two, and a change fills the idle one and then
 * switches, so a packet sees all of one policy.
 */
#pragma once

#include "weir/challenge.h"
#include "weir/control.h"
#include "weir/features.h"
#include "weir/fleet.h"
#include "weir/limit.h"
#include "weir/range_tree.h"
#include "weir/rule.h"
#include "weir/table.h"

/* Raise this with any change to a struct or map of include/weir. */
#define LAYOUT_VERSION 5

#define MAX_RULES 256

/* Bits of a value in config.lists. */
enum listed {
	LISTED_ALLOW = 1 << 0,
	LISTED_DENY = 1 << 1,
};

/* Bits of rule_config.flags. */
enum rule_flag {
	RULE_OVERRIDES = 1 << 0,
	RULE_RESIZING = 1 << 1, /* some keys are still in rule_config.former */
	RULE_BANS = 1 << 2,
	RULE_FLEET = 1 << 3,
	RULE_REPORTS_HEAVY_KEYS = 1 << 4,
	RULE_ADAPTIVE = 1 << 5,
};

/*
 * A value in an override tree; 0 for none. Its id is the line of its limit, and stays for as long
 * as the override does. Id 0 stands for the rule's own limit.
 */
#define OVERRIDE_ID(value)    ((value)&0xffff)
#define OVERRIDE_LENGTH_SHIFT 16	 /* of its prefix */
#define OVERRIDE_OWN_KEY      (1u << 24) /* one bucket, whatever the address */
#define OVERRIDE_UNLIMITED    (1u << 25)
#define OVERRIDE_ROLLED	      (1u << 26) /* in no tree: the limit is share_config.next */

/*
 * Each override has its own token clock, so an array beside the table records which override each
 * slot's TAT belongs to.
 */
#define OVERRIDE_IDS_A_LINE  32
#define OVERRIDE_ID_CHANGING 0xffff

/* Where a rule keeps its keys. A slot is numbered line * SET_WAYS + way. */
struct rule_tables {
	struct table_ref table;
	struct table_ref override_ids; /* only with overrides */
	struct table_ref extensions;   /* only for some algorithms */
	__u32 extension_words;	       /* of each slot */
	__u32 reserved;
};

struct ban_config {
	struct table_ref strikes;
	__u64 period_ns;
	__u64 for_ns;
	__u32 after;
	__u8 wide; /* covers all that the source sends */
	__u8 renews;
	__u8 lengths[GROUPING_COUNT];
};

/* What a fleet rule does from `ends_ns` on. */
enum expiry {
	EXPIRY_NONE = OUTAGE_SHARE,
	EXPIRY_OPEN = OUTAGE_OPEN,
	EXPIRY_CLOSED = OUTAGE_CLOSED,
	EXPIRY_ROLL, /* never stored: `rolls_ns` has come, and `ends_ns` has not */
};

struct share_config {
	struct limit next;
	__u64 rolls_ns; /* from when `next` is the limit, or 0 */
	__u64 ends_ns;
	__u32 on_expiry;
	__u32 hosts;
	struct table_ref usage_counts; /* what each key has used, for a rule with keys */
	__u64 record[28];	       /* only the controller reads it */
};

/* The drop cache compares this much of a UDP payload. */
#define CACHED_PAYLOAD_BYTES 8

/* The 16 bytes that end at `end` in a UDP payload. Those before the pattern are masked out. */
#define PAYLOAD_WINDOW 16

struct payload_config {
	__u64 words[2];
	__u64 masks[2];
	__u32 end;
};

/* A token bucket or a fixed window needs only the first three cache lines. */
struct rule_config {
	struct limit limit;
	struct address key_masks[GROUPING_COUNT];
	__u16 counters;	 /* an index into cpu_state.counters, kept for as long as the rule's name is
			  */
	__u8 key_parts;	 /* 0 for a total, which is the first slot of its table */
	__u8 basis;	 /* bits of enum charge_basis */
	__u8 cost_shift; /* a packet or byte is 2^this tokens */
	__u8 exemptions;
	__u8 action;
	__u8 flags;
	__u8 algorithm;
	__u8 direction;
	__u16 tat_bits; /* the low bits of a TAT that are not part of its reading */
	__u32 identity; /* a hash of its name */
	__u64 paused_until_ns;
	struct rule_tables tables;

	__u64 span_ns;	    /* the warm-up, the longest delay, or the idle timeout */
	__u64 linger_ns;    /* how long a key with no debt still has state that is worth a slot */
	__u64 proof_tokens; /* if not 0, only a completed handshake leaves a key with more debt */
	__u32 slots;	    /* of a sliding window */
	__u32 mark;
	__u32 mark_mask;
	struct table_ref connections; /* of bpf/conntrack/connlimit.h */
	struct payload_config payload;
	struct range_tree
		from[FAMILY_COUNT]; /* if it has from-files too; else the classes have it */

	__u32 needs_sweep; /* some slots must be trimmed or converted */
	__u64 sweep_period_ns;
	struct rule_tables former; /* which its keys are leaving */
	struct ban_config ban;
	struct share_config share;
	struct table_ref limits; /* of its overrides, by id; then a word for each that names it */
	__u32 limit_count;
	struct range_tree overrides[FAMILY_COUNT];
} __attribute__((aligned(64)));

INLINE bool rule_is_bucket(const struct rule_config *rule)
{
	return rule->algorithm <= ALGORITHM_FIXED_WINDOW;
}

/* Overrides go by the key's first address or, if it has none, by the remote one. */
INLINE bool overrides_go_by_source(const struct rule_config *rule)
{
	return rule->key_parts & (PER_SOURCE | PER_DESTINATION) ? rule->key_parts & PER_SOURCE
								: rule->direction == INBOUND;
}

/* The tokens of one packet, where there is none to measure. */
INLINE __u64 usual_cost(const struct rule_config *rule)
{
	return (rule->basis & BASIS_BYTES ? USUAL_PACKET_BYTES : 1) << rule->cost_shift;
}

/* The debt of a key that has had all that it may. A queue's last packet comes after its burst. */
INLINE __u64 rule_most_debt(const struct rule_config *rule, const struct limit *limit)
{
	return limit->burst + (rule->algorithm == ALGORITHM_LEAKY_BUCKET ? usual_cost(rule) : 0);
}

/* A TAT with the flags and fields of `old`, and another reading. */
INLINE __u64 tat_moved(const struct rule_config *rule, __u64 old, __u64 reading)
{
	return (reading & ~(rule->tat_bits | TAT_FLAGS)) | (old & rule->tat_bits);
}

/* A key's TAT under another limit. It keeps what it has used, up to the new burst. */
INLINE __u64 tat_carried_over(const struct rule_config *rule, __u64 tat, const struct limit *from,
			      const struct limit *to, __u64 now_ns)
{
	__u64 debt = tat_debt(from, tat, token_clock(from, now_ns));

	if (debt > rule_most_debt(rule, to) && !(to->flags & LIMIT_COUNTS))
		debt = rule_most_debt(rule, to);
	return tat_moved(rule, debt ? tat : 0, token_clock(to, now_ns) + debt);
}

/* The addresses in some files. It has a range map of its own, which outlives the config. */
struct file_list {
	struct range_tree trees[FAMILY_COUNT];
	__u64 digest; /* 0 if there is no list */
};

#define MAX_INTERFACE_LISTS 16

enum file_use {
	FILES_ALLOW,
	FILES_DENY,
	FILES_OF_INTERFACES,					/* deny files of some interfaces */
	FILES_FROM = FILES_OF_INTERFACES + MAX_INTERFACE_LISTS, /* by the rule's index */
	FILES_EXCEPT = FILES_FROM + MAX_RULES,
	FILE_LISTS = FILES_EXCEPT + MAX_RULES,
};

/* An interface that the policy names, in an open hash. */
#define NAMED_INTERFACE_SLOTS  2048
#define NAMED_INTERFACE_PROBES 8

struct named_interface {
	__u32 name; /* as in struct interface_info; 0 if unused */
	__u16 class;
	__u16 interface_lists; /* a bit for each */
};

/* In a tree of bans or allows a value is when it ends, in ticks after runtime_since_ns. */
#define RUNTIME_TICK_NS 75000000ull /* 32 bits of them hold the longest --for */
#define RUNTIME_FOREVER 0xffffffffu

#define RULE_SET_WORDS (MAX_RULES / 64)

/* A bit for each of config.rules. */
struct rule_set {
	__u64 words[RULE_SET_WORDS];
};

INLINE void rule_set_add(struct rule_set *set, unsigned int index)
{
	set->words[index / 64] |= 1ull << index % 64;
}

/*
 * A port or address maps to a class. The rules that it satisfies are those that most values of its
 * field do, with the class's bits flipped. Class 0 flips none.
 */
enum field {
	FIELD_PORT,
	FIELD_SOURCE_PORT,
	FIELD_SOURCE,
	FIELD_DESTINATION,
	FIELD_ICMP_TYPE,
	FIELD_LENGTH,
	FIELD_TTL,
	FIELD_WINDOW,
	FIELD_INTERFACE,
	FIELD_COUNT,
};

#define MAX_CLASSES 4096

#define WELL_KNOWN_PORTS 1024

/* Each protocol that has ports has its own table of their classes. */
#define PORT_TABLES 5

/* Linux 6.1 does not know that a port still has 16 bits after its bytes are swapped. */
INLINE __u64 port_index(__u16 port)
{
	return bounded(port, PORT_COUNT);
}

INLINE bool port_is_in(const __u64 *bitmap, __u16 port)
{
	return bitmap_has(bitmap, port_index(port));
}

INLINE void port_add(__u64 *bitmap, __u16 port)
{
	bitmap_add(bitmap, port_index(port));
}

/* What the controller needs to take over from another. The packet path never reads it. */
struct rule_label {
	char name[64];
	char limit[120];
	__u32 index; /* into config.rules */
	__u32 shape; /* buckets mean the same for as long as this stays */
};

/* Fields are grouped by what reads them. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct config {
	struct seed seed;
	struct table_ref flows;
	struct table_ref known;
	struct table_ref fragments;
	struct table_ref senders; /* of control traffic */
	struct table_ref syns;	  /* of bpf/challenge/syn_memory.h */
	__u64 known_ticks;
	__u32 challenge_rate; /* answers a second */
	__u32 challenge_burst;
	__u64 paused_until_ns; /* for lists and bans */
	__u32 has_allows;

	/* In the order in which they are asked; see asking_rank() in compile.c. */
	struct rule_config rules[MAX_RULES];

	struct rule_set by_proto[DIRECTION_COUNT][256];
	struct rule_set without_syn;
	struct rule_set without_ports;
	struct rule_set by_tcp_flags[256];
	struct rule_set without_window;
	struct rule_set without_handshake;
	struct rule_set by_fragment[2];
	struct rule_set with_payload;
	struct rule_set with_files;
	struct rule_set uncacheable;
	struct rule_set usual[FIELD_COUNT];
	struct rule_set classes[MAX_CLASSES];
	__u8 port_tables[256]; /* by protocol */
	__u16 port_classes[PORT_TABLES][PORT_COUNT];
	__u16 source_port_classes[PORT_COUNT];
	__u16 length_classes[PORT_COUNT];
	__u16 window_classes[PORT_COUNT];
	__u16 ttl_classes[256];
	__u16 icmp_classes[FAMILY_COUNT * 256];
	struct named_interface named_interfaces[NAMED_INTERFACE_SLOTS];
	struct range_tree source_classes[FAMILY_COUNT];
	struct range_tree destination_classes[FAMILY_COUNT];
	struct range_tree lists[FAMILY_COUNT];
	struct range_tree allows[FAMILY_COUNT];
	struct file_list files[FILE_LISTS];
	struct rule_set with_wide_bans;
	struct rule_set of_connections;
	struct rule_set handed_over;	       /* inbound rules whose effect needs an skb */
	struct rule_set naming[CONTROL_KINDS]; /* the rules that apply to such control traffic */
	__u64 runtime_since_ns;
	union range_page pages[INLINE_PAGES];

	__u64 challenged_ports[2][PORT_COUNT / 64]; /* of challenge rules: for TCP, then UDP */
	__u64 control_ports[PORT_COUNT / 64];
	__u64 client_ports[PORT_COUNT / 64];
	__u64 query_ports[PORT_COUNT / 64]; /* those that may be clients of a well-known port */

	__u32 range_map; /* holds the pages of its own trees */
	__u64 features;
	__u32 max_flows;
	__u32 rule_count;
	struct rule_label labels[MAX_RULES]; /* in the policy's order */
} __attribute__((aligned(64)));
