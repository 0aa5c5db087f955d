#include "datapath/maps/ports.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

/* Linux starts here; other systems, which may be behind this host, start higher. */
#define FIRST_EPHEMERAL_PORT 32768
#define LAST_LINUX_PORT	     60999
#define BITMAP_WORDS	     (PORT_COUNT / 64)

/* How long a server behind this host may take to answer. */
#define UNSURE_NS (3 * NS_PER_SECOND)

static unsigned long first_local_port(void)
{
	AUTO_FCLOSE FILE *file = fopen("/proc/sys/net/ipv4/ip_local_port_range", "re");
	char line[32];

	return file && fgets(line, sizeof(line), file) ? strtoul(line, NULL, 10) : PORT_COUNT;
}

static bool may_match_udp(const struct rule *rule)
{
	for (size_t i = 0; i < rule->protos.count; i++)
		if (rule->protos.items[i].first <= IPPROTO_UDP &&
		    IPPROTO_UDP <= rule->protos.items[i].last)
			return true;
	return !rule->protos.count;
}

/* The ports from `first` on, less those that an inbound rule names. */
static void add_unnamed(const struct policy *policy, unsigned long first, bool udp_only,
			__u64 *bitmap)
{
	for (unsigned long port = first; port < PORT_COUNT; port++)
		bitmap[port / 64] |= 1ull << port % 64;
	for (size_t i = 0; i < policy->rules.count; i++) {
		const struct rule *rule = &policy->rules.items[i];

		if (rule->direction != RULE_IN || (udp_only && !may_match_udp(rule)))
			continue;
		for (size_t j = 0; j < rule->ports.count; j++) {
			const struct range *range = &rule->ports.items[j];

			/* A range such as 1024-65535 names no service. */
			if (range->first <= FIRST_EPHEMERAL_PORT && range->last >= LAST_LINUX_PORT)
				continue;
			for (unsigned int port = range->first; port <= range->last; port++)
				bitmap[port / 64] &= ~(1ull << port % 64);
		}
	}
}

void ports_of_clients(const struct policy *policy, bool of_this_host, struct config *config)
{
	unsigned long first = of_this_host ? first_local_port() : PORT_COUNT;

	add_unnamed(policy, MIN(first, FIRST_EPHEMERAL_PORT), false, config->client_ports);
	add_unnamed(policy, MIN(first, WELL_KNOWN_PORTS), true, config->query_ports);
}

/* A row is "  12: 00000000:CA6C 00000000:0000 07 ...", where state 07 is unconnected. */
static void add_unconnected(const char *path, __u64 *bitmap)
{
	AUTO_FCLOSE FILE *file = fopen(path, "re");
	char line[512], port[5], state[3];

	while (file && fgets(line, sizeof(line), file)) {
		if (sscanf(line, " %*[0-9]: %*[0-9A-F]:%4[0-9A-F] %*s %2s", port, state) == 2 &&
		    !strcmp(state, "07")) {
			unsigned long number = strtoul(port, NULL, 16);

			bitmap[number / 64] |= 1ull << number % 64;
		}
	}
}

static void find_held(__u64 *bitmap)
{
	add_unconnected("/proc/self/net/udp", bitmap);
	add_unconnected("/proc/self/net/udp6", bitmap);
}

void ports_start_watching(struct global_state *global, uint64_t from_ns)
{
	find_held(global->held_ports);
	global->unsure_until_ns = from_ns + UNSURE_NS;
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
