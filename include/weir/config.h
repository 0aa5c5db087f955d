/*
 * A policy as the packet path reads it. There are two, and a change fills the idle one and then
 * switches, so a packet sees all of one policy.
 */
#pragma once

#include "weir/fleet.h"
#include "weir/limit.h"
#include "weir/method.h"
#include "weir/range_tree.h"
#include "weir/table.h"

/* Raise this with any change to a struct or map of include/weir. */
#define LAYOUT_VERSION 2

#define MAX_RULES 256

/* Programs are loaded for a set of these, and the verifier removes the code of the others. */
#define FEATURE_REPLAY	      (1ull << 0)
#define FEATURE_LISTS	      (1ull << 1)
#define FEATURE_PORTS	      (1ull << 2)
#define FEATURE_SOURCE_PORTS  (1ull << 3)
#define FEATURE_SYN	      (1ull << 4)
#define FEATURE_FROM	      (1ull << 5)
#define FEATURE_TO	      (1ull << 6)
#define FEATURE_OUTBOUND      (1ull << 7)
#define FEATURE_REPLIES	      (1ull << 8)
#define FEATURE_SEVERAL_RULES (1ull << 9)
#define FEATURE_OVER_16_RULES (1ull << 10)
#define FEATURE_OVER_64_RULES (1ull << 11)
#define FEATURE_FILES	      (1ull << 12)
#define FEATURE_RUNTIME_LISTS (1ull << 13) /* an operator's bans and allows */
#define FEATURE_PAUSES	      (1ull << 14)
#define FEATURE_OVERRIDES     (1ull << 15)
#define FEATURE_RESIZE	      (1ull << 16)
#define FEATURE_BANS	      (1ull << 17)
#define FEATURE_WIDE_BANS     (1ull << 18)
#define FEATURE_ESTABLISHED   (1ull << 19)
#define FEATURE_KNOWN	      (1ull << 20)
#define FEATURE_FLEET	      (1ull << 21)
#define FEATURE_HEAVY_KEYS    (1ull << 22)
#define FEATURE_WINDOWS	      (1ull << 23)
#define FEATURE_LOGS	      (1ull << 24)
#define FEATURE_WARM_UP	      (1ull << 25)
#define FEATURE_PACING	      (1ull << 26)
#define FEATURE_CONNECTIONS   (1ull << 27)
#define FEATURE_REJECT	      (1ull << 28)
#define FEATURE_MARK	      (1ull << 29)
#define FEATURE_HANDOVER      (1ull << 30) /* XDP leaves some packets to tc ingress */
#define FEATURE_ICMP_TYPES    (1ull << 31)
#define FEATURE_LENGTHS	      (1ull << 32)
#define FEATURE_FRAGMENTS     (1ull << 33)
#define FEATURE_PAYLOADS      (1ull << 34)
#define FEATURE_INTERFACES    (1ull << 35)
#define FEATURE_RULE_FILES    (1ull << 36)
#define FEATURE_TIED_FILES    (1ull << 37)
#define FEATURE_PORT_KEYS     (1ull << 38)
#define FEATURE_ONGOING	      (1ull << 39)
#define FEATURE_LAST	      FEATURE_ONGOING

#define FEATURES_OF_LISTS                                                                          \
	(FEATURE_LISTS | FEATURE_FILES | FEATURE_RUNTIME_LISTS | FEATURE_WIDE_BANS)
#define FEATURES_OF_RARE_FIELDS                                                                    \
	(FEATURE_ICMP_TYPES | FEATURE_LENGTHS | FEATURE_FRAGMENTS | FEATURE_INTERFACES)
#define FEATURES_OF_FIELDS                                                                         \
	(FEATURE_PORTS | FEATURE_SOURCE_PORTS | FEATURE_SYN | FEATURE_FROM | FEATURE_TO |          \
	 FEATURES_OF_RARE_FIELDS)
#define FEATURES_OF_LEDGERS (FEATURE_WINDOWS | FEATURE_LOGS | FEATURE_CONNECTIONS)
#define FEATURES_OF_METHODS (FEATURES_OF_LEDGERS | FEATURE_WARM_UP | FEATURE_PACING)
#define FEATURES_OF_EXTRAS                                                                         \
	(FEATURE_OVERRIDES | FEATURE_RESIZE | FEATURE_BANS | FEATURE_PAUSES | FEATURE_FLEET |      \
	 FEATURES_OF_METHODS)
