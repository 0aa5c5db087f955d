#include "policy/values/values.h"

#include <ctype.h>
#include <errno.h>

#include <stdlib.h>
#include <string.h>

#include "policy/text.h"
#include "policy/values/units.h"

static const struct word boolean_words[] = {
	{"true", true}, {"false", false}, {"yes", true}, {"no", false},
	{"on", true},	{"off", false},	  {0},
};

const char *boolean_word(size_t index)
{
	return index < 2 ? boolean_words[index].name : NULL;
}

static int refuse_word(const struct word *words, const char *text, struct error *err)
{
	struct guess guess = {.typed = text};
	char known[256] = "";

	for (const struct word *word = words; word->name; word++) {
		size_t used = strlen(known);

		guess_consider(&guess, word->name);
		if (word_name(words, word->value) == word->name)
			snprintf(known + used, sizeof(known) - used, "%s%s", used ? ", " : "",
				 word->name);
	}
	if (guess.best)
		return error_set(err, -EINVAL, "unknown value %s; did you mean \"%s\"?",
				 text_quote(text).text, guess.best);
	return error_set(err, -EINVAL, "unknown value %s; the choices are %s",
			 text_quote(text).text, known);
}

int word_parse(const struct word *words, const char *text, unsigned int *value, struct error *err)
{
	for (const struct word *word = words; word->name; word++) {
		if (strcasecmp(word->name, text) != 0)
			continue;
		*value = word->value;
		return 0;
	}
	return refuse_word(words, text, err);
}

const char *word_name(const struct word *words, unsigned int value)
{
	while (words->name && words->value != value)
		words++;
	return words->name;
}

int boolean_parse(const char *text, bool *value, struct error *err)
{
	unsigned int word = 0;

	if (word_parse(boolean_words, text, &word, err))
		return -EINVAL;
	*value = word;
	return 0;
}

static int parse_boolean(const struct key *key, void *owner, const char *text, struct error *err)
{
	return boolean_parse(text, field_of(key, owner), err);
}

static json_t *format_boolean(const struct key *key, const void *owner)
{
	return json_boolean(*(bool *)field_of(key, owner));
}

const struct value_type value_boolean = {
	.parse = parse_boolean, .format = format_boolean, .word = boolean_word};

static int parse_choice(const struct key *key, void *owner, const char *text, struct error *err)
{
	return word_parse(key->words, text, field_of(key, owner), err);
}

static json_t *format_choice(const struct key *key, const void *owner)
{
	return json_string(word_name(key->words, *(unsigned int *)field_of(key, owner)));
}

const struct value_type value_choice = {.parse = parse_choice, .format = format_choice};

static int parse_flag(const struct key *key, void *owner, const char *text, struct error *err)
{
	unsigned int flag = 0;

	if (word_parse(key->words, text, &flag, err))
		return -EINVAL;
	*(unsigned int *)field_of(key, owner) |= flag;
	return 0;
}

static json_t *format_flags(const struct key *key, const void *owner)
{
	unsigned int flags = *(unsigned int *)field_of(key, owner);
	json_t *list = flags ? json_array() : NULL;

	for (; flags; flags &= flags - 1)
		json_array_append_new(list, json_string(word_name(key->words, flags & -flags)));
	return list;
}

static void clear_flags(const struct key *key, void *owner)
{
	*(unsigned int *)field_of(key, owner) = 0;
}

const struct value_type value_flags = {
	.parse = parse_flag, .format = format_flags, .clear = clear_flags};

static int parse_count(const struct key *key, void *owner, const char *text, struct error *err)
{
	uint64_t count;

	if (count_parse(text, key->least, key->most, &count, err))
		return -EINVAL;
	*(uint32_t *)field_of(key, owner) = (uint32_t)count;
	return 0;
}

static json_t *format_count(const struct key *key, const void *owner)
{
	return json_integer(*(uint32_t *)field_of(key, owner));
}

const struct value_type value_count = {.parse = parse_count, .format = format_count};

