/* The cost of a packet: each row measures two programs in one run, and gives their ratio. */
#include <string.h>

#include "lists.h"
#include "matches.h"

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

/* Each is measured against the token bucket, with the same allowance, under each load. */
static const struct contender {
	const char *name;
	const char *keys;
	const char *action;
	bool syns;
} contenders[] = {
	{"warm-up", "rate: 100/100ms, warm-up: 1s", "drop"},
	{"fixed-window", "rate: 100/100ms, algorithm: fixed-window", "drop"},
	{"sliding-window", "rate: 100/100ms, algorithm: sliding-window", "drop"},
	{"sliding-log", "rate: 100/100ms, algorithm: sliding-log", "drop"},
	/* With any other action, XDP would leave the work to tc. */
	{"leaky-bucket, dry", "rate: 100/100ms, algorithm: leaky-bucket", "count"},
	{"connections", "limit: 100, algorithm: connections", "drop", .syns = true},
};

static const struct {
	const char *name;
	uint32_t sources;
} loads[] = {{"one source", 1}, {"65,536 sources", 65536}, {"spoofed", SPOOFED}};

struct options {
	const char *rivals_path;
	const char *only;
};

static void measure(const struct options *options, const struct row *row)
{
	for (int cores = 1; cores <= 2 && strstr(row->name, options->only); cores++) {
		struct figures of[2];

		harness_compare(options->rivals_path, row->subjects, cores, of);
		printf("%-48s %5d %9.1f %9.1f %6.2fx %6.2fx", row->name, cores, of[0].cost_ns,
		       of[1].cost_ns, of[1].cost_ns / of[0].cost_ns, of[0].cost_ns / of[1].cost_ns);
		if (of[0].key_bytes)
			printf(" %11.0f", of[0].key_bytes);
		putchar('\n');
		fflush(stdout);
	}
}

static void measure_contender(const struct options *options, const struct contender *contender)
{
	AUTO_FREE char *policy = memory_format("rules: {name: client, %s, action: %s}",
					       contender->keys, contender->action);
	AUTO_FREE char *bucket = memory_format("rules: {name: client, rate: 100/100ms, action: %s}",
					       contender->action);

	for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
		AUTO_FREE char *name =
			memory_format("%s, %s / token-bucket", contender->name, loads[i].name);
		struct subject first = {
			.policy = policy, .sources = loads[i].sources, .syns = contender->syns};
		struct row row = {name, {first, first}};

		row.subjects[1].policy = bucket;
		measure(options, &row);
	}
}

static void measure_matches(const struct options *options)
{
	for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
		AUTO_FREE char *name = memory_format("every match, %s / plain", loads[i].name);
		struct subject plain = {
			.policy = PLAIN, .sources = loads[i].sources, .must_match = true};
		struct row row = {name, {plain, plain}};

		row.subjects[0].make_policy = matches_policy;
		measure(options, &row);
	}
}

int main(int argc, char **argv)
{
	struct options options = {argv[1], argc > 2 ? argv[2] : ""};

	if (argc < 2)
		harness_die("usage: packets RIVALS.bpf.o [PART-OF-A-ROW'S-NAME]");
	printf("%-48s %5s %9s %9s %7s %7s %11s\n", "first / second", "cores", "first ns",
	       "second ns", "speed", "cost", "bytes a key");
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		measure(&options, &rows[i]);
	for (size_t i = 0; i < ARRAY_SIZE(contenders); i++)
		measure_contender(&options, &contenders[i]);
	measure_matches(&options);
	return 0;
}
