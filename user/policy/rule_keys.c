/* The table of rule keys, with the values and defaults that only rules have. */
#include <errno.h>

#include "base/clock.h"
#include "policy/override.h"
#include "policy/rule.h"
#include "policy/text.h"
#include "policy/units.h"
#include "policy/values.h"

#define FIELD(member) offsetof(struct rule, member)
#define MATCHES_ALL   "the list is empty; leave the key out to match any"

static const struct word directions[] = {{"in", RULE_IN}, {"out", RULE_OUT}, {0}};

static const struct word per_words[] = {
	{"total", PER_TOTAL_WRITTEN},
	{"source", PER_SOURCE},
	{"destination", PER_DESTINATION},
	{"port", WORD_NOT_YET},
	{"source-port", WORD_NOT_YET},
	{"interface", WORD_NOT_YET},
	{0},
};

static const struct word algorithms[] = {
	{"token-bucket", ALGORITHM_TOKEN_BUCKET},
	{"fixed-window", ALGORITHM_FIXED_WINDOW},
	{"sliding-window", WORD_NOT_YET},
	{"sliding-log", WORD_NOT_YET},
	{"leaky-bucket", WORD_NOT_YET},
	{"connections", WORD_NOT_YET},
	{0},
};

static const struct word actions[] = {
	{"drop", ACTION_DROP},
	{"count", ACTION_COUNT},
	{"reject", WORD_NOT_YET},
	{"mark", WORD_NOT_YET},
	{0},
};

static const struct word ban_scopes[] = {{"rule", BAN_RULE}, {"all", BAN_ALL}, {0}};

static const struct word scopes[] = {{"host", SCOPE_HOST}, {"fleet", SCOPE_FLEET}, {0}};

static const struct word outages[] = {
	{"share", OUTAGE_SHARE},
	{"open", OUTAGE_OPEN},
	{"closed", OUTAGE_CLOSED},
	{0},
};

static const struct word exemptions[] = {
	{"replies", EXEMPT_REPLIES},
	{"established", EXEMPT_ESTABLISHED},
	{"known", EXEMPT_KNOWN},
	{"ongoing", WORD_NOT_YET},
	{0},
};

static int parse_per(const struct key *key, void *owner, const char *text, struct error *err)
{
	const struct rule *rule = owner;

	if (value_flags.parse(key, owner, text, err))
		return -EINVAL;
	if (rule->per & PER_TOTAL_WRITTEN && rule->per != PER_TOTAL_WRITTEN)
		return error_set(err, -EINVAL,
				 "total stands alone; use a second rule for the rest");
	return 0;
}

static json_t *format_per(const struct key *key, const void *owner)
{
	unsigned int per = ((const struct rule *)owner)->per;
	const char *single = word_name(key->words, per ? per : PER_TOTAL_WRITTEN);

	return single ? json_string(single) : value_flags.format(key, owner);
}

static void clear_per(const struct key *key, void *owner)
{
	value_flags.clear(key, owner);
}

static const struct value_type value_per = {
	.parse = parse_per, .format = format_per, .clear = clear_per};

static int parse_rate(const struct key *key, void *owner, const char *text, struct error *err)
{
	struct rule *rule = owner;
	int result = rate_parse(text, field_of(key, owner), err);

	rule->written_unit = rule->rate.unit;
	return result;
}

static json_t *format_rate(const struct key *key, const void *owner)
{
	struct rate rate = *(const struct rate *)field_of(key, owner);

	rate.unit = ((const struct rule *)owner)->written_unit;
	return rate_to_json(&rate);
}

static const struct value_type value_rate = {.parse = parse_rate, .format = format_rate};

static int parse_burst(const struct key *key, void *owner, const char *text, struct error *err)
{
	return burst_parse(text, &((struct rule *)owner)->burst_unit, field_of(key, owner), err);
}

static json_t *format_burst(const struct key *key, const void *owner)
{
	return burst_to_json(((const struct rule *)owner)->burst_unit,
			     *(uint64_t *)field_of(key, owner));
}

static const struct value_type value_burst = {.parse = parse_burst, .format = format_burst};

