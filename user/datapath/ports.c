#include "datapath/ports.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Linux starts here; other systems, which may be behind this host, start higher. */
#define FIRST_EPHEMERAL_PORT 32768
#define LAST_LINUX_PORT	     60999
#define BITMAP_WORDS	     (PORT_COUNT / 64)

static unsigned long first_local_port(void)
{
	AUTO_FCLOSE FILE *file = fopen("/proc/sys/net/ipv4/ip_local_port_range", "re");
	char line[32];

	return file && fgets(line, sizeof(line), file) ? strtoul(line, NULL, 10) : PORT_COUNT;
}

void ports_of_clients(const struct policy *policy, bool of_this_host, __u64 *bitmap)
{
	unsigned long first = of_this_host ? first_local_port() : PORT_COUNT;

	for (unsigned long port = MIN(first, FIRST_EPHEMERAL_PORT); port < PORT_COUNT; port++)
		bitmap[port / 64] |= 1ull << port % 64;
	for (size_t i = 0; i < policy->rules.count; i++) {
		const struct rule *rule = &policy->rules.items[i];

		for (size_t j = 0; rule->direction == RULE_IN && j < rule->ports.count; j++) {
			const struct range *range = &rule->ports.items[j];

			/* A range such as 1024-65535 names no service. */
			if (range->first <= FIRST_EPHEMERAL_PORT && range->last >= LAST_LINUX_PORT)
				continue;
			for (unsigned int port = range->first; port <= range->last; port++)
				bitmap[port / 64] &= ~(1ull << port % 64);
		}
	}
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

void ports_find_held(__u64 *bitmap)
{
	add_unconnected("/proc/self/net/udp", bitmap);
	add_unconnected("/proc/self/net/udp6", bitmap);
}

void ports_release_held(__u64 *bitmap)
{
	__u64 still[BITMAP_WORDS] = {0}, any = 0;

	for (size_t i = FIRST_EPHEMERAL_PORT / 64; i < BITMAP_WORDS; i++)
		any |= bitmap[i];
	if (!any)
		return;
	ports_find_held(still);
	for (size_t i = 0; i < BITMAP_WORDS; i++)
		bitmap[i] &= still[i];
}
