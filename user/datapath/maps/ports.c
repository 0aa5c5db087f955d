#include "datapath/maps/ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include <sys/param.h>

#include "datapath/maps/sockets.h"
#include "policy/match.h"

#define LAST_LINUX_PORT 60999
#define BITMAP_WORDS	(PORT_COUNT / 64)

static unsigned long first_local_port(void)
{
	AUTO_FCLOSE FILE *file = fopen("/proc/sys/net/ipv4/ip_local_port_range", "re");
	char line[32];

	return file && fgets(line, sizeof(line), file) ? strtoul(line, NULL, 10) : PORT_COUNT;
}

/* The ports from `first` on, less those that an inbound rule names. */
static void add_unnamed(const struct policy *policy, unsigned long first, bool udp_only,
			__u64 *bitmap)
{
	for (unsigned long port = first; port < PORT_COUNT; port++)
		bitmap[port / 64] |= 1ull << port % 64;
	for (size_t i = 0; i < policy->rules.count; i++) {
		const struct rule *rule = &policy->rules.items[i];

		if (rule->direction != INBOUND ||
		    (udp_only && !rule_takes_proto(rule, IPPROTO_UDP)))
			continue;
		for (size_t j = 0; j < rule->ports.count; j++) {
			const struct range *range = &rule->ports.items[j].ports;

			/* A range such as 1024-65535 names no service. */
			if ((range->first <= FIRST_CLIENT_PORT && range->last >= LAST_LINUX_PORT) ||
			    (udp_only && !port_range_is_for(&rule->ports.items[j], IPPROTO_UDP)))
				continue;
			for (unsigned int port = range->first; port <= range->last; port++)
				bitmap[port / 64] &= ~(1ull << port % 64);
		}
	}
}

void ports_of_clients(const struct policy *policy, bool of_this_host, struct config *config)
{
	unsigned long first = of_this_host ? first_local_port() : PORT_COUNT;

	add_unnamed(policy, MIN(first, FIRST_CLIENT_PORT), false, config->client_ports);
	add_unnamed(policy, MIN(first, WELL_KNOWN_PORTS), true, config->query_ports);
}

static void find_held(__u64 *bitmap)
{
	socket_list sockets = sockets_list(IPPROTO_UDP, ANY_STATE);

	for (size_t i = 0; i < sockets.count; i++)
		if (sockets.items[i].state != TCP_ESTABLISHED)
			port_add(bitmap, sockets.items[i].local.port);
	free(sockets.items);
}

void ports_start_watching(struct global_state *global, const struct config *config,
			  uint64_t from_ns)
{
	__u64 held[BITMAP_WORDS] = {0}, asking[BITMAP_WORDS] = {0}, any = 0;

	find_held(held);
	for (size_t i = 0; i < BITMAP_WORDS; i++)
		any |= held[i] & config->client_ports[i];
	if (any)
		sockets_find_unbound(asking);
	for (size_t i = 0; i < BITMAP_WORDS; i++) {
		global->asking_ports[i] = asking[i] & held[i] & config->client_ports[i];
		global->held_ports[i] = held[i] & ~global->asking_ports[i];
	}
	global->started_ns = from_ns;
}

void ports_release_held(struct global_state *global, const struct config *config)
{
	__u64 still[BITMAP_WORDS] = {0}, any = 0;

	for (size_t i = 0; i < BITMAP_WORDS; i++)
		any |= global->held_ports[i] & config->query_ports[i];
	if (!any)
		return;
	find_held(still);
	for (size_t i = 0; i < BITMAP_WORDS; i++)
		global->held_ports[i] &= still[i];
}
