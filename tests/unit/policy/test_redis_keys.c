#include <string.h>

#include "policy/edit.h"
#include "policy/redis.h"
#include "policy/values/redis_url.h"
#include "unit/support/check.h"

#define SECRET "hunter2"
#define PLAIN  "redis: redis://a\n"
#define FLEET  "rules: {name: r, rate: 1/s, scope: fleet}\n"

static const char *const valid[] = {
	PLAIN,
	"redis: [redis://a, 'redis://[::1]:7000']",
	"redis: {url: 'redis://me@a/3', password-env: P, prefix: 'a:b', weight: 1000}",
	"redis: {url: 'unix:///run/r.sock?db=2', host-name: '007', expected-hosts: 9}",
	"redis: {url: rediss://a, ca-file: '/a,b', cert-file: c, key-file: k, password-file: p}",
	"redis: {url: rediss://a, verify: false, user: me, database: 0}",
	"redis: {sentinels: [a, 'b:1'], master: m, sentinel-user: s, sentinel-password-env: P}",
	"redis: {sentinels: rediss://a, master: m, sentinel-password-file: p}",
};

static void urls_name_a_server_a_user_and_a_database(void **state)
{
	static const struct {
		const char *text, *server, *user;
		uint32_t database;
	} cases[] = {
		{"redis://a", "redis://a:6379", "", 0},
		{"REDISS://a.b:1/", "rediss://a.b:1", "", 0},
		{"redis://me@192.0.2.1:65535/15", "redis://192.0.2.1:65535", "me", 15},
		{"redis://[2001:db8::1]", "redis://[2001:db8::1]:6379", "", 0},
		{"redis://[::1]:7?db=2", "redis://[::1]:7", "", 2},
		{"unix:///run/a@b:c", "unix:///run/a@b:c", "", 0},
		{"unix://me@/r?db=4", "unix:///r", "me", 4},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct redis_address_text server;
		struct redis_url url;
		struct error err;

		assert_accepted(cases[i].text, redis_url_parse(cases[i].text, &url, &err), &err);
		server = redis_address_format(&url.address);
		assert_string_equal(server.text, cases[i].server);
		assert_string_equal(url.user, cases[i].user);
		assert_int_equal(url.database, cases[i].database);
	}
}

static void defaults_are_filled_in(void **state)
{
	AUTO_POLICY policy = policy_of("redis: rediss://me@a/3\n" FLEET);

	assert_string_equal(policy.redis->prefix, "weir");
	assert_string_equal(policy.redis->login.user, "me");
	assert_int_equal(policy.redis->database, 3);
	assert_int_equal(policy.redis->weight, 1);
	assert_int_equal(policy.redis->expected_hosts, 1);
	assert_true(policy.redis->verify);
	assert_null(policy.redis->host_name);
	assert_int_equal(policy.rules.items[0].scope, SCOPE_FLEET);
	assert_int_equal(policy.rules.items[0].on_outage, OUTAGE_SHARE);
}

static void settings_survive_copying_and_writing_and_differ_from_others(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(valid); i++) {
		AUTO_POLICY policy = policy_of(valid[i]);
		AUTO_POLICY copy = policy_copy(&policy);
		AUTO_FREE char *yaml = policy_to_yaml(&copy);
		AUTO_POLICY again = policy_of(yaml);

		for (size_t j = 0; j < ARRAY_SIZE(valid); j++) {
			AUTO_POLICY other = policy_of(valid[j]);
			CLEANUP(strings_free) string_list lines = policy_diff(&again, &other);

			assert_int_equal(redis_settings_equal(again.redis, other.redis), i == j);
			assert_int_equal(!lines.count, i == j);
		}
	}
}

