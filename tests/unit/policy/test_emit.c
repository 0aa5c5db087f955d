#include <stdlib.h>
#include <string.h>

#include "unit/support/check.h"

#define CHOICES 5

/* A key, and values that it may have. A random policy leaves most keys out. */
struct choices {
	const char *key;
	const char *values[CHOICES];
};

static const struct choices top_choices[] = {
	{"interfaces",
	 {"eth0", "[]", "['no', '1', 'a#b', '-']", "'w\u00e9\"\\'", "['a*', '[bc]?']"}},
	{"mode", {"auto", "native", "generic", "tc", "TC"}},
	{"allow", {"[]", "'::'", "'1:2:3:4:5:6:7:8'", "192.0.2.9/24", "'2001:db8::'"}},
	{"deny",
	 {"'::/0'", "0.0.0.0/0", "'::ffff:192.0.2.1'", "'::1,::2,::3,::4,::5,::6,1::'", "~"}},
	{"deny-files", {"a", "[]", "'/a, b'", "[' a ', '#: \"\\', ../\u00e9]", "'\U0001f600'"}},
	{"metrics", {"off", "9473", "localhost:1", "'[::]:65535'", "0.0.0.0:80"}},
	{"known-for", {"1s", "24h", "90d", "1.5s", "1w"}},
	{"max-flows", {"1", "65536", "10M", "1k", "77"}},
};

static const struct choices rule_choices[] = {
	{"direction", {"in", "in", "in", "out", "OUT"}},
	{"proto", {"tcp", "[udp, 6]", "icmp", "[58, 1, 0]", "[1, icmp, 255]"}},
	{"port", {"0", "22", "0-65535", "[1, 2, 3, 4, 5, 6, 7-9]", "'80, 80'"}},
	{"source-port", {"53", "1-2", "65535", "[9, 8]", "5-5"}},
	{"syn", {"true", "false", "yes", "off", "no"}},
	{"from", {"192.0.2.1", "'::1'", "[192.0.2.0/24, 2001:db8::/32]", "'1::'", "0.0.0.0/0"}},
	{"to", {"192.0.2.1", "'::1'", "[192.0.2.0/24, 2001:db8::/32]", "'1::'", "'::/0'"}},
	{"burst", {"1", "1000", "64KB", "1MiB", "1501B"}},
	{"per", {"total", "source", "destination", "[destination, source]", "[total]"}},
	{"ipv4-prefix", {"0", "8", "24", "31", "32"}},
	{"ipv6-prefix", {"0", "48", "64", "127", "128"}},
	{"algorithm",
	 {"token-bucket, warm-up: 1.5s", "Fixed-Window", "sliding-window, slots: 7", "sliding-log",
	  "leaky-bucket, max-delay: 2500us"}},
	{"action", {"Drop", "count", "reject", "mark, mark: 16", "mark, mark: 0xe1/0xff"}},
	{"exempt", {"[]", "replies", "[replies]", "[]", "[known, established]"}},
	{"overrides",
	 {"{}", "{'::': unlimited, '1:2:3:4:5:6:7:8': unlimited}", "{192.0.2.1: 0}",
	  "{'1::/16': {group: 'no'}, 0.0.0.0/0: {rate: 1KB/s, group: 'no'}}",
	  "{192.0.2.0/24: {burst: 7}, 192.0.2.1: {}}"}},
	{"ban-after",
	 {"1/s", "1k/10s", "3/week", "5/s, ban-for: 90s, ban-scope: all", "5/s, ban-renew: true"}},
	{"max-sources", {"1", "1024", "65536", "10M", "3k"}},
};

static void put_some(FILE *out, uint64_t *seed, const struct choices *choices, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!random_below(seed, 4))
			fprintf(out, "%s: %s, ", choices[i].key,
				random_item(seed, choices[i].values));
}

