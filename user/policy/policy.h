/*
 * A policy: what the operator asked for, checked, with every default filled in.
 *
 * Nothing here needs the kernel. A policy owns all that it points to; policy_free() releases it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include <jansson.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "policy/prefix.h"
#include "policy/string_list.h"
#include "weir/algorithm.h"
#include "weir/rule.h"

#define POLICY_MAX_BYTES      (16u << 20)
#define POLICY_MAX_DEPTH      32
#define POLICY_MAX_RULES      256
#define POLICY_DEFAULT_FLOWS  100000
#define POLICY_MAX_KEYS	      10000000 /* of max-sources, and of max-flows */
#define POLICY_MAX_VALUES     3000000
#define POLICY_MAX_INTERFACES 1024
#define POLICY_MAX_FILES      256 /* of one key */
#define RULE_NAME_MAX	      63
#define RULE_MAX_OVERRIDES    30000
#define RULE_MAX_CONNECTIONS  10000000
#define RULE_MAX_TABLE_BYTES  (4ull << 30)
#define BAN_MAX_STRIKES	      10000000
#define BAN_MAX_NS	      (366 * NS_PER_DAY)
#define KNOWN_MAX_NS	      (90 * NS_PER_DAY)
#define RATE_MAX_PERIOD_NS    (366 * NS_PER_DAY)
#define RATE_MIN_PERIOD_NS    1000000ull
#define RATE_MAX_PACKETS      4000000000ull	/* in a period, a second or a burst */
#define RATE_MAX_BYTES	      16000000000000ull /* likewise */

enum attach_mode {
	MODE_AUTO,
	MODE_NATIVE,
	MODE_GENERIC,
	MODE_TC,
};

enum rule_scope {
	SCOPE_HOST,
	SCOPE_FLEET,
};

enum ban_scope {
	BAN_RULE,
	BAN_ALL,
};

enum rate_unit {
	UNIT_PACKETS,
	UNIT_BYTES,
};

/* Exactly `count` packets or bytes in `period_ns`. A count of 0 refuses everything. */
struct rate {
	enum rate_unit unit;
	uint64_t count;
	uint64_t period_ns;
	uint64_t stretch; /* written periods in period_ns: 2.5/s is held as 5 in 2 s, stretch 2 */
	bool in_bits;	  /* how it was written, and so how it is shown */
};

/* Both ends are included. */
struct range {
	uint16_t first;
	uint16_t last;
};

typedef VECTOR(struct range) range_list;

struct port_range {
	struct range ports;
	uint8_t proto; /* 0 for any that has ports */
};

typedef VECTOR(struct port_range) port_list;

/*
 * In rule.tcp_flags the low byte has the flags that must be set, and the next those that must not.
 */
#define TCP_FLAGS_CLEAR_SHIFT 8

enum fragment_match {
	FRAGMENT_ANY,
	FRAGMENT_ONLY,
	FRAGMENT_NEVER,
};

#define ICMP_TYPE_COUNT 256 /* in each family */

#define PAYLOAD_MAX_BYTES  16
#define PAYLOAD_MAX_OFFSET 9000

struct payload {
	uint32_t offset; /* into a UDP datagram's payload */
	uint32_t size;	 /* 0 matches any packet */
	uint8_t bytes[PAYLOAD_MAX_BYTES];
};

#define POLICY_MAX_INTERFACE_LISTS  16
#define POLICY_MAX_NAMED_INTERFACES 256 /* in rules and tied lists together */

/* Deny files that hold only on some interfaces. */
struct interface_files {
	string_list paths;
	string_list interfaces;
};

/* Another limit for the addresses of a prefix. What is not given follows from the rule. */
struct override {
	struct prefix prefix;
	uint64_t given;
	bool unlimited;	  /* then the rest is zero */
	struct rate rate; /* in the unit of the rule's */
	uint64_t burst;
	enum rate_unit burst_unit;
	char group[RULE_NAME_MAX + 1]; /* those of one group have one limit and one bucket; or "" */

	/* Zero except while its rule is being read. */
	unsigned int line;
	uint64_t just_given;
};

/*
 * A rule's overrides, in the order of prefix_compare(), and none twice. Copies of a rule share
 * them, so call overrides_own() before changing any.
 */
struct override_list {
	struct override *items;
	size_t count;
	size_t room;
	unsigned int *references; /* NULL while they are being changed */
	uint64_t digest;	  /* equal digests mean equal overrides; 0 for none */
};

/* An empty list matches anything. */
struct rule {
	char name[RULE_NAME_MAX + 1];
	uint64_t given; /* a bit for each key that the operator wrote; the others follow defaults */

