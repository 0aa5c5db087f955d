/* How two states differ, in words. */
#include <inttypes.h>

#include "base/clock.h"
#include "policy/edit.h"
#include "policy/values/units.h"
#include "state/state.h"

struct diff {
	string_list lines;
	uint64_t now_ns;
};

char *describe_expiry(uint64_t until_ns, uint64_t now_ns)
{
	if (until_ns <= now_ns)
		return memory_format("none");
	if (until_ns == FOREVER_NS)
		return memory_format("for ever");
	return memory_format("for %s",
			     duration_format(seconds_until(until_ns, now_ns) * NS_PER_SECOND).text);
}

void lines_add_rest(string_list *lines, size_t count)
{
	if (count > MOST_PREFIX_LINES)
		lines_add(lines, "and %zu more", count - MOST_PREFIX_LINES);
}

static bool expiries_differ(const struct diff *diff, uint64_t before_ns, uint64_t after_ns)
{
	return before_ns != after_ns && (before_ns > diff->now_ns || after_ns > diff->now_ns);
}

static void add_expiry(struct diff *diff, const char *kind, const char *name, uint64_t before_ns,
		       uint64_t after_ns)
{
	AUTO_FREE char *before = describe_expiry(before_ns, diff->now_ns);
	AUTO_FREE char *after = describe_expiry(after_ns, diff->now_ns);

	lines_add(&diff->lines, "%s %s: %s -> %s", kind, name, before, after);
}

static void diff_timed(struct diff *diff, const char *kind, const timed_prefix_list *before,
		       const timed_prefix_list *after)
{
	size_t count = 0;

	for (size_t i = 0, j = 0; i < before->count || j < after->count;) {
		int order = i == before->count	? 1
			    : j == after->count ? -1
						: prefix_compare(&before->items[i].prefix,
								 &after->items[j].prefix);
		const struct prefix *prefix =
			order < 0 ? &before->items[i].prefix : &after->items[j].prefix;
		uint64_t before_ns = order <= 0 ? before->items[i++].until_ns : 0;
		uint64_t after_ns = order >= 0 ? after->items[j++].until_ns : 0;

		if (expiries_differ(diff, before_ns, after_ns) && count++ < MOST_PREFIX_LINES)
			add_expiry(diff, kind, prefix_format(prefix).text, before_ns, after_ns);
	}
	lines_add_rest(&diff->lines, count);
}

static void diff_pause(struct diff *diff, const char *rule, uint64_t before_ns, uint64_t after_ns)
{
	if (expiries_differ(diff, before_ns, after_ns))
		add_expiry(diff, *rule ? "pause of rule" : "pause of", *rule ? rule : "everything",
			   before_ns, after_ns);
}

static void diff_entries(struct diff *diff, const struct runtime_entries *before,
			 const struct runtime_entries *after)
{
	for (size_t kind = 0; kind < TIMED_KINDS; kind++)
		diff_timed(diff, timed_kinds[kind].word, timed_list(before, kind),
			   timed_list(after, kind));
	for (size_t i = 0; i < before->pauses.count; i++) {
		const struct pause *pause = &before->pauses.items[i];
		const struct pause *later = pause_find(after, pause->rule);

		diff_pause(diff, pause->rule, pause->until_ns, later ? later->until_ns : 0);
	}
	for (size_t i = 0; i < after->pauses.count; i++) {
		const struct pause *pause = &after->pauses.items[i];

		if (!pause_find(before, pause->rule))
			diff_pause(diff, pause->rule, 0, pause->until_ns);
	}
}

static void diff_lists(struct diff *diff, const list_set *before, const list_set *after)
{
	for (size_t i = 0; i < after->count; i++) {
		const struct list *list = &after->items[i];
		const struct list *old = lists_find(before, &list->paths);

		if (!old || old->digest != list->digest || old->entries != list->entries)
			lines_add(&diff->lines, "list %s%s: %" PRIu64 " -> %" PRIu64 " entries%s",
				  list->paths.items[0], list->paths.count > 1 ? " and others" : "",
				  old ? old->entries : 0, list->entries,
				  old && old->entries == list->entries ? ", not the same" : "");
	}
}

static void diff_override_end(struct diff *diff, const struct timed_override *timed,
			      uint64_t before_ns, uint64_t after_ns)
{
	AUTO_FREE char *name = NULL;

	if (!expiries_differ(diff, before_ns, after_ns))
		return;
	name = memory_format("%s of rule %s", prefix_format(&timed->override.prefix).text,
			     timed->rule);
	add_expiry(diff, "timed override", name, before_ns, after_ns);
}

/* Only their ends; policy_diff() tells of their limits. */
static void diff_timed_overrides(struct diff *diff, const timed_override_list *before,
				 const timed_override_list *after)
{
	for (size_t i = 0; i < before->count; i++) {
		const struct timed_override *old = &before->items[i];

		if (timed_override_is_top(before, i))
			diff_override_end(
				diff, old, old->until_ns,
				timed_override_end(after, old->rule, &old->override.prefix));
	}
	for (size_t i = 0; i < after->count; i++) {
		const struct timed_override *new = &after->items[i];

		if (timed_override_is_top(after, i) &&
		    !timed_override_end(before, new->rule, &new->override.prefix))
			diff_override_end(diff, new, 0, new->until_ns);
	}
}

string_list state_diff(const struct state *before, const struct state *after, uint64_t now_ns)
{
	struct diff diff = {.now_ns = now_ns};

	if (before->snapshot != after->snapshot) {
		diff.lines = policy_diff(&before->snapshot->policy, &after->snapshot->policy);
		diff_timed_overrides(&diff, &before->snapshot->timed, &after->snapshot->timed);
		diff_lists(&diff, &before->snapshot->lists, &after->snapshot->lists);
	}
	if (before->runtime != after->runtime)
		diff_entries(&diff, &before->runtime->entries, &after->runtime->entries);
	return diff.lines;
}