#define FEATURES_OF_CHORES     (FEATURE_OVERRIDES | FEATURE_RESIZE | FEATURES_OF_METHODS)
#define FEATURES_OF_EFFECTS    (FEATURE_PACING | FEATURE_REJECT | FEATURE_MARK)
#define FEATURES_OF_EXEMPTIONS (FEATURE_REPLIES | FEATURE_ESTABLISHED | FEATURE_ONGOING)

enum direction {
	INBOUND,
	OUTBOUND,
	DIRECTION_COUNT,
};

enum key_part {
	KEY_SOURCE = 1 << 0,
	KEY_DESTINATION = 1 << 1,
	KEY_PORT = 1 << 2,
	KEY_SOURCE_PORT = 1 << 3,
	KEY_INTERFACE = 1 << 4,
};

enum exemption {
	EXEMPTION_REPLY = 1 << 0,
	EXEMPTION_ESTABLISHED = 1 << 1,
	EXEMPTION_KNOWN = 1 << 2,
	EXEMPTION_ONGOING = 1 << 3,
};

enum excess {
	EXCESS_DROP,
	EXCESS_COUNT,
	EXCESS_REJECT,
	EXCESS_MARK,
};

/* Bits of a value in config.lists. */
enum listed {
	LISTED_ALLOW = 1 << 0,
	LISTED_DENY = 1 << 1,
};

/* What takes a rule off the plain path. */
enum extra {
	RULE_OVERRIDES = 1 << 0,
	RULE_RESIZING = 1 << 1, /* to a table of another size */
	RULE_BANS = 1 << 2,
	RULE_FLEET = 1 << 3,
	RULE_METERED = 1 << 4,
	EXTRA_METHOD = 1 << 5,
	EXTRA_PAUSED = 1 << 6,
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

/* A level means something only by one meter, so each slot names the override that it is by. */
#define OWNERS_PER_LINE	     32
#define OVERRIDE_ID_CHANGING 0xffff

/* The levels of a rule's keys. */
struct rule_tables {
	struct table_ref table;
	struct table_ref override_ids; /* only with overrides */
	struct table_ref extensions;   /* only for some methods: `extension_words` for each slot */
	__u32 extension_words;
	__u32 reserved;
};

struct ban_config {
	struct table_ref strikes;
	__u64 period_ns;
	__u64 for_ns;
	__u32 after;
	__u8 wide; /* covers all that the source sends */
	__u8 renews;
	__u8 lengths[FAMILY_COUNT];
};

/* What a fleet rule does from `ends_ns` on. */
enum expiry {
	EXPIRY_NONE,
	EXPIRY_OPEN,
	EXPIRY_CLOSED,
	EXPIRY_ROLL, /* only as share_lapse() tells it: `rolls_ns` has come, and `ends_ns` has not
		      */
};

struct share_config {
	struct limit next;
	__u64 rolls_ns; /* from when `next` is the limit, or 0 */
	__u64 ends_ns;
	__u32 on_expiry;
	__u32 hosts;
	struct table_ref usage_counts; /* for a rule with keys */
	__u64 record[28];	       /* the controller's */
};

/* The 16 bytes that end at `end` in a UDP payload. Those before the pattern are masked out. */
#define PAYLOAD_WINDOW 16

struct payload_config {
	__u64 words[2];
	__u64 masks[2];
	__u32 end;
};

/* A plain rule needs only the first two cache lines. */
struct rule_config {
	struct limit limit;
	struct address key_masks[FAMILY_COUNT];
	__u16 counters; /* an index into core.rules, kept for as long as the rule's name is */
	__u8 key_parts; /* 0 for a total, which is the first value of its table */
	__u8 counts_bytes;
	__u8 cost_shift; /* a packet or byte is 2^this tokens */
	__u8 exemptions;
	__u8 excess;
	__u8 flags;
	struct rule_tables tables;

	__u8 direction;
	__u8 method;
	__u16 slots; /* of a sliding window */
	__u32 mark;
	__u32 mark_mask;
	__u64 span_ns;		      /* the warm-up, the longest delay, or the idle timeout */
	struct table_ref connections; /* of connections */
	struct payload_config payload;
	struct range_tree from[FAMILY_COUNT]; /* beside from-files, which then stands in for it in
					   the classes */
	__u32 identity;			      /* a hash of its name */

