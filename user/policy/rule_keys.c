/* The table of rule keys, with the values and defaults that only rules have. */
#include <errno.h>
#include <string.h>

#include "policy/rule.h"
#include "policy/text.h"
#include "policy/units.h"
#include "policy/values.h"

#define FIELD(member) offsetof(struct rule, member)
#define NAME_LETTERS  "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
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

static const struct word exemptions[] = {
	{"replies", EXEMPT_REPLIES},
	{"established", WORD_NOT_YET},
	{"known", WORD_NOT_YET},
	{"ongoing", WORD_NOT_YET},
	{0},
};

static int parse_name(const struct key *key, void *owner, const char *text, struct error *err)
{
	size_t size = strlen(text);

	if (size > RULE_NAME_MAX || strspn(text, NAME_LETTERS) != size)
		return error_set(err, -EINVAL,
				 "%s must be 1 to %d letters, digits, \"-\", \"_\" or \".\"",
				 text_quote(text).text, RULE_NAME_MAX);
	memcpy((char *)owner + key->offset, text, size + 1);
	return 0;
}

static json_t *format_name(const struct key *key, const void *owner)
{
	return json_string((const char *)owner + key->offset);
}

static const struct value_type value_name = {.parse = parse_name, .format = format_name};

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
	return rate_parse(text, (struct rate *)((char *)owner + key->offset), err);
}

static json_t *format_rate(const struct key *key, const void *owner)
{
	const struct rate *rate = (const struct rate *)((const char *)owner + key->offset);

	if (!rate->count && rate->unit == UNIT_PACKETS)
		return json_integer(0);
	return json_string(rate_format(rate).text);
}

static const struct value_type value_rate = {.parse = parse_rate, .format = format_rate};

static int parse_burst(const struct key *key, void *owner, const char *text, struct error *err)
{
	struct rule *rule = owner;

	(void)key;
	if (size_parse(text, &rule->burst_unit, &rule->burst, err))
		return -EINVAL;
	if (!rule->burst)
		return error_set(err, -EINVAL, "must be at least 1; to refuse all, write rate: 0");
	return 0;
}

static json_t *format_burst(const struct key *key, const void *owner)
{
	const struct rule *rule = owner;

	(void)key;
	if (rule->burst_unit == UNIT_PACKETS)
		return json_integer((json_int_t)rule->burst);
	return json_string(size_format(UNIT_BYTES, rule->burst).text);
}

static const struct value_type value_burst = {.parse = parse_burst, .format = format_burst};

static void derive_per(void *owner)
{
	struct rule *rule = owner;

	rule->per = rule->direction == RULE_IN ? PER_SOURCE : PER_DESTINATION;
}

static void derive_burst(void *owner)
{
	struct rule *rule = owner;

	rule->burst = rate_per_period(&rule->rate);
	rule->burst_unit = rule->rate.unit;
	if (rule->rate.count && !rule->burst)
		rule->burst = 1;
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

	if (rule->algorithm == ALGORITHM_FIXED_WINDOW)
		return "with fixed-window, which admits its whole count at any time in a period";
	return rule->rate.count ? NULL : "with rate: 0, which refuses everything";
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
		.help = "replies or []",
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
	{.name = "except"},
	{.name = "except-port"},
	{.name = "except-files"},
	{.name = "from-files"},
	{.name = "icmp-type"},
	{.name = "length"},
	{.name = "fragment"},
	{.name = "payload"},
	{.name = "interface"},
	{.name = "overrides"},
	{.name = "ban-after"},
	{.name = "ban-for"},
	{.name = "ban-scope"},
	{.name = "ban-renew"},
	{.name = "scope"},
	{.name = "on-outage"},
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
