/* The cost of a packet: each row measures two programs in one run, and gives their ratio. */
#include <string.h>

#include "lists.h"

#define PLAIN_RULE "{name: client, rate: 1000/s, burst: 100}"
#define PLAIN	   "rules: [" PLAIN_RULE "]"

static const struct row {
	const char *name;
	struct subject subjects[2]; /* what is measured, and what against */
} rows[] = {
	{"one source / LRU", {{.policy = PLAIN, .sources = 1}, {"lru_limiter", .sources = 1}}},
	{"65,536 sources / LRU",
	 {{.policy = PLAIN, .sources = 65536}, {"lru_limiter", .sources = 65536}}},
	{"spoofed / LRU",
	 {{.policy = PLAIN, .sources = SPOOFED}, {"lru_limiter", .sources = SPOOFED}}},
	{"list of 1M, spoofed / LPM trie",
	 {{.make_policy = listed_policy}, {"lpm_list", .prepare = listed_fill_trie}}},
};

int main(int argc, char **argv)
{
	if (argc < 2)
		harness_die("usage: packets RIVALS.bpf.o [PART-OF-A-ROW'S-NAME]");
	printf("%-44s %5s %9s %9s %7s %7s\n", "first / second", "cores", "first ns", "second ns",
	       "speed", "cost");
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		for (int cores = 1; cores <= 2 && strstr(rows[i].name, argc > 2 ? argv[2] : "");
		     cores++) {
			double costs_ns[2];

			harness_compare(argv[1], rows[i].subjects, cores, costs_ns);
			printf("%-44s %5d %9.1f %9.1f %6.2fx %6.2fx\n", rows[i].name, cores,
			       costs_ns[0], costs_ns[1], costs_ns[1] / costs_ns[0],
			       costs_ns[0] / costs_ns[1]);
			fflush(stdout);
		}
	}
	return 0;
}
