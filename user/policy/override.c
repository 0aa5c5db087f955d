#include "policy/override.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "policy/algorithm.h"
#include "policy/values/units.h"

#define RATE  OVERRIDE_AMOUNT
#define LIMIT OVERRIDE_BIT(OVERRIDE_LIMIT)
#define BURST OVERRIDE_BIT(OVERRIDE_BURST)

/* Overrides that have one limit: a group, or one that is in none. */
struct override_group {
	struct override **members;
	size_t count;
};

struct override *override_find(const struct rule *rule, const struct prefix *prefix)
{
	struct override wanted = {.prefix = *prefix};

	if (!rule->overrides.count)
		return NULL;
	return bsearch(&wanted, rule->overrides.items, rule->overrides.count, sizeof(wanted),
		       override_compare);
}

bool override_same_limit(const struct override *a, const struct override *b)
{
	return a->unlimited == b->unlimited && rate_equal(&a->rate, &b->rate) &&
	       a->burst == b->burst && !strcmp(a->group, b->group);
}

void overrides_hand_over_group(struct override_list *overrides, const struct override *leaver)
{
	struct override *heir = NULL;
	uint64_t lost = leaver->given;

	for (size_t i = 0; leaver->group[0] && lost && i < overrides->count; i++) {
		struct override *member = &overrides->items[i];

		if (strcmp(member->group, leaver->group) != 0)
			continue;
		heir = heir ?: member;
		lost &= ~member->given;
	}
	if (!heir)
		return;
	heir->given |= lost;
	if (lost & RATE)
		heir->rate = leaver->rate;
	if (lost & BURST) {
		heir->burst = leaver->burst;
		heir->burst_unit = leaver->burst_unit;
	}
}

static struct override_list copy_of(const struct override_list *overrides)
{
	struct override_list copy = {.items = overrides->items, .count = overrides->count};

	vector_unshare(&copy);
	return copy;
}

struct override_list overrides_share(const struct override_list *overrides)
{
	if (!overrides->references)
		return copy_of(overrides);
	++*overrides->references;
	return *overrides;
}

void overrides_own(struct override_list *overrides)
{
	struct override_list shared = *overrides;

	if (!shared.references)
		return;
	*overrides = copy_of(&shared);
	overrides_release(&shared);
}

static uint64_t digest_of(const struct override_list *overrides)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < overrides->count; i++) {
		const struct override *item = &overrides->items[i];
		const uint64_t words[] = {
			digest,
			item->prefix.address.high,
			item->prefix.address.low,
			item->prefix.length << 8 | item->prefix.family,
			item->given << 8 | item->unlimited << 2 | item->rate.in_bits << 1 |
				item->rate.unit,
			item->rate.count,
			item->rate.period_ns,
			item->rate.stretch,
			item->burst,
			checksum_of(item->group, strlen(item->group)),
		};

		digest = checksum_of(words, sizeof(words)) | 1;
	}
	return digest;
}

/* Says which override the error is about. */
static int blame(const struct override *override, struct fault *fault)
{
	fault->line = override->line;
	return error_wrap(&fault->error, -EINVAL, "overrides: %s",
			  prefix_format(&override->prefix).text);
}

static const char *unit_name(enum rate_unit unit)
{
	return unit == UNIT_BYTES ? "bytes" : "packets";
}

static int check_kind(const struct rule *rule, const struct override *override, struct error *err)
{
	if (rule->algorithm == ALGORITHM_CONNECTIONS && override->given & RATE & ~LIMIT)
		return error_set(err, -EINVAL,
				 "it has a rate, but connections takes a limit from 1 to %d",
				 RULE_MAX_CONNECTIONS);
	if (rule->algorithm != ALGORITHM_CONNECTIONS && override->given & LIMIT)
		return error_set(err, -EINVAL,
				 "%s has no period; add one, such as /s or /min, since a limit is "
				 "only for algorithm: connections",
				 size_format(UNIT_PACKETS, override->rate.count).text);
	return 0;
}

/* `model` is the override whose unit a rule with a rate of 0 took, once there is one. */
static int check_rate(struct rule *rule, const struct override *override,
		      const struct override **model, struct error *err)
{
	if (!override->unlimited && !rule->per)
		return error_set(
			err, -EINVAL,
			"per: total has one allowance, so an override can only be unlimited");
	if (!override->unlimited && !(rule->per & PER_ADDRESSES))
		return error_set(
			err, -EINVAL,
			"per has no source or destination, so an override can only be unlimited");
	if (check_kind(rule, override, err))
		return -EINVAL;
	if (!(override->given & RATE) || !override->rate.count)
		return 0;
	if (!rule->rate.count && !*model) {
		*model = override;
		rule->rate.unit = rule->burst_unit = override->rate.unit;
	}
	if (override->rate.unit != rule->rate.unit)
		return error_set(err, -EINVAL,
				 "its rate is in %s, but that of %s is in %s; a rule and its "
				 "overrides have one unit",
				 unit_name(override->rate.unit),
				 *model ? prefix_format(&(*model)->prefix).text : "the rule",
				 unit_name(rule->rate.unit));
	return algorithm_check_rate(rule, &override->rate, err);
}