static int parse_strikes(const struct key *key, void *owner, const char *text, struct error *err)
{
	struct rate *strikes = field_of(key, owner);

	if (rate_parse(text, strikes, err))
		return -EINVAL;
	if (strikes->unit != UNIT_PACKETS || strikes->stretch > 1 || !strikes->count ||
	    strikes->count > BAN_MAX_STRIKES)
		return error_set(err, -EINVAL,
				 "%s is not a whole number of packets from 1 to %d in a period, "
				 "such as 1000/10s",
				 text_quote(text).text, BAN_MAX_STRIKES);
	return 0;
}

static json_t *format_strikes(const struct key *key, const void *owner)
{
	const struct rate *strikes = field_of(key, owner);

	return strikes->count ? rate_to_json(strikes) : NULL;
}

static const struct value_type value_strikes = {.parse = parse_strikes, .format = format_strikes};

static void derive_strikes(void *owner)
{
	((struct rule *)owner)->ban_after = (struct rate){0};
}

static void derive_per(void *owner)
{
	struct rule *rule = owner;

	rule->per = rule->direction == RULE_IN ? PER_SOURCE : PER_DESTINATION;
}

static void derive_burst(void *owner)
{
	struct rule *rule = owner;

	rule->burst = rate_default_burst(&rule->rate);
	rule->burst_unit = rule->rate.unit;
}

static void derive_exempt(void *owner)
{
	struct rule *rule = owner;
	bool guards_host = rule->direction == RULE_IN && rule->rate.unit == UNIT_PACKETS &&
			   (rule->per == PER_SOURCE || !rule->per);

	rule->exempt = guards_host ? EXEMPT_REPLIES : 0;
}

static const char *without_keys(const void *owner)
{
	const struct rule *rule = owner;

	return rule->per ? NULL : "with per: total, which has one allowance for all addresses";
}

static const char *without_bucket(const void *owner)
{
	const struct rule *rule = owner;

	return rule_burst_pointless(rule, &rule->rate);
}

static const char *without_culprit(const void *owner)
{
	const struct rule *rule = owner;

	if (rule->direction != RULE_IN)
		return "with direction: out, since bans are for inbound sources";
	if (rule->per != PER_SOURCE)
		return "without per: source, which tells whom to ban";
	return rule->action == ACTION_COUNT ? "with action: count, which refuses nothing" : NULL;
}

static const char *without_bans(const void *owner)
{
	return ((const struct rule *)owner)->ban_after.count ? NULL : "without ban-after";
}

static const char *without_fleet(const void *owner)
{
	return ((const struct rule *)owner)->scope == SCOPE_FLEET ? NULL : "without scope: fleet";
}

