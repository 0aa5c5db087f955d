#include "daemon/changes/host_guard.h"

#include <endian.h>
#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include <linux/rtnetlink.h>

#include "base/bytes.h"
#include "datapath/attach/choose.h"
#include "state/guard.h"

#define NAMES_SHOWN_BYTES 300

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

/* An address may have a label such as "eth0:1". The caller frees it. */
static char *device_of(const struct ifaddrs *entry)
{
	return memory_format("%.*s", (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
}

static bool is_limited(const struct ifaddrs *entry, const struct choice *choice)
{
	AUTO_FREE char *name = device_of(entry);

	for (size_t i = 0; i < choice->chosen.count; i++)
		if (!strcmp(name, choice->chosen.items[i].name))
			return true;
	for (size_t i = 0; i < choice->skipped.count; i++)
		if (!strcmp(name, choice->skipped.items[i].name))
			return true;
	return false;
}

prefix_list guard_subnets(const struct policy *policy)
{
	CLEANUP(choice_free) struct choice choice = {0};
	interface_list present = {0};
	prefix_list subnets = {0};
	struct ifaddrs *all;
	struct error ignored;

	if (!netlink_interfaces(&present, &ignored) && !getifaddrs(&all)) {
		choice = interfaces_choose(&policy->interfaces, &present);
		for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
			if (entry->ifa_addr && entry->ifa_netmask && is_limited(entry, &choice))
				add_subnet(&subnets, entry);
		freeifaddrs(all);
	}
	free(present.items);
	return subnets;
}

static int read_route(const struct nlmsghdr *message, void *index)
{
	const struct nlattr *device = netlink_attribute(message, sizeof(struct rtmsg), RTA_OIF);

	*(uint32_t *)index = device ? mnl_attr_get_u32(device) : 0;
	return MNL_CB_OK;
}

/* The index of the device that leads to `peer`, or 0. */
static uint32_t route_to(const struct prefix *peer)
{
	bool is_ipv4 = peer->family == FAMILY_IPV4;
	struct rtmsg header = {.rtm_family = is_ipv4 ? AF_INET : AF_INET6,
			       .rtm_dst_len = (uint8_t)family_bits(peer->family)};
	uint64_t address[] = {htobe64(peer->address.high), htobe64(peer->address.low)};
	struct netlink_buffer buffer;
	struct nlmsghdr *request = netlink_begin(&buffer, RTM_GETROUTE, 0, &header, sizeof(header));
	uint32_t index = 0;

	mnl_attr_put(request, RTA_DST, is_ipv4 ? 4 : 16, address);
	netlink_ask(request, read_route, &index);
	return index;
}

static struct guard_link describe_link(const char *name, const interface_list *present,
				       const struct ifaddrs *all, uint32_t peer_index)
{
	struct guard_link link = {.name = name, .has_peer = !peer_index};

	for (size_t i = 0; i < present->count; i++)
		if (present->items[i].index == peer_index)
			link.has_peer =
				interface_comes_through(present, present->items[i].name, name);
	for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
		AUTO_FREE char *device = device_of(entry);

		if (entry->ifa_addr && entry->ifa_netmask &&
		    interface_comes_through(present, device, name))
			add_subnet(&link.subnets, entry);
	}
	return link;
}

static string_list guard_interfaces_to(const struct policy *policy, const struct prefix *peer)
{
	interface_list present = {0};
	const struct interface *device;
	string_list found = {0};
	struct error ignored;

	for (size_t i = 0; i < policy->rules.count; i++) {
		const string_list *names = &policy->rules.items[i].interfaces;

		if (names->count && !present.count)
			netlink_interfaces(&present, &ignored);
		device = names->count ? interfaces_find(&present, route_to(peer)) : NULL;
		for (size_t j = 0; j < names->count; j++)
			if (!device ||
			    interface_comes_through(&present, device->name, names->items[j]))
				*vector_add(&found) = memory_format("%s", names->items[j]);
	}
	free(present.items);
	return found;
}

static bool links_have(const guard_link_list *links, const char *name)
{
	for (size_t i = 0; i < links->count; i++)
		if (!strcmp(links->items[i].name, name))
			return true;
	return false;
}

static guard_link_list guard_links(const struct policy *policy, const struct prefix *peer)
{
	interface_list present = {0};
	guard_link_list links = {0};
	struct ifaddrs *all;
	struct error ignored;
	uint32_t peer_index;

	if (!policy->interface_deny_files.count)
		return links;
	peer_index = !netlink_interfaces(&present, &ignored) && peer ? route_to(peer) : 0;
	if (getifaddrs(&all))
		all = NULL;
	for (size_t i = 0; i < policy->interface_deny_files.count; i++) {
		const string_list *names = &policy->interface_deny_files.items[i].interfaces;

		for (size_t j = 0; j < names->count; j++)
			if (!links_have(&links, names->items[j]))
				*vector_add(&links) =
					describe_link(names->items[j], &present, all, peer_index);
	}
	freeifaddrs(all);
	free(present.items);
	return links;
}

static void guard_links_free(guard_link_list *links)
{
	for (size_t i = 0; i < links->count; i++)
		free(links->items[i].subnets.items);
	free(links->items);
}

int host_guard_interfaces(const string_list *before, const string_list *after, struct error *err)
{
	CLEANUP(choice_free) struct choice choice = {0};
	CLEANUP(bytes_free) bytes names = {0};
	interface_list present = {0};

	if (!after->count || (strings_have_all(before, after) && strings_have_all(after, before)) ||
	    netlink_interfaces(&present, err))
		return 0;
	choice = interfaces_choose(after, &present);
	for (size_t i = 0; i < present.count; i++)
		if (!present.items[i].loopback && !present.items[i].own &&
		    names.count < NAMES_SHOWN_BYTES)
			bytes_format(&names, "%s%s", names.count ? ", " : "",
				     present.items[i].name);
	free(present.items);
	if (choice.chosen.count)
		return 0;
	return error_set(
		err, -ENODEV,
		"nothing would be limited: %s: %s. This host has: %s. Add --force if you mean it",
		choice.skipped.count ? choice.skipped.items[0].name : after->items[0],
		choice.skipped.count ? choice.skipped.items[0].reason : "weir cannot attach to it",
		names.count ? names.items : "none");
}

int host_guard_check(const struct state *before, const struct state *after,
		     const struct ban_list *bans, const struct ssh_session *session,
		     struct list_cache *lists, struct error *err)
{
	const struct policy *old = &before->snapshot->policy, *policy = &after->snapshot->policy;
	struct guard guard = {
		.before = before,
		.after = after,
		.bans = bans,
		.now_ns = boot_ns(),
		.session = session,
		.peer = session->server_port ? &session->client : NULL,
		.contents = list_cache_find,
		.context = lists,
	};
	int code;

	if (policy->deny_files.count || policy->interface_deny_files.count) {
		guard.subnets_before = guard_subnets(old);
		guard.subnets_after = guard_subnets(policy);
		guard.links = guard_links(policy, guard.peer);
	}
	if (guard.peer && policy != old)
		guard.peer_interfaces = guard_interfaces_to(policy, guard.peer);
	code = guard_check(&guard, err);
	strings_free(&guard.peer_interfaces);
	free(guard.subnets_before.items);
	free(guard.subnets_after.items);
	guard_links_free(&guard.links);
	return code;
}
