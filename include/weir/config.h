/*
 * A policy as the packet path reads it. There are two, and a change fills the idle one and then
 * switches, so a packet sees all of one policy.
 */
#pragma once

#include "weir/limit.h"
#include "weir/table.h"
#include "weir/tree.h"

/* Raise this with any change to a struct or map of include/weir. */
#define LAYOUT_VERSION 1

#define MAX_RULES 256

/* Programs are loaded for a set of these, and the verifier removes the code of the others. */
enum feature {
	FEATURE_REPLAY = 1 << 0,
	FEATURE_LISTS = 1 << 1,
	FEATURE_PORTS = 1 << 2,
	FEATURE_SOURCE_PORTS = 1 << 3,
	FEATURE_SYN = 1 << 4,
	FEATURE_FROM = 1 << 5,
	FEATURE_TO = 1 << 6,
	FEATURE_OUTBOUND = 1 << 7,
	FEATURE_REPLIES = 1 << 8,
	FEATURE_SEVERAL_RULES = 1 << 9,
	FEATURE_OVER_16_RULES = 1 << 10,
	FEATURE_OVER_64_RULES = 1 << 11,
};

enum direction {
	INBOUND,
	OUTBOUND,
	DIRECTION_COUNT,
};

enum key_part {
	KEY_SOURCE = 1 << 0,
	KEY_DESTINATION = 1 << 1,
};

enum exemption {
	EXEMPTION_REPLY = 1 << 0,
};

enum excess {
	EXCESS_DROP,
	EXCESS_COUNT,
};

/* Bits of a value in config.lists. */
enum listed {
	LISTED_ALLOW = 1 << 0,
	LISTED_DENY = 1 << 1,
};

struct rule_config {
	struct limit limit;
	struct address key_masks[FAMILY_COUNT];
	struct table_ref table;
	__u16 counters; /* an index into core.rules, kept for as long as the rule's name is */
	__u8 key_parts; /* 0 for a total, which is the first value of its table */
	__u8 counts_bytes;
	__u8 exemptions;
	__u8 excess;
	__u8 reserved[18];
};

_Static_assert(sizeof(struct rule_config) == 128, "a rule is two cache lines");

/* The limits on what keeps the host on its network. They follow the operator's rules. */
enum built_in_rule {
	RULE_ESSENTIAL_IN = MAX_RULES,
	RULE_ESSENTIAL_OUT,
	RULE_UNASKED_DHCP,
	RULE_CONFIGS,
};

#define RULE_SET_WORDS (MAX_RULES / 64)

/* A bit for each of config.rules. */
struct rule_set {
	__u64 words[RULE_SET_WORDS];
};

/*
 * A port or address maps to a class. The rules that it satisfies are those that most values of its
 * field do, with the class's bits flipped. Class 0 flips none.
 */
enum field {
	FIELD_PORT,
	FIELD_SOURCE_PORT,
	FIELD_SOURCE,
	FIELD_DESTINATION,
	FIELD_COUNT,
};

#define MAX_CLASSES 4096
#define PORT_COUNT  65536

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

struct config {
	/* In the order of judging: those that only count, totals, then the rest. */
	struct rule_config rules[RULE_CONFIGS];
	struct seed seed;
	struct table_ref notes[NOTE_TABLES];

	struct rule_set by_proto[DIRECTION_COUNT][256];
	struct rule_set without_syn;
	struct rule_set without_ports;
	struct rule_set usual[FIELD_COUNT];
	struct rule_set classes[MAX_CLASSES];
	__u16 port_classes[PORT_COUNT];
	__u16 source_port_classes[PORT_COUNT];
	struct tree source_classes[FAMILY_COUNT];
	struct tree destination_classes[FAMILY_COUNT];
	struct tree lists[FAMILY_COUNT];
	union page pages[INLINE_PAGES];

	__u64 client_ports[PORT_COUNT / 64];

	__u32 book; /* holds the pages of its own trees */
	__u32 features;
	__u32 rule_count;
	struct rule_label labels[MAX_RULES]; /* in the policy's order */
} __attribute__((aligned(64)));
