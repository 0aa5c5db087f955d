#include "state/guard.h"

#include <errno.h>
#include <stdlib.h>

#define ADVICE "; add --force if you mean it"

static const struct list *deny_list(const struct state *state)
{
	return lists_find(&state->snapshot->lists, &state->snapshot->policy.deny_files);
}

static const struct list *allow_list(const struct state *state)
{
	return lists_find(&state->snapshot->lists, &state->snapshot->policy.allow_files);
}

static bool same_contents(const struct list *a, const struct list *b)
{
	return (a ? a->digest : 0) == (b ? b->digest : 0);
}

/* The file that holds all of `prefix`, or NULL. */
static const char *file_covering(const struct guard *guard, const struct list *list,
				 const struct prefix *prefix)
{
	const char *path;

	list = list ? guard->contents(guard->context, list) : NULL;
	return list && list_covers(list, prefix, &path) ? path : NULL;
}

static bool overlap(const struct prefix *a, const struct prefix *b)
{
	return prefix_contains(a, b) || prefix_contains(b, a);
}

/*
 * Whether an allowed prefix overlaps `prefix`. An allow for even a part of a subnet shows that the
 * operator has thought of that subnet.
 */
static bool is_allowed_by_name(const struct guard *guard, const struct state *state,
			       const struct prefix *prefix)
{
	const timed_prefix_list *live = &state->runtime->entries.allows;
	const prefix_list *written = &state->snapshot->policy.allow;

	for (size_t i = 0; i < written->count; i++)
		if (overlap(&written->items[i], prefix))
			return true;
	for (size_t i = 0; i < live->count; i++)
		if (live->items[i].until_ns > guard->now_ns &&
		    overlap(&live->items[i].prefix, prefix))
			return true;
	return false;
}

static bool is_allowed(const struct guard *guard, const struct state *state,
		       const struct prefix *prefix)
{
	return is_allowed_by_name(guard, state, prefix) ||
	       file_covering(guard, allow_list(state), prefix);
}

/* Whether the change ends an allow of `prefix`. It reads list files only if it has to. */
static bool loses_allow(const struct guard *guard, const struct prefix *prefix)
{
	if (same_contents(allow_list(guard->before), allow_list(guard->after)) &&
	    !is_allowed_by_name(guard, guard->before, prefix))
		return false;
	return !is_allowed(guard, guard->after, prefix) && is_allowed(guard, guard->before, prefix);
}

/*
 * The deny file that newly covers `prefix`, or NULL. With `anew`, a file that covered it before
 * counts too; that is for a prefix that has just lost its allow.
 */
static const char *newly_in_file(const struct guard *guard, const struct prefix *prefix, bool anew)
{
	const struct list *old = deny_list(guard->before), *list = deny_list(guard->after);
	const char *path;

	if (!anew && same_contents(old, list))
		return NULL;
	path = file_covering(guard, list, prefix);
	return path && (anew || !file_covering(guard, old, prefix)) ? path : NULL;
}

/* The state's per-interface deny list number `index`, if it applies to `interface`; else NULL. */
static const struct list *interface_files(const struct state *state, size_t index,
					  const char *interface)
{
	const struct interface_files *scoped =
		&state->snapshot->policy.interface_deny_files.items[index];

	return strings_have(&scoped->interfaces, interface)
		       ? lists_find(&state->snapshot->lists, &scoped->paths)
		       : NULL;
}

static bool was_on_interface(const struct guard *guard, const char *interface,
			     const struct list *list)
{
	for (size_t i = 0; i < guard->before->snapshot->policy.interface_deny_files.count; i++)
		if (same_contents(interface_files(guard->before, i, interface), list))
			return true;
	return false;
}

static bool was_covered(const struct guard *guard, const char *interface,
			const struct prefix *prefix)
{
	for (size_t i = 0; i < guard->before->snapshot->policy.interface_deny_files.count; i++)
		if (file_covering(guard, interface_files(guard->before, i, interface), prefix))
			return true;
	return file_covering(guard, deny_list(guard->before), prefix);
}

/* As newly_in_file(), for the per-interface deny files of `interface`. */
static const char *newly_in_interface_file(const struct guard *guard, const char *interface,
					   const struct prefix *prefix, bool anew)
{
	for (size_t i = 0; i < guard->after->snapshot->policy.interface_deny_files.count; i++) {
		const struct list *list = interface_files(guard->after, i, interface);
		const char *path;

		if (!list || (!anew && was_on_interface(guard, interface, list)))
			continue;
		if ((path = file_covering(guard, list, prefix)))
			return anew || !was_covered(guard, interface, prefix) ? path : NULL;
	}
	return NULL;
}