/* Its keys may contradict each other. */
static char *random_policy(uint64_t *seed)
{
	static const char *const names[] = {"a",    "null", "-", "1",	 "1e3",
					    "0x1f", "On",   ".", "a_b.c"};
	static const char *const rates[] = {"0",       "0B",	  "1000/s",    "0.5/s",
					    "7/250ms", "100bit",  "40.96gbit", "5GiB/day",
					    "1/week",  "1.5KB/3s"};
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fputs("{", out);
	put_some(out, seed, top_choices, ARRAY_SIZE(top_choices));
	fputs("rules: [", out);
	for (uint64_t left = random_below(seed, 4); left; left--) {
		fputs("{", out);
		put_some(out, seed, rule_choices, ARRAY_SIZE(rule_choices));
		fprintf(out, "name: '%s', ", random_item(seed, names));
		fprintf(out, "rate: %s}, ", random_item(seed, rates));
	}
	fputs("]}", out);
	assert_int_equal(fclose(out), 0);
	return text;
}

static void any_policy_reads_back_from_yaml_and_json(void **state)
{
	uint64_t seed = 1;
	size_t rules = 0;

	for (int i = 0; i < 5000; i++) {
		AUTO_FREE char *text = random_policy(&seed);
		AUTO_POLICY copy = {0};
		struct policy policy;
		struct error err;

		if (policy_parse(text, strlen(text), "p", &policy, &err))
			continue;
		rules += policy.rules.count;
		copy = policy_copy(&policy);
		assert_same_policy(&copy, &policy);
		policy_free(&policy);
		assert_reads_back(&copy);
	}
	assert_true(rules > 1000);
}

static void damaged_policy_is_refused_or_reads_back(void **state)
{
	static const char damage[] = "{}[],:'\"&*!|>-#\n\t 09./\\\x01\xc3\xff";
	uint64_t seed = 2;

	for (int i = 0; i < 5000; i++) {
		AUTO_FREE char *text = random_policy(&seed);
		AUTO_POLICY policy = {0};
		size_t size = strlen(text), place = random_below(&seed, size);
		struct error err;
		int result;

		text[place] = random_item(&seed, damage);
		result = policy_parse(text, size, "p.yaml", &policy, &err);
		if (result)
			assert_refused(&(struct refusal){text, "p.yaml:"}, result, &err);
		else
			assert_reads_back(&policy);
	}
}

static void yaml_shows_defaults_as_comments(void **state)
{
	AUTO_POLICY policy = policy_of_rule("per: total, rate: 16 Mbit");
	AUTO_FREE char *yaml = policy_to_yaml(&policy);

	assert_string_equal(yaml, "# by default mode: auto, max-flows: 100000, known-for: 1day, "
				  "challenge-rate: 500000/s\n"
				  "rules:\n"
				  "  - name: r\n"
				  "    rate: 16mbit\n"
				  "    per: total\n"
				  "    # by default direction: in, burst: 2MB, "
				  "algorithm: token-bucket, action: drop,\n"
				  "    #   exempt: [], scope: host\n");
}

static void rule_as_json_has_its_effective_values(void **state)
{
	AUTO_POLICY policy = policy_of_rule("rate: 5k/s, per: total");
	json_auto_t *object = rule_to_json(&policy.rules.items[0]);
	AUTO_FREE char *json = json_dumps(object, JSON_COMPACT);

	assert_string_equal(json,
			    "{\"name\":\"r\",\"direction\":\"in\",\"rate\":\"5000/s\","
			    "\"burst\":5000,\"per\":\"total\",\"algorithm\":\"token-bucket\","
			    "\"action\":\"drop\",\"exempt\":[\"replies\"],\"scope\":\"host\"}");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_policy_reads_back_from_yaml_and_json),
		cmocka_unit_test(damaged_policy_is_refused_or_reads_back),
		cmocka_unit_test(yaml_shows_defaults_as_comments),
		cmocka_unit_test(rule_as_json_has_its_effective_values),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