static int parse_duration(const struct key *key, void *owner, const char *text, struct error *err)
{
	uint64_t *duration_ns = field_of(key, owner);
	struct unit_text most = duration_format(key->most);

	if (duration_parse(text, duration_ns, err))
		return -EINVAL;
	if (*duration_ns >= key->least && *duration_ns <= key->most)
		return 0;
	if (key->most > NS_PER_DAY)
		snprintf(most.text, sizeof(most.text), "%u days",
			 (unsigned int)(key->most / NS_PER_DAY));
	return error_set(err, -EINVAL, "%s is not from %s to %s", text_quote(text).text,
			 duration_format(key->least).text, most.text);
}

static json_t *format_duration(const struct key *key, const void *owner)
{
	uint64_t duration_ns = *(uint64_t *)field_of(key, owner);

	return duration_ns ? json_string(duration_format(duration_ns).text) : NULL;
}

const struct value_type value_duration = {.parse = parse_duration, .format = format_duration};

int burst_parse(const char *text, enum rate_unit *unit, uint64_t *burst, struct error *err)
{
	if (size_parse(text, unit, burst, err))
		return -EINVAL;
	if (!*burst)
		return error_set(err, -EINVAL, "must be at least 1; to refuse all, write rate: 0");
	return 0;
}

json_t *burst_to_json(enum rate_unit unit, uint64_t burst)
{
	if (unit == UNIT_PACKETS)
		return json_integer((json_int_t)burst);
	return json_string(size_format(UNIT_BYTES, burst).text);
}

json_t *rate_to_json(const struct rate *rate)
{
	if (!rate->count && rate->unit == UNIT_PACKETS)
		return json_integer(0);
	return json_string(rate_format(rate).text);
}

bool read_digits(const char **text, uint64_t most, uint16_t *number)
{
	const char *start = *text + strspn(*text, " \t");
	char *end;
	unsigned long value = strtoul(start, &end, 10);

	if (!strcmp(end, ".0"))
		end += 2;
	*text = end + strspn(end, " \t");
	*number = (uint16_t)value;
	return isdigit((unsigned char)*start) && value <= most;
}

static int parse_bits(const struct key *key, void *owner, const char *text, struct error *err)
{
	const char *rest = text + (*text == '/');
	uint16_t bits;

	if (!read_digits(&rest, key->most, &bits) || *rest)
		return error_set(err, -EINVAL, "%s is not a prefix length from 0 to %u",
				 text_quote(text).text, (unsigned int)key->most);
	*(unsigned int *)field_of(key, owner) = bits;
	return 0;
}

const struct value_type value_bits = {.parse = parse_bits, .format = format_count};

bool says_any(const char *text)
{
	return !strcasecmp(text, "any") || !strcasecmp(text, "all");
}

int refuse_any(const char *text, struct error *err)
{
	return error_set(err, -EINVAL, "%s is not a value; leave the key out to match any",
			 text_quote(text).text);
}

static int parse_prefix(const struct key *key, void *owner, const char *text, struct error *err)
{
	prefix_list *list = field_of(key, owner);
	struct prefix prefix;

	if (key->if_empty && says_any(text))
		return refuse_any(text, err);
	if (prefix_parse(text, &prefix, err))
		return -EINVAL;
	*vector_add(list) = prefix;
	return 0;
}

static json_t *format_prefixes(const struct key *key, const void *owner)
{
	const prefix_list *prefixes = field_of(key, owner);
	json_t *list = prefixes->count ? json_array() : NULL;

	for (size_t i = 0; i < prefixes->count; i++)
		json_array_append_new(list, json_string(prefix_format(&prefixes->items[i]).text));
	return list;
}

static void clear_prefixes(const struct key *key, void *owner)
{
	prefix_list *list = field_of(key, owner);

	free(list->items);
	*list = (prefix_list){0};
}

const struct value_type value_prefixes = {
	.parse = parse_prefix, .format = format_prefixes, .clear = clear_prefixes};
