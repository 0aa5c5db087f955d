#include "policy/values/rule_values.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/rule.h"
#include "policy/text.h"
#include "policy/values/values.h"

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

const struct value_type rule_value_per = {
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

const struct value_type rule_value_rate = {.parse = parse_rate, .format = format_rate};

static int parse_burst(const struct key *key, void *owner, const char *text, struct error *err)
{
	return burst_parse(text, &((struct rule *)owner)->burst_unit, field_of(key, owner), err);
}

static json_t *format_burst(const struct key *key, const void *owner)
{
	return burst_to_json(((const struct rule *)owner)->burst_unit,
			     *(uint64_t *)field_of(key, owner));
}

const struct value_type rule_value_burst = {.parse = parse_burst, .format = format_burst};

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

const struct value_type rule_value_strikes = {.parse = parse_strikes, .format = format_strikes};

static int parse_fragment(const struct key *key, void *owner, const char *text, struct error *err)
{
	bool only;

	if (boolean_parse(text, &only, err))
		return -EINVAL;
	*(enum fragment_match *)field_of(key, owner) = only ? FRAGMENT_ONLY : FRAGMENT_NEVER;
	return 0;
}

static json_t *format_fragment(const struct key *key, const void *owner)
{
	enum fragment_match match = *(enum fragment_match *)field_of(key, owner);

	return match == FRAGMENT_ANY ? NULL : json_boolean(match == FRAGMENT_ONLY);
}

const struct value_type rule_value_fragment = {
	.parse = parse_fragment, .format = format_fragment, .word = boolean_word};

/* Decimal, or hexadecimal after "0x". Moves `text` past it. */
static bool read_mark_word(const char **text, uint32_t *word)
{
	const char *start = *text + strspn(*text, " \t");
	char *end;
	unsigned long long value = strtoull(start, &end, strncasecmp(start, "0x", 2) ? 10 : 16);

	*text = end + strspn(end, " \t");
	*word = (uint32_t)value;
	return isdigit((unsigned char)*start) && value <= UINT32_MAX;
}

static int parse_mark(const struct key *key, void *owner, const char *text, struct error *err)
{
	struct rule *rule = owner;
	const char *rest = text;
	bool valid = read_mark_word(&rest, &rule->mark);

	(void)key;
	rule->mark_mask = UINT32_MAX;
	if (valid && *rest == '/') {
		rest++;
		valid = read_mark_word(&rest, &rule->mark_mask);
	}
	if (!valid || *rest)
		return error_set(err, -EINVAL,
				 "%s is not a 32-bit number such as 0x10 or 16, or VALUE/MASK",
				 text_quote(text).text);
	if (!rule->mark)
		return error_set(err, -EINVAL,
				 "must not be 0, which is what unmarked packets have");
	if (rule->mark & ~rule->mark_mask)
		return error_set(err, -EINVAL, "0x%x has bits outside its mask, 0x%x", rule->mark,
				 rule->mark_mask);
	return 0;
}

static json_t *format_mark(const struct key *key, const void *owner)
{
	(void)key;
	return json_string(rule_format_mark(owner).text);
}

const struct value_type rule_value_mark = {.parse = parse_mark, .format = format_mark};

struct unit_text rule_format_mark(const struct rule *rule)
{
	struct unit_text out;

	if (rule->mark_mask == UINT32_MAX)
		snprintf(out.text, sizeof(out.text), "0x%x", rule->mark);
	else
		snprintf(out.text, sizeof(out.text), "0x%x/0x%x", rule->mark, rule->mark_mask);
	return out;
}
