#include "policies.h"

#include <arpa/inet.h>
#include <glob.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "bpf/support/random.h"
#include "datapath/compile/features.h"
#include "policy/match.h"

#define RECIPES		"examples/*/weir.yaml"
#define RANDOM_POLICIES 16

#define PICK(random, pool) ((pool)[random_below(random, ARRAY_SIZE(pool))])

#define ADDRESS 0xffffffffu
#define NETWORK 0xffffff00u

enum kind {
	KIND_PLAIN,
	KIND_SINGLE,
	KIND_SEVERAL,
	KIND_COUNT,
};

static const char *const kind_names[] = {"1000/s, burst 100", "any other single rule",
					 "several rules, and recipes"};

/* `lru` is the same policy for the rival, with masks in host order; all zeroes if there is none. */
static const struct written {
	enum kind kind;
	const char *name;
	const char *rules;
	struct lru_rule lru[MAX_LRU_RULES];
} written[] = {
	{KIND_PLAIN, "1000/s", "{name: r, rate: 1000/s, burst: 100}", {{1000000, 100, ADDRESS}}},
	{KIND_SINGLE, "10/s", "{name: r, rate: 10/s}", {{100000000, 10, ADDRESS}}},
	{KIND_SINGLE, "10/min", "{name: r, rate: 10/min}", {{6000000000, 10, ADDRESS}}},
	{KIND_SINGLE, "10mbit", "{name: r, rate: 10mbit}", {{40000, 25000, ADDRESS}}},
	{KIND_SINGLE, "fixed window", "{name: r, rate: 1000/s, algorithm: fixed-window}"},
	{KIND_SINGLE, "ban-after", "{name: r, rate: 10/s, ban-after: 1000/10s}"},
	{KIND_SEVERAL, "sliding log with bans",
	 "{name: r, rate: 5/30s, algorithm: sliding-log, ban-after: 1/30s, ban-renew: true}"},
	{KIND_SEVERAL,
	 "address and /24",
	 "{name: r, rate: 5000/s}, {name: net, rate: 50000/s, ipv4-prefix: 24}",
	 {{200000, 5000, ADDRESS}, {20000, 50000, NETWORK}}},
	{KIND_SEVERAL,
	 "source and cap",
	 "{name: r, rate: 5000/s}, "
	 "{name: cap, per: total, rate: 100000/s, exempt: [replies, established, known]}",
	 {{10000, 100000, 0}, {200000, 5000, ADDRESS}}},
};

/* The least and the greatest speed under each load, and what had the least. */
struct spread {
	double least, most;
	char *worst;
};

struct survey {
	const struct options *options;
	struct spread spreads[KIND_COUNT][2][LOAD_COUNT]; /* by kind, whether at tc, and load */
	bool has_heading;
};

static void spread_add(struct spread *spread, const char *name, double speed)
{
	if (!spread->worst || speed < spread->least) {
		free(spread->worst);
		spread->worst = memory_format("%s", name);
		spread->least = speed;
	}
	spread->most = speed > spread->most ? speed : spread->most;
}

static void measure_line(struct survey *survey, enum kind kind, const char *name,
			 struct subject weir)
{
	AUTO_FREE char *line = memory_format("policy at %s: %s", weir.at_tc ? "tc" : "XDP", name);
	struct subject subjects[2] = {
		weir, {weir.at_tc ? "tc_lru_limiter" : "lru_limiter", .at_tc = weir.at_tc}};

	if (!strstr(line, survey->options->only))
		return;
	if (!survey->has_heading)
		printf("\n%-52s %16s %16s %16s\n", "ns a packet, and speed over the baseline",
		       loads[0].name, loads[1].name, loads[2].name);
	survey->has_heading = true;
	printf("%-52s", line);
	for (size_t i = 0; i < LOAD_COUNT; i++) {
		AUTO_FREE char *row = memory_format("%s, %s / LRU", line, loads[i].name);
		struct figures of[2];

		subjects[0].sources = subjects[1].sources = loads[i].sources;
		harness_compare(survey->options->rivals_path, subjects, 1, of);
		report_figures(survey->options, row, 1, of);
		spread_add(&survey->spreads[kind][weir.at_tc][i], name,
			   of[1].cost_ns / of[0].cost_ns);
		printf(" %8.1f %6.2fx", of[0].cost_ns, of[1].cost_ns / of[0].cost_ns);
		fflush(stdout);
	}
	putchar('\n');
}

