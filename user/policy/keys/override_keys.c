/* Overrides as they are written: the keys of one, and the mapping of a rule's. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/algorithm.h"
#include "policy/override.h"
#include "policy/text.h"
#include "policy/values/units.h"
#include "policy/values/values.h"

#define FIELD(member) offsetof(struct override, member)
#define UNLIMITED     "unlimited"

/* Of those for one prefix the lowest rank holds: a mapping's own beat those that it merges. */
struct ranked {
	struct override override;
	unsigned int rank;
};

struct gathering {
	VECTOR(struct ranked) found;
	unsigned int last_rank;
	struct fault *fault;
};

static int parse_rate(const struct key *key, void *owner, const char *text, struct error *err)
{
	struct guess guess = {.typed = text};

	if (!rate_parse(text, field_of(key, owner), err))
		return 0;
	guess_consider(&guess, UNLIMITED);
	if (!guess.best)
		return -EINVAL;
	return error_set(err, -EINVAL,
			 "%s is not a rate; for no limit, write the word " UNLIMITED " alone",
			 text_quote(text).text);
}

/* A rate of 0 has whatever unit its rule has, so none is written. */
static json_t *format_rate(const struct key *key, const void *owner)
{
	const struct rate *rate = field_of(key, owner);

	return rate->count ? rate_to_json(rate) : json_integer(0);
}

static int parse_limit(const struct key *key, void *owner, const char *text, struct error *err)
{
	uint64_t limit;

	if (count_parse(text, 1, RULE_MAX_CONNECTIONS, &limit, err))
		return -EINVAL;
	*(struct rate *)field_of(key, owner) = rate_of_connections(limit);
	return 0;
}

static json_t *format_limit(const struct key *key, const void *owner)
{
	return json_integer((json_int_t)((const struct rate *)field_of(key, owner))->count);
}

static int parse_burst(const struct key *key, void *owner, const char *text, struct error *err)
{
	return burst_parse(text, &((struct override *)owner)->burst_unit, field_of(key, owner),
			   err);
}

static json_t *format_burst(const struct key *key, const void *owner)
{
	return burst_to_json(((const struct override *)owner)->burst_unit,
			     *(uint64_t *)field_of(key, owner));
}

static const struct value_type value_rate = {.parse = parse_rate, .format = format_rate};
static const struct value_type value_limit = {.parse = parse_limit, .format = format_limit};
static const struct value_type value_burst = {.parse = parse_burst, .format = format_burst};

/* Their defaults need the rule and the group, so overrides_settle() stands in for keys_settle(). */
static const struct key keys[] = {
	[OVERRIDE_RATE] = {.name = "rate", .type = &value_rate, .offset = FIELD(rate)},
	[OVERRIDE_LIMIT] = {.name = "limit", .type = &value_limit, .offset = FIELD(rate)},
	[OVERRIDE_BURST] = {.name = "burst", .type = &value_burst, .offset = FIELD(burst)},
	[OVERRIDE_GROUP] = {.name = "group", .type = &value_name, .offset = FIELD(group)},
};

static const struct key_table override_keys = {keys, ARRAY_SIZE(keys), FIELD(given),
					       "in an override"};

static int read_word(struct override *override, const struct node *value, struct fault *fault)
{
	AUTO_FREE char *copy = memory_format("%s", value->text);
	const char *text = text_trim(copy);
	const struct key *key;
	uint64_t number;

	if (!strcasecmp(text, UNLIMITED)) {
		*override = (struct override){
			.prefix = override->prefix, .unlimited = true, .line = override->line};
		return 0;
	}
	fault->line = value->line;
	key = &keys[count_parse(text, 1, UINT64_MAX, &number, &fault->error) ? OVERRIDE_RATE
									     : OVERRIDE_LIMIT];
	override->just_given = keys_bit(&override_keys, key);
	override->given |= override->just_given;
	return key->type->parse(key, override, text, &fault->error);
}

int override_read(struct override *override, const struct node *value, struct fault *fault)
{
	struct key_lines lines;

	override->unlimited = false;
	if (value->kind == NODE_TEXT)
		return read_word(override, value, fault);
	if (value->kind != NODE_MAPPING)
		return fault_set(fault, value->line,
				 "needs a rate, {rate, burst, group} or " UNLIMITED);
	if (keys_read(&override_keys, override, value, &lines, fault))
		return -EINVAL;
	override->just_given = lines.written;
	if (!(override->given & OVERRIDE_BIT(OVERRIDE_GROUP)))
		override->group[0] = '\0';
	return 0;
}

