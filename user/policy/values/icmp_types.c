/* ICMP types as people name them. The two families number most of them differently. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "policy/text.h"
#include "policy/values/rule_values.h"
#include "policy/values/units.h"
#include "policy/values/values.h"

#define NONE (-1)

struct icmp_name {
	const char *name;
	int types[FAMILY_COUNT];
};

/* A type's first name is the one that is written. */
static const struct icmp_name names[] = {
	{"echo-request", {8, 128}},
	{"ping", {8, 128}},
	{"echo-reply", {0, 129}},
	{"pong", {0, 129}},
	{"destination-unreachable", {3, 1}},
	{"packet-too-big", {NONE, 2}},
	{"source-quench", {4, NONE}},
	{"redirect", {5, 137}},
	{"nd-redirect", {NONE, 137}},
	{"router-advertisement", {9, 134}},
	{"nd-router-advert", {NONE, 134}},
	{"router-solicitation", {10, 133}},
	{"nd-router-solicit", {NONE, 133}},
	{"time-exceeded", {11, 3}},
	{"ttl-exceeded", {11, 3}},
	{"parameter-problem", {12, 4}},
	{"timestamp-request", {13, NONE}},
	{"timestamp-reply", {14, NONE}},
	{"info-request", {15, NONE}},
	{"info-reply", {16, NONE}},
	{"address-mask-request", {17, NONE}},
	{"address-mask-reply", {18, NONE}},
	{"mld-listener-query", {NONE, 130}},
	{"mld-listener-report", {NONE, 131}},
	{"mld-listener-done", {NONE, 132}},
	{"mld-listener-reduction", {NONE, 132}},
	{"nd-neighbor-solicit", {NONE, 135}},
	{"neighbor-solicitation", {NONE, 135}},
	{"neighbour-solicitation", {NONE, 135}},
	{"nd-neighbor-advert", {NONE, 136}},
	{"neighbor-advertisement", {NONE, 136}},
	{"neighbour-advertisement", {NONE, 136}},
	{"router-renumbering", {NONE, 138}},
	{"ind-neighbor-solicit", {NONE, 141}},
	{"ind-neighbor-advert", {NONE, 142}},
	{"mld2-listener-report", {NONE, 143}},
};

static const char *const leads[FAMILY_COUNT] = {"ipv4/", "ipv6/"};

static const struct icmp_name *find_type(enum family family, int type)
{
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i].types[family] == type)
			return &names[i];
	return NULL;
}

static int read_name(const char *text, int *types, struct error *err)
{
	struct guess guess = {.typed = text};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcasecmp(names[i].name, text)) {
			memcpy(types, names[i].types, sizeof(names[i].types));
			return 0;
		}
		guess_consider(&guess, names[i].name);
	}
	if (guess.best)
		return error_set(err, -EINVAL, "unknown type %s; did you mean \"%s\"?",
				 text_quote(text).text, guess.best);
	return error_set(err, -EINVAL,
			 "unknown type %s; write a name such as echo-request, or a number, with no "
			 "code",
			 text_quote(text).text);
}

/* With no family before it, a number that only one family uses is for that one. */
static int read_number(const char *text, bool is_bare, int *types, struct error *err)
{
	const struct icmp_name *in_ipv4, *in_ipv6;
	uint64_t number;
	int type;

	if (count_parse(text, 0, UINT8_MAX, &number, err))
		return error_set(err, -EINVAL, "%s is not a type from 0 to 255, with no code",
				 text_quote(text).text);
	type = (int)number;
	in_ipv4 = is_bare ? find_type(FAMILY_IPV4, type) : NULL;
	in_ipv6 = is_bare ? find_type(FAMILY_IPV6, type) : NULL;
	if (in_ipv4 && in_ipv6)
		return error_set(
			err, -EINVAL,
			"%d is %s in IPv4 and %s in IPv6; write the name, ipv4/%d or ipv6/%d", type,
			in_ipv4->name, in_ipv6->name, type, type);
	types[FAMILY_IPV4] = in_ipv6 ? NONE : type;
	types[FAMILY_IPV6] = in_ipv4 ? NONE : type;
	return 0;
}

static int parse_type(const struct key *key, void *owner, const char *text, struct error *err)
{
	range_list *list = field_of(key, owner);
	int types[FAMILY_COUNT] = {NONE, NONE}, only = NONE;
	size_t count = list->count;

	for (int family = 0; family < FAMILY_COUNT; family++)
		if (!strncasecmp(text, leads[family], strlen(leads[family])))
			only = family;
	text += only == NONE ? 0 : strlen(leads[only]);
	if (isdigit((unsigned char)*text) ? read_number(text, only == NONE, types, err)
					  : read_name(text, types, err))
		return -EINVAL;
	for (int family = 0; family < FAMILY_COUNT; family++) {
		uint16_t number = (uint16_t)(ICMP_TYPE_COUNT * family + types[family]);

		if (types[family] != NONE && (only == NONE || only == family))
			*vector_add(list) = (struct range){number, number};
	}
	if (list->count == count)
		return error_set(err, -EINVAL, "%s has no type %s",
				 only == FAMILY_IPV4 ? "IPv4" : "IPv6", text_quote(text).text);
	return 0;
}

/* Writes the type at `*at`, with the next if one word stands for both, and moves past them. */
static json_t *format_type(const range_list *list, size_t *at)
{
	int number = list->items[(*at)++].first, type = number % ICMP_TYPE_COUNT;
	int next = *at < list->count ? list->items[*at].first - ICMP_TYPE_COUNT : NONE;
	enum family family = number < ICMP_TYPE_COUNT ? FAMILY_IPV4 : FAMILY_IPV6;
	const struct icmp_name *known = find_type(family, type);

	if (known && (known->types[FAMILY_IPV4] == NONE || known->types[FAMILY_IPV6] == NONE))
		return json_string(known->name);
	if (family == FAMILY_IPV4 && (known ? next == known->types[FAMILY_IPV6]
					    : next == type && !find_type(FAMILY_IPV6, type))) {
		++*at;
		return known ? json_string(known->name) : json_integer(type);
	}
	return known ? json_sprintf("%s%s", leads[family], known->name)
		     : json_sprintf("%s%d", leads[family], type);
}

static json_t *format_types(const struct key *key, const void *owner)
{
	const range_list *types = field_of(key, owner);
	json_t *list = types->count ? json_array() : NULL;

	for (size_t at = 0; at < types->count;)
		json_array_append_new(list, format_type(types, &at));
	return list;
}

static void clear_types(const struct key *key, void *owner)
{
	value_ranges.clear(key, owner);
}

static const char *icmp_word(size_t index)
{
	return index < ARRAY_SIZE(names) ? names[index].name : NULL;
}

const struct value_type rule_value_icmp_types = {
	.parse = parse_type, .format = format_types, .clear = clear_types, .word = icmp_word};