/* A rule that needs an skb, or is outbound, does its work at tc whatever the mode. */
static void measure_flood(struct survey *survey, enum kind kind, const char *name,
			  struct subject weir, bool only_at_tc)
{
	if (!only_at_tc && !weir.shape.outbound)
		measure_line(survey, kind, name, weir);
	weir.at_tc = true;
	measure_line(survey, kind, name, weir);
}

/* Under the flood of each of its rules in turn. */
static void measure_recipe(struct survey *survey, const char *path)
{
	CLEANUP(policy_free) struct policy policy = {0};
	AUTO_FREE char *folder = memory_format("%s", path);
	AUTO_FREE char *text = NULL;
	struct shape last = {.ipv6 = true};
	struct error err;
	bool needs_skb = false;

	if (policy_load(path, &policy, &err))
		harness_die(err.text);
	text = policy_to_yaml(&policy);
	dirname(folder);
	for (size_t i = 0; i < policy.rules.count; i++)
		needs_skb |= rule_needs_skb(&policy.rules.items[i]);
	for (size_t i = 0; i < policy.rules.count; i++) {
		const struct rule *rule = &policy.rules.items[i];
		AUTO_FREE char *name = memory_format("recipe %s, %s", basename(folder), rule->name);
		struct shape shape = shape_for(rule);

		/* No flood can reach a rule for handshakes. */
		if (rule->handshake)
			continue;
		if (!shapes_equal(&shape, &last))
			measure_flood(survey, KIND_SEVERAL, name,
				      (struct subject){
					      .policy = text, .shape = shape, .fate = FATE_MATCHED},
				      needs_skb);
		last = shape;
	}
}

static void add_random_rule(FILE *out, uint64_t *random, uint64_t number, bool matches, bool alone)
{
	static const char *const matching[] = {"direction: in",	    "proto: udp",
					       "port: 9000-9999",   "except-port: 22",
					       "to: 198.18.0.0/24", "length: 0-200"};
	static const char *const others[] = {"proto: tcp, syn: true", "port: [80, 443]",
					     "proto: icmp", "source-port: 123"};
	static const char *const limits[] = {
		"rate: 10/s",
		"rate: 30/min, burst: 5",
		"rate: 100/s",
		"rate: 200/s, burst: 50",
		"rate: 5000/s",
		"rate: 100000/s, burst: 2000",
		"rate: 1mbit, burst: 64KB",
		"rate: 100mbit",
		"rate: 600/min, algorithm: fixed-window",
	};
	static const char *const keys[] = {"per: source",	  "ipv4-prefix: 24",
					   "per: [source, port]", "ban-after: 1000/10s",
					   "per: total",	  "per: port"};
	static const char *const exemptions[] = {"[]", "[replies]", "[replies, established]",
						 "[replies, established, known]"};

	fprintf(out, "- {name: r%lu, %s, %s, %s, exempt: %s}\n", number,
		matches ? PICK(random, matching) : PICK(random, others), PICK(random, limits),
		PICK(random, keys), exemptions[random_below(random, alone ? 2 : 4)]);
}

