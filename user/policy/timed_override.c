#include "policy/timed_override.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "policy/override.h"
#include "policy/rule.h"

#define GROUP_BIT OVERRIDE_BIT(OVERRIDE_GROUP)

static int compare_with(const struct timed_override *item, const char *rule,
			const struct prefix *prefix)
{
	int by_rule = strcmp(item->rule, rule);

	return by_rule || !prefix ? by_rule : prefix_compare(&item->override.prefix, prefix);
}

/* The index of the first item that sorts after the key or, unless `past_equal`, with it. */
static size_t bisect(const timed_override_list *list, const char *rule, const struct prefix *prefix,
		     bool past_equal)
{
	size_t low = 0, high = list->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_with(&list->items[middle], rule, prefix) < past_equal)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

timed_override_list timed_overrides_of(const timed_override_list *list, const char *rule,
				       const struct prefix *prefix)
{
	size_t start = bisect(list, rule, prefix, false), end = bisect(list, rule, prefix, true);

	return (timed_override_list){.items = end > start ? list->items + start : NULL,
				     .count = end - start};
}

bool timed_override_is_top(const timed_override_list *list, size_t index)
{
	const struct timed_override *item = &list->items[index];

	return !index || compare_with(item - 1, item->rule, &item->override.prefix);
}

uint64_t timed_override_end(const timed_override_list *list, const char *rule,
			    const struct prefix *prefix)
{
	timed_override_list found = timed_overrides_of(list, rule, prefix);

	return found.items ? found.items[0].until_ns : 0;
}

uint64_t timed_overrides_next_end(const timed_override_list *list)
{
	uint64_t first_ns = FOREVER_NS;

	for (size_t i = 0; i < list->count; i++)
		first_ns = MIN(first_ns, list->items[i].until_ns);
	return first_ns;
}

timed_override_list timed_overrides_copy(const timed_override_list *list, uint64_t now_ns)
{
	timed_override_list copy = {0};

	for (size_t i = 0; i < list->count; i++)
		if (list->items[i].until_ns > now_ns)
			*vector_add(&copy) = list->items[i];
	return copy;
}

void timed_overrides_free(timed_override_list *list)
{
	free(list->items);
	*list = (timed_override_list){0};
}

bool timed_overrides_same(const timed_override_list *a, const timed_override_list *b)
{
	if (a->count != b->count)
		return false;
	for (size_t i = 0; i < a->count; i++) {
		const struct timed_override *first = &a->items[i], *second = &b->items[i];

		if (compare_with(first, second->rule, &second->override.prefix) ||
		    first->until_ns != second->until_ns ||
		    first->override.given != second->override.given ||
		    !override_same_limit(&first->override, &second->override))
			return false;
	}
	return true;
}

void timed_overrides_replace(timed_override_list *list, const char *rule,
			     const struct prefix *prefix, const timed_override_list *others)
{
	size_t start = bisect(list, rule, prefix, false), end = bisect(list, rule, prefix, true);
	timed_override_list result = {0};

	for (size_t i = 0; i < start; i++)
		*vector_add(&result) = list->items[i];
	for (size_t i = 0; others && i < others->count; i++)
		*vector_add(&result) = others->items[i];
	for (size_t i = end; i < list->count; i++)
		*vector_add(&result) = list->items[i];
	free(list->items);
	*list = result;
}

static bool names_group(const string_list *arguments)
{
	for (size_t i = 0; i < arguments->count; i++)
		if (!strncmp(arguments->items[i], "group=", strlen("group=")))
			return true;
	return false;
}

/* The same limit for the prefix alone, so that a change of it leaves its group as it is. */
static struct override outside_group(const struct rule *rule, struct override member)
{
	for (size_t i = 0; *member.group && i < rule->overrides.count; i++)
		if (!strcmp(rule->overrides.items[i].group, member.group))
			member.given |= rule->overrides.items[i].given;
	member.given &= ~GROUP_BIT;
	*member.group = '\0';
	return member;
}

/* Makes the edit in a copy of the rule that has no other override, which is quick to check. */
static int read_override(const struct policy *lasting, const struct rule *rule,
			 const struct edit *edit, bool inherits, struct override *result,
			 struct error *err)
{
	const struct override *earlier = override_find(rule, edit->source);
	CLEANUP(rule_free) struct rule bare = rule_copy(rule);
	struct policy scratch = *lasting;
	int code;

