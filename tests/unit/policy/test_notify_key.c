#include <string.h>

#include "policy/edit.h"
#include "policy/values/webhook_url.h"
#include "unit/support/check.h"

#define SECRET "hunter2"

static void a_url_splits_into_what_is_shown_and_what_is_sent(void **state)
{
	static const struct {
		const char *text, *origin, *host, *login, *target;
		uint16_t port;
	} cases[] = {
		{"http://a", "http://a", "a", "", "/", 80},
		{"HTTPS://a.b/c/d?e=f", "https://a.b", "a.b", "", "/c/d?e=f", 443},
		{"https://me:p%40@a:8443?k", "https://a:8443", "a", "me:p%40", "/?k", 8443},
		{"http://token@[::1]:81/", "http://[::1]:81", "::1", "token:", "/", 81},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct webhook_url url;
		struct error err;

		assert_accepted(cases[i].text, webhook_url_parse(cases[i].text, &url, &err), &err);
		assert_string_equal(url.origin, cases[i].origin);
		assert_string_equal(url.address.host, cases[i].host);
		assert_string_equal(url.login, cases[i].login);
		assert_string_equal(url.target, cases[i].target);
		assert_int_equal(url.address.port, cases[i].port);
	}
}

static void mistakes_are_explained_without_the_secret(void **state)
{
	AUTO_FREE char *too_long = memory_format("notify: http://a/" SECRET "%2048d", 1);
	const struct refusal cases[] = {
		{"notify: a/" SECRET, "p.yaml:1: notify: the URL must start with https://"},
		{"notify: ftp://a/" SECRET, "must start with"},
		{"notify: https:///" SECRET, "expected HOST"},
		{"notify: https://a:0/" SECRET, "a port from 1"},
		{"notify: https://me:" SECRET, "malformed"},
		{"notify: https://a/" SECRET " b", "malformed"},
		{"notify: https://a/" SECRET "#b", "malformed"},
		{"notify: \"https://a/" SECRET "\\r\\nX:y\"", "malformed"},
		{too_long, "longer than the limit"},
		{"notify: https://a/<hidden>", "without its secret part"},
		{"notify:", "takes one URL"},
		{"notify: [https://a/" SECRET "]", "takes one URL"},
		{"notify: {url: https://a/" SECRET "}", "takes one URL"},
		{"notify: {url-file: https://a/" SECRET "}", "the path of a file"},
		{"notify: *" SECRET, "p.yaml:1"},
		{"{notify=https://a/" SECRET "}", "needs a colon"},
		{"allow: https://a/" SECRET, "allow"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *text = cases[i].input;
		AUTO_POLICY policy = {0};
		struct error err;

		assert_refused(&cases[i], policy_parse(text, strlen(text), "p.yaml", &policy, &err),
			       &err);
		assert_null(strstr(err.text, SECRET));
	}
}

static void a_policy_keeps_the_secret_and_does_not_show_it(void **state)
{
	static const char *const urls[] = {"https://a/" SECRET, "https://a?" SECRET,
					   "https://" SECRET "@a", "https://me:" SECRET "@a/"};

	for (size_t i = 0; i < ARRAY_SIZE(urls); i++) {
		AUTO_FREE char *text = memory_format("notify: %s", urls[i]);
		AUTO_POLICY policy = policy_of(text);
		AUTO_POLICY copy = policy_copy(&policy);
		AUTO_FREE char *yaml = policy_to_yaml(&copy);

		assert_string_equal(copy.notify, urls[i]);
		assert_non_null(strstr(yaml, "notify: \"https://a/<hidden>\"\n"));
		assert_null(strstr(yaml, SECRET));
	}
}

static void a_value_with_no_secret_reads_back(void **state)
{
	AUTO_POLICY file = policy_of("notify: {url-file: /etc/weir/hook}");
	AUTO_POLICY bare = policy_of("notify: http://a:81");

	assert_string_equal(file.notify, "/etc/weir/hook");
	assert_reads_back(&file);
	assert_reads_back(&bare);
}

static void a_difference_names_only_hosts_and_files(void **state)
{
	static const char *const cases[][2] = {
		{"rules: []", "notify https://a/<hidden> -> none"},
		{"notify: https://b/c", "notify https://a/<hidden> -> https://b/<hidden>"},
		{"notify: https://a/c", "notify: another URL on the same host"},
		{"notify: {url-file: /f}", "notify https://a/<hidden> -> {\"url-file\": \"/f\"}"},
	};
	AUTO_POLICY before = policy_of("notify: https://a/" SECRET);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY after = policy_of(cases[i][0]);
		CLEANUP(strings_free) string_list lines = policy_diff(&before, &after);

		assert_int_equal(lines.count, 1);
		assert_string_equal(lines.items[0], cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_url_splits_into_what_is_shown_and_what_is_sent),
		cmocka_unit_test(mistakes_are_explained_without_the_secret),
		cmocka_unit_test(a_policy_keeps_the_secret_and_does_not_show_it),
		cmocka_unit_test(a_value_with_no_secret_reads_back),
		cmocka_unit_test(a_difference_names_only_hosts_and_files),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
