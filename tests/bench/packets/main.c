/* The cost of a packet: each row measures two programs in one run, and gives their ratio. */
#include <string.h>

#include "adaptive.h"
#include "challenges.h"
#include "lists.h"
#include "matches.h"
#include "policies.h"
#include "tracker.h"

#define PLAIN_RULE "{name: client, rate: 1000/s, burst: 100}"
#define PLAIN	   "rules: [" PLAIN_RULE "]"
#define CAPPED	   "rules: [" PLAIN_RULE ", {name: flood, per: total, rate: 10000/s}]"

#define SPARING                                                                                    \
	"rules: [" PLAIN_RULE                                                                      \
	", {name: flood, per: total, rate: 10000/s, exempt: [replies, established, known]}]"

#define DEFAULT_MAX_SOURCES 65536

/* Limits that the clients, so many for each core, stay under. */
#define CLIENTS	    1024
#define REPLIES	    "rules: {name: client, rate: 1000000/s}"
#define ESTABLISHED "rules: {name: client, rate: 1000000/s, exempt: [replies, established, known]}"

#define GENEROUS                                                                                   \
	{                                                                                          \
		{                                                                                  \
			1000, 1000000, ~0u                                                         \
		}                                                                                  \
	}

#define LEGITIMATE .sources = CLIENTS, .connected = true, .shape.kind = KIND_TCP_DATA

static const struct row {
	const char *name;
	struct subject subjects[2]; /* what is measured, and what against */
} rows[] = {
	{"one source / LRU", {{.policy = PLAIN, .sources = 1}, {"lru_limiter", .sources = 1}}},
	{"65,536 sources / LRU",
	 {{.policy = PLAIN, .sources = 65536}, {"lru_limiter", .sources = 65536}}},
	{"spoofed / LRU",
	 {{.policy = PLAIN, .sources = SPOOFED}, {"lru_limiter", .sources = SPOOFED}}},

	{"spoofed, spent cap / LRU",
	 {{.policy = CAPPED, .sources = SPOOFED, .fate = FATE_LIMITED},
	  {"lru_limiter", .sources = SPOOFED}}},
	{"spoofed SYNs, spent cap, full tracker / LRU",
	 {{.policy = SPARING,
	   .prepare = tracker_fill,
	   .fate = FATE_LIMITED,
	   .shape.kind = KIND_SYN},
	  {"lru_limiter", .shape.kind = KIND_SYN}}},
	{"spoofed ACKs, spent cap, full tracker / LRU",
	 {{.policy = SPARING,
	   .prepare = tracker_fill,
	   .fate = FATE_LIMITED,
	   .shape.kind = KIND_TCP_DATA},
	  {"lru_limiter", .shape.kind = KIND_TCP_DATA}}},
	{"challenges, a bare SYN answered / LRU",
	 {{.policy = CHALLENGED,
	   .prepare = challenges_listen,
	   .fate = FATE_ANSWERED,
	   .shape = {KIND_SYN, .is_restored = true}},
	  {"lru_limiter", .shape = {KIND_SYN, .is_restored = true}}}},
	{"challenges, a SYN with options answered / LRU",
	 {{.policy = CHALLENGED,
	   .prepare = challenges_listen,
	   .fate = FATE_ANSWERED,
	   .shape = {KIND_SYN, .has_options = true, .is_restored = true}},
	  {"lru_limiter", .shape = {KIND_SYN, .has_options = true, .is_restored = true}}}},
	{"challenges, a SYN remembered / LRU",
	 {{.policy = CHALLENGED, .fate = FATE_LIMITED, .shape.kind = KIND_SYN},
	  {"lru_limiter", .shape.kind = KIND_SYN}}},
	{"adaptive, under the cap / plain cap",
	 {{.policy = CAP_OF("1000M/s", "true"), .fate = FATE_PASSED},
	  {.policy = CAP_OF("1000M/s", "false")}}},
	{"adaptive, 16 signatures, spoofed / plain cap",
	 {{.policy = CAP_OF("10000/s", "true"), .prepare = adaptive_fill, .fate = FATE_LIMITED},
	  {.policy = CAP_OF("10000/s", "false")}}},
	{"adaptive, 16 signatures, one source / plain cap",
	 {{.policy = CAP_OF("10000/s", "true"), .prepare = adaptive_fill, .sources = 1},
	  {.policy = CAP_OF("10000/s", "false"), .sources = 1}}},
	{"adaptive, 16 signatures, spoofed / LRU",
	 {{.policy = CAP_OF("10000/s", "true"), .prepare = adaptive_fill, .fate = FATE_LIMITED},
	  {"lru_limiter"}}},
	{"legitimate in / LRU",
	 {{.policy = REPLIES, .fate = FATE_PASSED, LEGITIMATE},
	  {"lru_policy", .lru_rules = GENEROUS, LEGITIMATE}}},
	{"legitimate in, quiet / LRU",
	 {{.policy = REPLIES, .fate = FATE_PASSED, .quiet = true, LEGITIMATE},
	  {"lru_policy", .lru_rules = GENEROUS, .quiet = true, LEGITIMATE}}},
	{"watched, one source / unwatched",
	 {{.policy = PLAIN, .sources = 1, .watched = true}, {.policy = PLAIN, .sources = 1}}},
	{"watched, spoofed / unwatched",
	 {{.policy = PLAIN, .sources = SPOOFED, .watched = true},
	  {.policy = PLAIN, .sources = SPOOFED}}},
	{"bans, 1M, spoofed / LPM trie",
	 {{.policy = "rules: []", .prepare = listed_ban_all},
	  {"lpm_list", .prepare = listed_fill_trie}}},
	{"list of 1M, spoofed / LPM trie",
	 {{.make_policy = listed_policy}, {"lpm_list", .prepare = listed_fill_trie}}},
};