	overrides_release(&bare.overrides);
	if (earlier && inherits && !names_group(edit->arguments))
		*vector_add(&bare.overrides) = outside_group(rule, *earlier);
	scratch.rules.items = &bare;
	scratch.rules.count = 1;
	if ((code = policy_set(&scratch, edit, err)))
		return code;
	*result = *override_find(&bare, edit->source);
	if (*result->group && result->given & ~GROUP_BIT)
		return error_set(err, -EINVAL,
				 "--for cannot set the limit of a group; give the group or a "
				 "limit, not both");
	return 0;
}

int timed_overrides_add(timed_override_list *list, const struct policy *lasting,
			const struct edit *edit, bool inherits, uint64_t until_ns,
			struct error *err)
{
	const struct rule *rule = policy_need_rule(lasting, edit->rule, err);
	timed_override_list earlier = timed_overrides_of(list, edit->rule, edit->source);
	CLEANUP(timed_overrides_free) timed_override_list stack = {0};
	struct timed_override added = {.until_ns = until_ns};
	int code =
		rule ? read_override(lasting, rule, edit, inherits, &added.override, err) : -ENOENT;

	if (code)
		return code;
	memcpy(added.rule, rule->name, sizeof(added.rule));
	*vector_add(&stack) = added;
	for (size_t i = 0; earlier.items && i < earlier.count; i++)
		if (earlier.items[i].until_ns > until_ns)
			*vector_add(&stack) = earlier.items[i];
	if (list->count - earlier.count + stack.count > TIMED_OVERRIDES_MAX)
		return error_set(err, -E2BIG, "there is already the limit of %d timed overrides",
				 TIMED_OVERRIDES_MAX);
	timed_overrides_replace(list, edit->rule, edit->source, &stack);
	return 0;
}

static struct override_list merge(const struct rule *rule, const timed_override_list *timed)
{
	const struct override_list *lasting = &rule->overrides;
	size_t room = lasting->count + timed->count, next = 0;
	struct override_list merged = {.items = memory_zeroed(room, sizeof(struct override)),
				       .room = room};

	for (size_t i = 0; i < timed->count; i++) {
		const struct override *top = &timed->items[i].override;

		if (!timed_override_is_top(timed, i))
			continue;
		for (; next < lasting->count && override_compare(&lasting->items[next], top) <= 0;
		     next++)
			if (override_compare(&lasting->items[next], top))
				merged.items[merged.count++] = lasting->items[next];
		merged.items[merged.count++] = *top;
	}
	while (next < lasting->count)
		merged.items[merged.count++] = lasting->items[next++];
	for (size_t i = 0; i < timed->count; i++) {
		const struct override *covered =
			override_find(rule, &timed->items[i].override.prefix);

		if (covered)
			overrides_hand_over_group(&merged, covered);
	}
	return merged;
}

/* After an error the rule is as it was. */
static int lay_on_rule(const timed_override_list *timed, struct rule *rule, struct error *err)
{
	CLEANUP(overrides_release) struct override_list merged = merge(rule, timed);
	CLEANUP(rule_free) struct rule copy = rule_copy(rule);
	struct fault fault = NO_FAULT;
	struct rule old = *rule;

	if (merged.count > RULE_MAX_OVERRIDES)
		return error_set(err, -E2BIG, "rule \"%s\" already has the limit of %d overrides",
				 rule->name, RULE_MAX_OVERRIDES);
	if (rule_attach_overrides(&copy, &merged, &fault))
		return error_set(err, -EINVAL, "%s", fault.error.text);
	*rule = copy;
	copy = old;
	return 0;
}

/* Whatever a rule has become, `unlimited` still has a meaning in it. */
static void keep_unlimited(timed_override_list *timed)
{
	size_t kept = 0;

	for (size_t i = 0; i < timed->count; i++)
		if (timed->items[i].override.unlimited)
			timed->items[kept++] = timed->items[i];
	timed->count = kept;
}

int timed_overrides_lay(timed_override_list *list, struct policy *policy, struct error *err)
{
	timed_override_list kept = {0};
	struct error ignored;
	int code = 0;

	for (size_t start = 0, end; start < list->count; start = end) {
		struct rule *rule = policy_find_rule(policy, list->items[start].rule);
		timed_override_list own = {.items = &list->items[start]};

		end = start + 1;
		while (end < list->count && !strcmp(list->items[end].rule, own.items->rule))
			end++;
		own.count = rule ? end - start : 0;
		if (rule && lay_on_rule(&own, rule, err)) {
			code = -EINVAL;
			keep_unlimited(&own);
			if (lay_on_rule(&own, rule, &ignored))
				own.count = 0;
		}
		for (size_t i = 0; i < own.count; i++)
			*vector_add(&kept) = own.items[i];
	}
	free(list->items);
	*list = kept;
	return code;
}
