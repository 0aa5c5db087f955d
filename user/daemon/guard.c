#include "daemon/guard.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "datapath/choose.h"

#define ADVICE "; add --force if you mean it"

static const struct list *deny_list(const struct state *state)
{
	return lists_find(&state->plan->lists, &state->plan->policy.deny_files);
}

static const struct list *allow_list(const struct state *state)
{
	return lists_find(&state->plan->lists, &state->plan->policy.allow_files);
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

/* An allow for a part of a subnet shows that the operator has thought of it. */
static bool is_allowed_by_name(const struct guard *guard, const struct state *state,
			       const struct prefix *prefix)
{
	const timed_prefix_list *live = &state->measures->orders.allows;
	const prefix_list *written = &state->plan->policy.allow;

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

/* Looks into list files only if they differ. */
static bool loses_allow(const struct guard *guard, const struct prefix *prefix)
{
	if (same_contents(allow_list(guard->before), allow_list(guard->after)) &&
	    !is_allowed_by_name(guard, guard->before, prefix))
		return false;
	return !is_allowed(guard, guard->after, prefix) && is_allowed(guard, guard->before, prefix);
}

/* With `anew`, what covered the prefix before counts as well. */
static const char *newly_in_file(const struct guard *guard, const struct prefix *prefix, bool anew)
{
	const struct list *old = deny_list(guard->before), *list = deny_list(guard->after);
	const char *path;

	if (!anew && same_contents(old, list))
		return NULL;
	path = file_covering(guard, list, prefix);
	return path && (anew || !file_covering(guard, old, prefix)) ? path : NULL;
}

/* What newly drops all of `prefix`, allows aside; or NULL. The caller frees it. */
static char *find_cause(const struct guard *guard, const struct prefix *prefix, bool anew)
{
	const struct state *before = guard->before, *after = guard->after;
	const struct timed_prefix *old =
		timed_covering(&before->measures->orders.bans, prefix, guard->now_ns);
	const struct timed_prefix *ban =
		timed_covering(&after->measures->orders.bans, prefix, guard->now_ns);
	const struct prefix *denied = prefixes_covering(&after->plan->policy.deny, prefix);
	const char *path;

	if (ban && (anew || !old || ban->until_ns > old->until_ns))
		return memory_format("the ban of %s", prefix_format(&ban->prefix).text);
	if (denied && (anew || !prefixes_covering(&before->plan->policy.deny, prefix)))
		return memory_format("denying %s", prefix_format(denied).text);
	path = newly_in_file(guard, prefix, anew);
	return path ? memory_format("the deny file %s", path) : NULL;
}

static int check_everyone(const struct guard *guard, enum family family, struct error *err)
{
	AUTO_FREE char *cause = find_cause(guard, &(struct prefix){.family = family}, false);

	if (cause)
		return error_set(err, -EPERM, "%s would drop all of IPv%c" ADVICE, cause,
				 family == FAMILY_IPV4 ? '4' : '6');
	return 0;
}

static int check_peer(const struct guard *guard, struct error *err)
{
	AUTO_FREE char *cause = find_cause(guard, guard->peer, loses_allow(guard, guard->peer));

	if (cause && !is_allowed(guard, guard->after, guard->peer))
		return error_set(err, -EPERM,
				 "%s would cut off your own SSH session, from %s" ADVICE, cause,
				 prefix_format(guard->peer).text);
	return 0;
}

static int check_subnet(const struct guard *guard, const struct prefix *subnet, struct error *err)
{
	bool anew =
		!prefixes_covering(&guard->subnets_before, subnet) || loses_allow(guard, subnet);
	const char *path = newly_in_file(guard, subnet, anew);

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
		code = check_subnet(guard, &guard->subnets_after.items[i], err);
	return code;
}

static void add_subnet(prefix_list *subnets, const struct ifaddrs *entry)
{
	bool is_ipv4 = entry->ifa_addr->sa_family == AF_INET;
	size_t offset = is_ipv4 ? offsetof(struct sockaddr_in, sin_addr)
				: offsetof(struct sockaddr_in6, sin6_addr);
	const uint8_t *address = (uint8_t *)entry->ifa_addr + offset;
	const uint8_t *mask = (uint8_t *)entry->ifa_netmask + offset;
	unsigned int length = 0;

	if (!is_ipv4 && (entry->ifa_addr->sa_family != AF_INET6 ||
			 IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)address)))
		return;
	for (size_t i = 0; i < (is_ipv4 ? 4 : 16); i++)
		length += (unsigned int)__builtin_popcount(mask[i]);
	*vector_add(subnets) =
		prefix_from_bytes(is_ipv4 ? FAMILY_IPV4 : FAMILY_IPV6, address, length);
}

static bool is_limited(const char *label, const interface_list *chosen, const skipped_list *skipped)
{
	AUTO_FREE char *name = memory_format("%.*s", (int)strcspn(label, ":"), label);

	for (size_t i = 0; i < chosen->count; i++)
		if (!strcmp(name, chosen->items[i].name))
			return true;
	for (size_t i = 0; i < skipped->count; i++)
		if (!strcmp(name, skipped->items[i].name))
			return true;
	return false;
}

prefix_list guard_subnets(const struct policy *policy)
{
	interface_list present = {0}, chosen = {0};
	skipped_list skipped = {0};
	prefix_list subnets = {0};
	struct ifaddrs *all;
	struct error ignored;

	if (!netlink_interfaces(&present, &ignored) && !getifaddrs(&all)) {
		interfaces_choose(&policy->interfaces, &present, &chosen, &skipped);
		for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
			if (entry->ifa_addr && entry->ifa_netmask &&
			    is_limited(entry->ifa_name, &chosen, &skipped))
				add_subnet(&subnets, entry);
		freeifaddrs(all);
	}
	free(present.items);
	free(chosen.items);
	free(skipped.items);
	return subnets;
}