/* Each is measured against the token bucket, with the same allowance, under each load. */
static const struct contender {
	const char *name;
	const char *keys;
	const char *action;
	enum packet_kind kind;
} contenders[] = {
	{"warm-up", "rate: 100/100ms, warm-up: 1s", "drop"},
	{"fixed-window", "rate: 100/100ms, algorithm: fixed-window", "drop"},
	{"sliding-window", "rate: 100/100ms, algorithm: sliding-window", "drop"},
	{"sliding-log", "rate: 100/100ms, algorithm: sliding-log", "drop"},
	/* With any other action, XDP would leave the work to tc. */
	{"leaky-bucket, dry", "rate: 100/100ms, algorithm: leaky-bucket", "count"},
	{"connections", "limit: 100, algorithm: connections", "drop", KIND_SYN},
};

/* Each is measured with every exemption, against the default one. */
static const struct passage {
	const char *name;
	bool outbound;
	bool host_is_client;
	bool quiet;
} passages[] = {
	{"in to a server"},
	{"in to a server, quiet", .quiet = true},
	{"in to a client", .host_is_client = true},
	{"out of a server", .outbound = true},
	{"out of a server, quiet", .outbound = true, .quiet = true},
	{"out of a client", .outbound = true, .host_is_client = true},
};

static void print_heading_once(void)
{
	static bool printed;

	if (!printed)
		printf("%-64s %5s %9s %9s %7s %7s %11s %8s\n", "first / second", "cores",
		       "first ns", "second ns", "speed", "cost", "bytes a key", "table MB");
	printed = true;
}

static void measure(const struct options *options, const struct row *row)
{
	for (int cores = 1; cores <= 2 && strstr(row->name, options->only); cores++) {
		struct figures of[2];

		print_heading_once();
		harness_compare(options->rivals_path, row->subjects, cores, of);
		printf("%-64s %5d %9.1f %9.1f %6.2fx %6.2fx", row->name, cores, of[0].cost_ns,
		       of[1].cost_ns, of[1].cost_ns / of[0].cost_ns, of[0].cost_ns / of[1].cost_ns);
		if (of[0].key_bytes)
			printf(" %11.0f %8.1f", of[0].key_bytes, of[0].table_bytes / 1e6);
		putchar('\n');
		fflush(stdout);
		report_figures(options, row->name, cores, of);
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
		struct subject first = {.policy = policy,
					.sources = loads[i].sources,
					.shape.kind = contender->kind};
		struct row row = {name, {first, first}};

		row.subjects[1].policy = bucket;
		measure(options, &row);
	}
}

/* Measures `variant` against the plain rule and IPv4, under each load. */
static void measure_variant(const struct options *options, const char *what, const char *against,
			    struct subject variant)
{
	for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
		AUTO_FREE char *name = memory_format("%s, %s / %s", what, loads[i].name, against);
		struct row row = {name, {variant, {.policy = PLAIN}}};

		row.subjects[0].sources = row.subjects[1].sources = loads[i].sources;
		row.subjects[0].fate = row.subjects[1].fate = FATE_MATCHED;
		measure(options, &row);
	}
}

static void measure_passage(const struct options *options, const struct passage *passage)
{
	AUTO_FREE char *name = memory_format("legitimate %s: established / replies", passage->name);
	struct subject first = {.policy = ESTABLISHED,
				.fate = passage->outbound ? FATE_ANY : FATE_EXEMPT,
				.quiet = passage->quiet,
				.shape.outbound = passage->outbound,
				.shape.host_is_client = passage->host_is_client,
				LEGITIMATE};
	struct row row = {name, {first, first}};

	row.subjects[1].policy = REPLIES;
	if (!passage->outbound && !passage->host_is_client)
		row.subjects[1].fate = FATE_PASSED;
	measure(options, &row);
}

static void measure_growth(const struct options *options, uint32_t times)
{
	AUTO_FREE char *policy =
		memory_format("rules: {name: client, rate: 1000/s, burst: 100, max-sources: %u}",
			      times * DEFAULT_MAX_SOURCES);

	for (int spoofed = 0; spoofed <= 1; spoofed++) {
		AUTO_FREE char *name = memory_format("%u times max-sources, %s / default", times,
						     spoofed ? "spoofed" : "as many sources");
		uint32_t sources = spoofed ? SPOOFED : DEFAULT_MAX_SOURCES;
		struct row row = {name,
				  {{.policy = policy, .sources = times * sources},
				   {.policy = PLAIN, .sources = sources}}};

		measure(options, &row);
	}
}

int main(int argc, char **argv)
{
	struct options options = {argv[1], argc > 2 ? argv[2] : ""};

	if (argc < 2)
		harness_die("usage: packets RIVALS.bpf.o [PART-OF-A-ROW'S-NAME [FIGURES.tsv]]");
	if (argc > 3 && !(options.figures = fopen(argv[3], "a")))
		harness_die("cannot open the file of figures");
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		measure(&options, &rows[i]);
	measure_policies(&options);
	measure_two_cores(&options);
	for (size_t i = 0; i < ARRAY_SIZE(contenders); i++)
		measure_contender(&options, &contenders[i]);
	measure_variant(&options, "every match", "plain",
			(struct subject){.make_policy = matches_policy});
	measure_variant(&options, "IPv6", "IPv4",
			(struct subject){.policy = PLAIN, .shape.ipv6 = true});
	measure_variant(&options, "256 port rules", "one rule",
			(struct subject){.make_policy = ports_policy});
	for (size_t i = 0; i < ARRAY_SIZE(passages); i++)
		measure_passage(&options, &passages[i]);
	measure_growth(&options, 10);
	measure_growth(&options, 100);
	return 0;
}