	__u32 needs_sweep; /* some slots must be trimmed or converted */
	__u64 sweep_period_ns;
	__u64 paused_until_ns;
	struct rule_tables former;
	struct ban_config ban;
	struct share_config share;
	struct table_ref limits; /* of its overrides, by id; then a word for each that names it */
	__u32 limit_count;
	struct range_tree overrides[FAMILY_COUNT];
} __attribute__((aligned(64)));

/* The addresses in some files. It has a book of its own, which outlives the configuration. */
struct file_list {
	struct range_tree trees[FAMILY_COUNT];
	__u64 digest; /* 0 if there is no list */
};

#define MAX_TIED_LISTS 16

enum file_use {
	FILES_ALLOW,
	FILES_DENY,
	FILES_TIED,				  /* deny files of some interfaces */
	FILES_FROM = FILES_TIED + MAX_TIED_LISTS, /* by the rule's index */
	FILES_EXCEPT = FILES_FROM + MAX_RULES,
	FILE_LISTS = FILES_EXCEPT + MAX_RULES,
};

/* An interface that the policy names, in an open hash. */
#define NAMED_INTERFACE_SLOTS  2048
#define NAMED_INTERFACE_PROBES 8

struct named_interface {
	__u32 name; /* as in struct interface_info; 0 if unused */
	__u16 class;
	__u16 tied_lists; /* a bit for each */
};

/* In a tree of bans or allows a value is when it ends, in ticks after runtime_since_ns. */
#define RUNTIME_TICK_NS 75000000ull /* 32 bits of them hold the longest --for */
#define RUNTIME_FOREVER 0xffffffffu

/* The limits on what keeps the host on its network. They follow the operator's rules. */
enum built_in_rule {
	RULE_CONTROL_IN = MAX_RULES,
	RULE_CONTROL_OUT,
	RULE_UNSOLICITED_DHCP,
	RULE_REJECTIONS, /* only its limit is used, with shared.rejections */
	RULE_CONFIGS,
};

#define RULE_SET_WORDS (MAX_RULES / 64)

/* A bit for each of config.rules. */
struct rule_set {
	__u64 words[RULE_SET_WORDS];
};

static inline void rule_set_add(struct rule_set *set, unsigned int index)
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
	FIELD_INTERFACE,
	FIELD_COUNT,
};

#define MAX_CLASSES 4096
#define PORT_COUNT  65536

#define WELL_KNOWN_PORTS 1024

enum note_table {
	NOTES_FLOWS,
	NOTES_FRAGMENTS,
	NOTE_TABLES,
};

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
	struct table_ref notes[NOTE_TABLES];

	/* In the order of judging: those that only count, totals, then the rest. */
	struct rule_config rules[RULE_CONFIGS];

	struct rule_set by_proto[DIRECTION_COUNT][256];
	struct rule_set without_syn;
	struct rule_set without_ports;
	struct rule_set by_fragment[2];
	struct rule_set with_payload;
	struct rule_set with_files;
	struct rule_set usual[FIELD_COUNT];
	struct rule_set classes[MAX_CLASSES];
	__u16 port_classes[PORT_COUNT];
	__u16 source_port_classes[PORT_COUNT];
	__u16 length_classes[PORT_COUNT];
	__u16 icmp_classes[FAMILY_COUNT * 256];
	struct named_interface named_interfaces[NAMED_INTERFACE_SLOTS];
	struct range_tree source_classes[FAMILY_COUNT];
	struct range_tree destination_classes[FAMILY_COUNT];
	struct range_tree lists[FAMILY_COUNT];
	struct range_tree bans[FAMILY_COUNT];
	struct range_tree allows[FAMILY_COUNT];
	struct file_list files[FILE_LISTS];
	struct rule_set with_wide_bans;
	struct rule_set of_connections;
	struct rule_set handed_over; /* inbound rules whose effect needs an skb */
	__u64 runtime_since_ns;
	__u64 paused_until_ns; /* for lists and bans */
	__u64 known_ticks;
	union range_page pages[INLINE_PAGES];

	__u64 client_ports[PORT_COUNT / 64];
	__u64 query_ports[PORT_COUNT / 64]; /* those that may be clients of a well-known port */

	__u32 range_map; /* holds the pages of its own trees */
	__u64 features;
	__u32 rule_count;
	struct rule_label labels[MAX_RULES]; /* in the policy's order */
} __attribute__((aligned(64)));