static char *find_interface_cause(const struct guard *guard, const struct prefix *prefix, bool anew)
{
	for (size_t i = 0; i < guard->links.count; i++) {
		const struct guard_link *link = &guard->links.items[i];
		const char *path;

		if (prefix == guard->peer && !link->has_peer)
			continue;
		if ((path = newly_in_interface_file(guard, link->name, prefix, anew)))
			return memory_format("on %s, the deny file %s", link->name, path);
	}
	return NULL;
}

/* What newly drops all of `prefix`, allows aside; or NULL. The caller frees it. */
static char *find_cause(const struct guard *guard, const struct prefix *prefix, bool anew)
{
	const struct state *before = guard->before, *after = guard->after;
	const struct timed_prefix *old =
		timed_covering(&before->runtime->entries.bans, prefix, guard->now_ns);
	const struct timed_prefix *ban =
		timed_covering(&after->runtime->entries.bans, prefix, guard->now_ns);
	const struct prefix *denied = prefixes_covering(&after->snapshot->policy.deny, prefix);
	const struct manual_ban *held =
		anew ? ban_list_covering(guard->bans, prefix, guard->now_ns) : NULL;
	const char *path;

	if (held)
		return memory_format("the ban of %s", prefix_format(&held->prefix).text);
	if (ban && (anew || !old || ban->until_ns > old->until_ns))
		return memory_format("the ban of %s", prefix_format(&ban->prefix).text);
	if (denied && (anew || !prefixes_covering(&before->snapshot->policy.deny, prefix)))
		return memory_format("denying %s", prefix_format(denied).text);
	path = newly_in_file(guard, prefix, anew);
	return path ? memory_format("the deny file %s", path)
		    : find_interface_cause(guard, prefix, anew);
}

static int check_everyone(const struct guard *guard, enum family family, struct error *err)
{
	AUTO_FREE char *cause = find_cause(guard, &(struct prefix){.family = family}, false);

	if (cause)
		return error_set(err, -EPERM, "%s would drop all of IPv%c" ADVICE, cause,
				 family == FAMILY_IPV4 ? '4' : '6');
	return 0;
}

static const struct rule *rule_against_session(const struct guard *guard, const struct state *state)
{
	const struct policy *policy = &state->snapshot->policy;

	for (size_t i = 0; i < policy->rules.count; i++) {
		const struct rule *rule = &policy->rules.items[i];
		bool is_on_the_way = !rule->interfaces.count;

		for (size_t j = 0; j < rule->interfaces.count; j++)
			is_on_the_way |=
				strings_have(&guard->peer_interfaces, rule->interfaces.items[j]);
		if (is_on_the_way && rule_shuts_out(rule, guard->session))
			return rule;
	}
	return NULL;
}

static int check_peer(const struct guard *guard, struct error *err)
{
	bool anew = loses_allow(guard, guard->peer);
	AUTO_FREE char *cause = find_cause(guard, guard->peer, anew);
	const struct rule *rule = rule_against_session(guard, guard->after);

	if (!cause && rule && (anew || !rule_against_session(guard, guard->before)))
		cause = memory_format("rule %s, which admits nothing,", rule->name);

	if (cause && !is_allowed(guard, guard->after, guard->peer))
		return error_set(err, -EPERM,
				 "%s would cut off your own SSH session, from %s" ADVICE, cause,
				 prefix_format(guard->peer).text);
	return 0;
}

/* Checks a subnet against the deny files of `interface` or, if that is NULL, the global ones. */
static int check_subnet(const struct guard *guard, const char *interface,
			const struct prefix *subnet, struct error *err)
{
	bool anew =
		loses_allow(guard, subnet) || (!prefixes_covering(&guard->subnets_before, subnet) &&
					       prefixes_covering(&guard->subnets_after, subnet));
	const char *path = interface ? newly_in_interface_file(guard, interface, subnet, anew)
				     : newly_in_file(guard, subnet, anew);

	if (path && !is_allowed(guard, guard->after, subnet))
		return error_set(
			err, -EPERM,
			"the deny file %s covers %s, a whole subnet of a limited interface; "
			"allow the subnet, or use --force with `weir apply` or `weir run`",
			path, prefix_format(subnet).text);
	return 0;
}

int guard_check(const struct guard *guard, struct error *err)
{
	int code = 0;

	for (enum family family = 0; !code && family < FAMILY_COUNT; family++)
		code = check_everyone(guard, family, err);
	if (!code && guard->peer)
		code = check_peer(guard, err);
	for (size_t i = 0; !code && i < guard->subnets_after.count; i++)
		code = check_subnet(guard, NULL, &guard->subnets_after.items[i], err);
	for (size_t i = 0; i < guard->links.count; i++) {
		const struct guard_link *link = &guard->links.items[i];

		for (size_t j = 0; !code && j < link->subnets.count; j++)
			code = check_subnet(guard, link->name, &link->subnets.items[j], err);
	}
	return code;
}