static int gather_pair(struct gathering *in, const struct node *const *pair, unsigned int rank)
{
	struct ranked *next;

	if (in->found.count == RULE_MAX_OVERRIDES)
		return fault_set(in->fault, pair[0]->line, "there are more than the limit of %d",
				 RULE_MAX_OVERRIDES);
	next = vector_add(&in->found);
	next->rank = rank;
	in->fault->line = next->override.line = pair[0]->line;
	if (prefix_parse(pair[0]->text, &next->override.prefix, &in->fault->error))
		return -EINVAL;
	if (override_read(&next->override, pair[1], in->fault))
		return error_wrap(&in->fault->error, -EINVAL, "%s",
				  prefix_format(&next->override.prefix).text);
	return 0;
}

static int gather(struct gathering *in, const struct node *value, unsigned int rank, bool merged)
{
	const struct node *const *items = value->children.items;
	size_t count = value->children.count;

	if (value->kind == NODE_TEXT)
		return fault_set(in->fault, value->line,
				 "expected \"prefix: limit\" pairs, such as {192.0.2.0/24: 100/s}");
	for (size_t i = 0; value->kind == NODE_LIST && i < count; i++)
		if (gather(in, items[i], merged ? ++in->last_rank : rank, merged))
			return -EINVAL;
	for (size_t i = 0; value->kind == NODE_MAPPING && i < count; i += 2)
		if (strcmp(items[i]->text, MERGE_KEY)
			    ? gather_pair(in, items + i, rank)
			    : gather(in, items[i + 1], ++in->last_rank, true))
			return -EINVAL;
	return 0;
}

int override_compare(const void *a, const void *b)
{
	return prefix_compare(&((const struct override *)a)->prefix,
			      &((const struct override *)b)->prefix);
}

static int ranked_compare(const void *first, const void *second)
{
	const struct ranked *a = first, *b = second;
	int by_prefix = override_compare(&a->override, &b->override);

	if (by_prefix)
		return by_prefix;
	return a->rank != b->rank ? (int)a->rank - (int)b->rank
				  : (int)a->override.line - (int)b->override.line;
}

static int keep_each_once(struct rule *rule, struct gathering *in)
{
	if (in->found.count)
		qsort(in->found.items, in->found.count, sizeof(struct ranked), ranked_compare);
	for (size_t i = 0; i < in->found.count; i++) {
		const struct ranked *next = &in->found.items[i];

		if (!i || override_compare(&next[-1].override, &next->override))
			*vector_add(&rule->overrides) = next->override;
		else if (next[-1].rank == next->rank)
			return fault_set(in->fault, next->override.line, "%s is given twice",
					 prefix_format(&next->override.prefix).text);
	}
	return 0;
}

void overrides_release(struct override_list *overrides)
{
	if (!overrides->references || !--*overrides->references) {
		free(overrides->references);
		free(overrides->items);
	}
	*overrides = (struct override_list){0};
}

static void clear_overrides(const struct key *key, void *owner)
{
	(void)key;
	overrides_release(&((struct rule *)owner)->overrides);
}

static int parse_overrides(void *owner, const struct node *value, struct fault *fault)
{
	struct gathering in = {.fault = fault};
	bool failed;

	clear_overrides(NULL, owner);
	failed = gather(&in, value, 0, false) || keep_each_once(owner, &in);
	free(in.found.items);
	return failed ? error_wrap(&fault->error, -EINVAL, "overrides") : 0;
}

json_t *override_to_json(const struct override *override)
{
	return override->unlimited ? json_string(UNLIMITED)
				   : keys_to_json(&override_keys, override, KEYS_GIVEN);
}

static json_t *format_overrides(const struct key *key, const void *owner)
{
	const struct rule *rule = owner;
	json_t *mapping = rule->overrides.count ? json_object() : NULL;

	(void)key;
	for (size_t i = 0; i < rule->overrides.count; i++) {
		const struct override *override = &rule->overrides.items[i];

		json_object_set_new(mapping, prefix_format(&override->prefix).text,
				    override_to_json(override));
	}
	return mapping;
}

const struct value_type value_overrides = {
	.parse_node = parse_overrides, .format = format_overrides, .clear = clear_overrides};