static const struct key keys[] = {
	{
		.name = "name",
		.type = &value_name,
		.offset = FIELD(name),
		.required = true,
		.help = "letters, digits, \"-\", \"_\" and \".\"",
	},
	{
		.name = "direction",
		.type = &value_choice,
		.offset = FIELD(direction),
		.words = directions,
		.help = "in or out",
		.default_text = "in",
	},
	{
		.name = "proto",
		.type = &value_protos,
		.offset = FIELD(protos),
		.if_empty = MATCHES_ALL,
		.help = "tcp, udp, icmp or a number; a list",
		.default_text = "any",
	},
	{
		.name = "port",
		.type = &value_ranges,
		.offset = FIELD(ports),
		.most = UINT16_MAX,
		.if_empty = MATCHES_ALL,
		.help = "destination ports: 53, 8000-8100; a list",
		.default_text = "any",
	},
	{
		.name = "source-port",
		.type = &value_ranges,
		.offset = FIELD(source_ports),
		.most = UINT16_MAX,
		.if_empty = MATCHES_ALL,
		.help = "source ports, likewise",
		.default_text = "any",
	},
	{
		.name = "syn",
		.type = &value_boolean,
		.offset = FIELD(syn),
		.help = "true: only TCP SYN without ACK",
		.default_text = "false",
	},
	{
		.name = "from",
		.type = &value_prefixes,
		.offset = FIELD(from),
		.if_empty = MATCHES_ALL,
		.help = "source addresses or prefixes",
		.default_text = "any",
	},
	{
		.name = "to",
		.type = &value_prefixes,
		.offset = FIELD(to),
		.if_empty = MATCHES_ALL,
		.help = "destination addresses or prefixes",
		.default_text = "any",
	},
	{
		.name = "rate",
		.type = &value_rate,
		.offset = FIELD(rate),
		.required = true,
		.help = "1000/s, 10/min, 100/10s, 10mbit, 2MB/s; 0 refuses all",
	},
	{
		.name = "burst",
		.type = &value_burst,
		.offset = FIELD(burst),
		.help = "packets, or bytes such as 64KB",
		.default_text = "one period's worth",
		.derive = derive_burst,
		.pointless = without_bucket,
	},
	{
		.name = "per",
		.type = &value_per,
		.offset = FIELD(per),
		.words = per_words,
		.if_empty = "needs a value; write total for one shared allowance",
		.help = "total, or source, destination or both",
		.default_text = "source; destination for out",
		.derive = derive_per,
	},
	{
		.name = "ipv4-prefix",
		.type = &value_bits,
		.offset = FIELD(prefix_length[FAMILY_IPV4]),
		.most = 32,
		.help = "bits of an IPv4 address that share an allowance",
		.default_text = "32",
		.pointless = without_keys,
	},
	{
		.name = "ipv6-prefix",
		.type = &value_bits,
		.offset = FIELD(prefix_length[FAMILY_IPV6]),
		.most = 128,
		.help = "bits of an IPv6 address that share an allowance",
		.default_text = "64",
		.pointless = without_keys,
	},
	{
		.name = "algorithm",
		.type = &value_choice,
		.offset = FIELD(algorithm),
		.words = algorithms,
		.help = "token-bucket or fixed-window",
		.default_text = "token-bucket",
	},
	{
		.name = "action",
		.type = &value_choice,
		.offset = FIELD(action),
		.words = actions,
		.help = "drop, or count for a dry run",
		.default_text = "drop",
	},
	{
		.name = "exempt",
		.type = &value_flags,
		.offset = FIELD(exempt),
		.words = exemptions,
		.help = "replies, established, known; a list, or []",
		.default_text = "replies for inbound packet rates per source or total",
		.derive = derive_exempt,
	},
	{
		.name = "max-sources",
		.type = &value_count,
		.offset = FIELD(max_sources),
		.least = 1,
		.most = POLICY_MAX_KEYS,
		.help = "allowances to track at once",
		.default_text = "65536",
		.pointless = without_keys,
	},
	{
		.name = "ban-after",
		.type = &value_strikes,
		.offset = FIELD(ban_after),
		.help = "refused packets that earn a source a ban: 1000/10s",
		.default_text = "no bans",
		.derive = derive_strikes,
		.pointless = without_culprit,
	},
	{
		.name = "ban-for",
		.type = &value_duration,
		.offset = FIELD(ban_for_ns),
		.least = 1,
		.most = BAN_MAX_NS / NS_PER_SECOND,
		.help = "how long such a ban lasts",
		.default_text = "10m",
		.pointless = without_bans,
	},
	{
		.name = "ban-scope",
		.type = &value_choice,
		.offset = FIELD(ban_scope),
		.words = ban_scopes,
		.help = "rule: what the rule matches; all: everything",
		.default_text = "rule",
		.pointless = without_bans,
	},
	{
		.name = "ban-renew",
		.type = &value_boolean,
		.offset = FIELD(ban_renew),
		.help = "true: each try restarts the ban",
		.default_text = "false",
		.pointless = without_bans,
	},
	{
		.name = "scope",
		.type = &value_choice,
		.offset = FIELD(scope),
		.words = scopes,
		.help = "host, or fleet: one limit for all hosts on a Redis",
		.default_text = "host",
	},
	{
		.name = "on-outage",
		.type = &value_choice,
		.offset = FIELD(on_outage),
		.words = outages,
		.help = "without Redis: share (keep the last), open or closed",
		.default_text = "share",
		.pointless = without_fleet,
	},
	{
		.name = "overrides",
		.type = &value_overrides,
		.help = "prefix: a rate, {rate, burst, group} or unlimited",
		.default_text = "none",
	},
	{.name = "except"},
	{.name = "except-port"},
	{.name = "except-files"},
	{.name = "from-files"},
	{.name = "icmp-type"},
	{.name = "length"},
	{.name = "fragment"},
	{.name = "payload"},
	{.name = "interface"},
	{.name = "slots"},
	{.name = "warm-up"},
	{.name = "max-delay"},
	{.name = "limit"},
	{.name = "mark"},
};

_Static_assert(ARRAY_SIZE(keys) <= KEYS_MAX, "each key needs a bit of rule.given");

const struct key_table rule_keys = {keys, ARRAY_SIZE(keys), FIELD(given), "in a rule"};

void rule_print_keys(FILE *out)
{
	keys_print(&rule_keys, out);
}