static bool agree(const struct override *a, const struct override *b, uint64_t key)
{
	return key == RATE ? rate_equal(&a->rate, &b->rate) : a->burst == b->burst;
}

/* Finds a member that gives `key`, if there is one, and checks that the others agree with it. */
static int find_giver(struct override_group group, uint64_t key, const struct override **giver,
		      struct fault *fault)
{
	*giver = NULL;
	for (size_t i = 0; i < group.count; i++) {
		const struct override *member = group.members[i];

		if (!(member->given & key))
			continue;
		if (!*giver)
			*giver = member;
		if (agree(member, *giver, key))
			continue;
		error_set(&fault->error, -EINVAL,
			  "its %s differs from that of %s; the group \"%s\" has one limit",
			  key == BURST		  ? "burst"
			  : member->given & LIMIT ? "limit"
						  : "rate",
			  prefix_format(&(*giver)->prefix).text, member->group);
		return blame(member, fault);
	}
	return 0;
}

/* As in a rule, a burst that cannot work is refused if it is new, and else forgotten. */
static int check_burst(const struct rule *rule, const struct rate *rate, struct override *override,
		       struct error *err)
{
	const char *why = algorithm_burst_pointless(rule, rate);

	if (!(override->given & BURST) || (!why && override->burst_unit == rate->unit))
		return 0;
	if (!(override->just_given & BURST)) {
		override->given &= ~BURST;
		return 0;
	}
	if (why)
		return error_set(err, -EINVAL, "burst has no effect %s; remove it", why);
	return rate_check_burst(rate, override->burst_unit, err);
}

static int settle_group(const struct rule *rule, struct override_group group, struct fault *fault)
{
	const struct override *giver;
	struct rate rate;
	uint64_t burst;

	if (find_giver(group, RATE, &giver, fault))
		return -EINVAL;
	rate = giver ? giver->rate : rule->rate;
	rate.unit = rule->rate.unit;
	burst = giver ? rate_default_burst(&rate) : rule->burst;
	for (size_t i = 0; i < group.count; i++)
		if (check_burst(rule, &rate, group.members[i], &fault->error))
			return blame(group.members[i], fault);
	if (find_giver(group, BURST, &giver, fault))
		return -EINVAL;
	burst = giver ? giver->burst : burst;
	for (size_t i = 0; i < group.count; i++) {
		struct override *member = group.members[i];

		member->rate = rate;
		member->burst = burst;
		member->burst_unit = rate.unit;
		member->just_given = 0;
	}
	return 0;
}

static int compare_groups(const void *first, const void *second)
{
	const struct override *a = *(struct override *const *)first,
			      *b = *(struct override *const *)second;
	int by_group = strcmp(a->group, b->group);

	return by_group ? by_group : override_compare(a, b);
}

static int settle_groups(const struct rule *rule, struct fault *fault)
{
	AUTO_FREE struct override **grouped =
		memory_zeroed(rule->overrides.count, sizeof(struct override *));
	size_t count = 0;

	for (size_t i = 0; i < rule->overrides.count; i++) {
		struct override *override = &rule->overrides.items[i];

		if (*override->group)
			grouped[count++] = override;
		else if (!override->unlimited &&
			 settle_group(rule, (struct override_group){&override, 1}, fault))
			return -EINVAL;
	}
	qsort(grouped, count, sizeof(struct override *), compare_groups);
	for (size_t start = 0, end = 1; start < count; start = end++) {
		const char *group = grouped[start]->group;

		while (end < count && !strcmp(grouped[end]->group, group))
			end++;
		if (settle_group(rule, (struct override_group){grouped + start, end - start},
				 fault))
			return -EINVAL;
	}
	return 0;
}

int overrides_settle(struct rule *rule, struct fault *fault)
{
	const struct key *key = keys_find(&rule_keys, "overrides");
	const struct override *model = NULL;

	overrides_own(&rule->overrides);
	for (size_t i = 0; i < rule->overrides.count; i++)
		if (check_rate(rule, &rule->overrides.items[i], &model, &fault->error))
			return blame(&rule->overrides.items[i], fault);
	if (settle_groups(rule, fault))
		return -EINVAL;
	for (size_t i = 0; i < rule->overrides.count; i++)
		rule->overrides.items[i].line = 0;
	if (!rule->overrides.count)
		keys_forget(&rule_keys, rule, key);
	rule->overrides.references = memory_copy(&(unsigned int){1}, 1, sizeof(unsigned int));
	rule->overrides.digest = digest_of(&rule->overrides);
	return 0;
}