	enum direction direction;
	range_list protos; /* "icmp" is both 1 and 58 */
	range_list except_protos;
	port_list ports;
	range_list source_ports;
	bool syn;
	bool handshake;
	unsigned int tcp_flags;
	range_list tcp_windows;
	range_list ttls;
	prefix_list from;
	prefix_list to;
	port_list except_ports;
	prefix_list except; /* remote addresses, as are these files' */
	string_list except_files;
	string_list from_files; /* an inbound rule is for those in `from` too */
	range_list icmp_types;	/* 256 * family + type */
	range_list lengths;
	enum fragment_match fragment;
	struct payload payload;
	string_list interfaces; /* names, not globs */
	unsigned int exempt;

	unsigned int per;
	unsigned int prefix_length[FAMILY_COUNT];
	uint32_t max_sources;

	enum algorithm algorithm; /* as written; see algorithm_of() */
	struct rate rate;
	enum rate_unit written_unit; /* of the rate; one of 0 takes the unit of the overrides */
	uint64_t burst;		     /* in the rate's unit; for a window or log, its count */
	enum rate_unit burst_unit;   /* as written; a checked rule has the rate's */
	uint32_t limit; /* of connections; a checked rule has it in burst and rate too */
	uint32_t slots;
	uint64_t warm_up_ns; /* 0 for none */
	uint64_t max_delay_ns;
	uint64_t idle_timeout_ns;
	enum action action;
	bool adaptive;
	uint32_t mark; /* only bits of the mask */
	uint32_t mark_mask;
	enum rule_scope scope;
	enum on_outage on_outage;
	struct override_list overrides;

	struct rate ban_after; /* whole packets; a count of 0 for no bans */
	uint64_t ban_for_ns;
	enum ban_scope ban_scope;
	bool ban_renew;
};

struct listen_address {
	struct prefix host;
	uint16_t port; /* 0 for nowhere */
};

struct listen_text {
	char text[64];
};

struct listen_text listen_format(const struct listen_address *address);
bool listen_equal(const struct listen_address *a, const struct listen_address *b);

struct redis_settings;

struct policy {
	uint64_t given;
	string_list includes; /* empty once they are merged; see policy/include.h */
	string_list interfaces;
	enum attach_mode mode;
	prefix_list allow;
	prefix_list deny;
	string_list allow_files; /* absolute paths */
	string_list deny_files;
	VECTOR(struct interface_files) interface_deny_files;
	uint32_t max_flows;
	uint64_t known_for_ns;
	struct rate challenge_rate;
	struct listen_address metrics;
	char ban_group[RULE_NAME_MAX + 1];
	struct redis_settings *redis; /* NULL if the policy names none */
	char *notify;		      /* see policy/notify.h; may be secret; NULL for none */
	VECTOR(struct rule) rules;
};

/* Reads a file. An error starts with "path:line: ". On an error, `policy` is left empty. */
int policy_load(const char *path, struct policy *policy, struct error *err);

/* Reads text. `path` names it in errors, and relative paths in it start at that file. */
int policy_parse(const char *text, size_t size, const char *path, struct policy *policy,
		 struct error *err);

/* The same for a file that is not in place yet: relative paths start at `base`, unless NULL. */
int policy_parse_at(const char *text, size_t size, const char *path, const char *base,
		    struct policy *policy, struct error *err);

#define ARGUMENTS_RULE "default"

/*
 * The policy of `weir run IFACE [KEY=VALUE...]`. Rule keys make one rule, named ARGUMENTS_RULE;
 * with none, the rules are the built-in ones. Top-level keys work with both.
 */
int policy_from_arguments(const char *interface, char *const *arguments, size_t count,
			  struct policy *policy, struct error *err);

/*
 * A policy file that policy_parse() reads back to an equal policy. Defaults are in comments, since
 * one that was written as a key would stop following the others. The caller frees it.
 * The secret part of `notify` is hidden, and a policy that had one does not read back.
 */
char *policy_to_yaml(const struct policy *policy);

/* The same without the comments, as a JSON object. The caller owns the reference. */
json_t *policy_to_json(const struct policy *policy);

/* Every key that has an effect on the rule, defaults included. The caller owns the reference. */
json_t *rule_to_json(const struct rule *rule);

struct policy policy_copy(const struct policy *policy);
void policy_free(struct policy *policy);

/* NULL if there is none. Names are compared exactly. */
struct rule *policy_find_rule(const struct policy *policy, const char *name);

/* How many bits of such an address count in the rule's keys. */
unsigned int rule_prefix_length(const struct rule *rule, enum grouping grouping);

/* "1000/s, burst 100, per source", for people. The caller frees it. */
char *rule_describe_limit(const struct rule *rule);

/* Lists the rule keys with their values and defaults, for --help. */
void rule_print_keys(FILE *out);

const char *rule_action_name(const struct rule *rule);
const char *attach_mode_name(enum attach_mode mode);