static void diff_names_the_key(void **state)
{
	static const char *const cases[][3] = {
		{PLAIN, "redis: {url: redis://a, weight: 2}", "redis: weight 1 -> 2"},
		{PLAIN, "redis: redis://b", "redis: url redis://a -> redis://b"},
		{PLAIN, "rules: []", "redis: removed: {\"url\": \"redis://a\"}"},
		{PLAIN "rules: {name: r, rate: 1/s}", PLAIN FLEET, "rule r: scope host -> fleet"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY before = policy_of(cases[i][0]);
		AUTO_POLICY after = policy_of(cases[i][1]);
		CLEANUP(strings_free) string_list lines = policy_diff(&before, &after);

		assert_int_equal(lines.count, 1);
		assert_string_equal(lines.items[0], cases[i][2]);
	}
}

static void bad_settings_name_their_cause_and_no_secret(void **state)
{
	static const struct refusal cases[] = {
		{FLEET, "scope: fleet needs the top-level key redis"},
		{PLAIN "rules: {name: r, rate: 0, on-outage: open}", "without scope: fleet"},
		{PLAIN "rules: {name: r, rate: 9/999ms, per: total, scope: fleet, "
		       "algorithm: fixed-window}",
		 "a window of at least 1s"},
		{PLAIN "rules: {name: r, rate: 9/999ms, scope: fleet, algorithm: sliding-window}",
		 "a period of at least 1s"},
		{PLAIN "rules: {name: r, rate: 9/s, scope: fleet, algorithm: sliding-log, "
		       "overrides: {10.0.0.0/8: 9/500ms}}",
		 "a period of at least 1s"},
		{"redis:", "needs a url"},
		{"redis: a:6379", "expected redis://HOST"},
		{"redis: redis://a:0", "a port from 1"},
		{"redis: redis://a:65536", "a port from 1"},
		{"redis: redis://2001:db8::1", "IPv6 address in [ ]"},
		{"redis: redis://a/x", "must be a number"},
		{"redis: redis://a?ssl=1", "only db="},
		{"redis: unix://r.sock", "absolute path"},
		{"redis: [redis://a, rediss://b]", "same scheme"},
		{"redis: {url: redis://a/1, database: 2}", "two different databases"},
		{"redis: {url: redis://me@a, user: you}", "two different users"},
		{"redis: {url: redis://a, prefix: 'a{b}'}", "letters, digits"},
		{"redis: {url: redis://a, weight: 1001}", "weight"},
		{"redis: {url: redis://a, wieght: 1}", "did you mean \"weight\""},
		{"redis: {url: redis://a, ca-file: c}", "no effect without TLS"},
		{"redis: {url: rediss://a, ca-file: c, verify: no}", "with verify: false"},
		{"redis: {url: rediss://a, key-file: k}", "needs cert-file"},
		{"redis: {url: redis://a, master: m}", "without sentinels"},
		{"redis: {url: redis://a, sentinels: b, master: m}", "remove url"},
		{"redis: {sentinels: b}", "need master"},
		{"redis: {url: redis://a, password-file: f, password-env: E}", "remove one"},
		{"redis: redis://:" SECRET "@a", "password-file or password-env"},
		{"redis: redis://me:" SECRET "@/#?@a", "password-file or password-env"},
		{"redis: redis://me:" SECRET ",x@a", "password-file or password-env"},
		{"redis: {url: redis://me:1," SECRET "@a}", "password-file or password-env"},
		{"redis: redis://" SECRET "%40@a", "needs the key user"},
		{"redis: http://me:" SECRET "@a", "password-file or password-env"},
		{"redis: unix:///r?password=" SECRET, "password-file or password-env"},
		{"redis: {sentinels: 'me:" SECRET "@a'}", "password-file or password-env"},
		{"redis: {url: redis://a, user: 'me:" SECRET "'}", "password-file or password-env"},
		{"redis: {url: redis://a, password: " SECRET "}", "password-file or password-env"},
		{"redis: {url: redis://a, password:" SECRET "}", "password-file or password-env"},
		{"redis: {url: redis://a, password-env: " SECRET "!}", "environment variable"},
		{"redis:\n  password: !" SECRET, "YAML tag"},
		{"redis:\n  password: *" SECRET, "names no anchor"},
		{"redis: {'redis://:" SECRET "@a'}", "needs a colon"},
		{"mode: redis://:" SECRET "@a", "unknown value"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *text = cases[i].input;
		struct policy policy;
		struct error err;

		assert_refused(&cases[i], policy_parse(text, strlen(text), "p", &policy, &err),
			       &err);
		assert_null(strstr(err.text, SECRET));
	}
}

static void arguments_take_a_url_and_repeat_no_secret(void **state)
{
	char *good[] = {"rate=1/s", "scope=fleet", "redis=redis://[::1]:7"};
	char *bad[] = {"redis://:" SECRET "@a", "redis=redis://:" SECRET "@a", "password=" SECRET,
		       "redis={password: " SECRET, "redis={url: 'redis://:" SECRET "@a"};
	struct policy policy;
	struct error err;

	assert_accepted(good[2], policy_from_arguments("eth0", good, 3, &policy, &err), &err);
	assert_string_equal(policy.redis->urls.items[0], "redis://[::1]:7");
	policy_free(&policy);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_not_equal(policy_from_arguments("eth0", &bad[i], 1, &policy, &err), 0);
		assert_null(strstr(err.text, SECRET));
	}
}

static void edits_make_fleet_rules_only_with_a_redis(void **state)
{
	char *words[] = {"rate=1/s", "scope=fleet"};
	string_list arguments = {words, 2, 2};
	struct edit old = {"r", &arguments, "/", NULL}, added = {"s", &arguments, "/", NULL};
	AUTO_POLICY alone = policy_of_rule("rate: 1/s");
	AUTO_POLICY joined = policy_of(PLAIN "rules: {name: r, rate: 1/s}");
	struct refusal refusal = {"scope=fleet", "needs the top-level key redis"};
	struct error err;

	assert_refused(&refusal, policy_set(&alone, &old, &err), &err);
	assert_refused(&refusal, policy_add(&alone, &added, &err), &err);
	assert_int_equal(alone.rules.count, 1);
	assert_int_equal(alone.rules.items[0].scope, SCOPE_HOST);
	assert_accepted("set", policy_set(&joined, &old, &err), &err);
	assert_accepted("add", policy_add(&joined, &added, &err), &err);
	assert_reads_back(&joined);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(urls_name_a_server_a_user_and_a_database),
		cmocka_unit_test(defaults_are_filled_in),
		cmocka_unit_test(settings_survive_copying_and_writing_and_differ_from_others),
		cmocka_unit_test(diff_names_the_key),
		cmocka_unit_test(bad_settings_name_their_cause_and_no_secret),
		cmocka_unit_test(arguments_take_a_url_and_repeat_no_secret),
		cmocka_unit_test(edits_make_fleet_rules_only_with_a_redis),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