/* One to three rules match the flood. Every other policy has up to 13 more, which do not. */
static void measure_random(struct survey *survey, uint64_t seed)
{
	uint64_t random = seed << 32, matching = 1 + seed / 2 % 3;
	uint64_t count = matching + seed % 2 * random_below(&random, 14), left = matching;
	AUTO_FREE char *name =
		memory_format("seed %lu, %lu of %lu rules match", seed, matching, count);
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fputs("rules:\n", out);
	for (uint64_t i = 0; i < count; i++) {
		bool matches = random_below(&random, count - i) < left;

		left -= matches;
		add_random_rule(out, &random, i, matches, matching == 1);
	}
	fclose(out);
	if (getenv("WEIR_DEBUG"))
		fprintf(stderr, "%s:\n%s", name, text);
	measure_flood(survey, matching == 1 ? KIND_SINGLE : KIND_SEVERAL, name,
		      (struct subject){.policy = text, .fate = FATE_MATCHED}, false);
}

static void print_spreads(const struct survey *survey)
{
	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		for (int at_tc = 0; at_tc <= 1; at_tc++)
			for (size_t i = 0; i < LOAD_COUNT; i++) {
				const struct spread *spread = &survey->spreads[kind][at_tc][i];

				if (spread->worst)
					printf("%s, at %s, %s: %.2fx to %.2fx; the worst is %s\n",
					       kind_names[kind], at_tc ? "tc" : "XDP",
					       loads[i].name, spread->least, spread->most,
					       spread->worst);
				free(spread->worst);
			}
}

void measure_policies(const struct options *options)
{
	struct survey survey = {options};
	glob_t recipes;

	for (size_t i = 0; i < ARRAY_SIZE(written); i++) {
		AUTO_FREE char *text = memory_format("rules: [%s]", written[i].rules);

		measure_flood(&survey, written[i].kind, written[i].name,
			      (struct subject){.policy = text, .fate = FATE_MATCHED}, false);
	}
	if (glob(RECIPES, 0, NULL, &recipes))
		harness_die("cannot find " RECIPES "; run it from the top of the source tree");
	for (size_t i = 0; i < recipes.gl_pathc; i++)
		measure_recipe(&survey, recipes.gl_pathv[i]);
	globfree(&recipes);
	for (uint64_t seed = 0; seed < RANDOM_POLICIES; seed++)
		measure_random(&survey, seed);
	print_spreads(&survey);
}

/* Prints the first's cost over the second's, on two cores, under each load. */
static void measure_pair(const struct options *options, const char *name,
			 struct subject subjects[2])
{
	if (!strstr(name, options->only))
		return;
	printf("%-52s", name);
	for (size_t i = 0; i < LOAD_COUNT; i++) {
		AUTO_FREE char *row = memory_format("%s, %s", name, loads[i].name);
		struct figures of[2];

		subjects[0].sources = subjects[1].sources = loads[i].sources;
		/* As many in all as the one core has. */
		if (subjects[0].own_sources && loads[i].sources > 1)
			subjects[0].sources /= MAX_BENCH_CORES;
		harness_compare(options->rivals_path, subjects, MAX_BENCH_CORES, of);
		report_figures(options, row, MAX_BENCH_CORES, of);
		printf(" %5.0f / %3.0f %4.2f", of[0].cost_ns, of[1].cost_ns,
		       of[0].cost_ns / of[1].cost_ns);
		fflush(stdout);
	}
	putchar('\n');
}

void measure_two_cores(const struct options *options)
{
	for (const struct written *each = written; each < written + ARRAY_SIZE(written); each++) {
		AUTO_FREE char *own = memory_format("two cores, own sources / one: %s", each->name);
		AUTO_FREE char *shared =
			memory_format("two cores, all shared / LRU: %s", each->name);
		AUTO_FREE char *text = memory_format("rules: [%s]", each->rules);
		struct subject lru = {"lru_policy"};

		if (!each->lru[0].cost_ns)
			continue;
		for (size_t i = 0; i < MAX_LRU_RULES; i++) {
			lru.lru_rules[i] = each->lru[i];
			lru.lru_rules[i].mask = htonl(each->lru[i].mask);
		}
		measure_pair(options, own,
			     (struct subject[]){{.policy = text, .own_sources = true},
						{.policy = text, .cores = 1}});
		measure_pair(options, shared, (struct subject[]){{.policy = text}, lru});
	}
}
