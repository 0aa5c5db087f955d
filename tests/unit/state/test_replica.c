/* Replicated changes as they come from Redis, which is not trusted. */
#include "unit/support/check.h"

#include <string.h>

#include "state/replica/replicated.h"

#define NOW_MS 1000

#define TIMES		     "'version':5,'made':5,'ends':9,'by':'a'"
#define CHANGE(members)	     "'change':{'fleet':true," members "}"
#define REPLICATED(members)  "{" TIMES "," CHANGE(members) "}"
#define BAN(prefix)	     "'command':'ban','prefixes':['" prefix "']"
#define SET(argument)	     "'command':'set','rule':'r','arguments':['" argument "']"
#define WAITING(now, before) "{" TIMES "," CHANGE(now) ",'deadline':2000,'before':" before "}"

static int read_quoted(const char *log_key, const char *quoted,
		       struct replicated_change *replicated, struct error *err)
{
	AUTO_FREE char *text = memory_format("%s", quoted);

	for (char *at = text; (at = strchr(at, '\''));)
		*at = '"';
	return replicated_read(&(struct log_record){(char *)log_key, text, 0}, NOW_MS, replicated,
			       err);
}

static void bad_replicated_changes_name_their_cause(void **state)
{
	static const struct {
		const char *log_key;
		struct refusal refusal;
	} cases[] = {
		{"rule r", {"", "not JSON"}},
		{"rule r", {"[]", "object"}},
		{"rule r", {"{" TIMES "}", "change"}},
		{"rule r", {"{" TIMES "," CHANGE(SET("rate=1/s")) ",'more':1}", "more"}},
		{"rule r", {REPLICATED("'command':'detach'"), "no known command"}},
		{"rule r", {REPLICATED("'command':'confirm'"), "one subject"}},
		{"rule r", {REPLICATED("'command':'undo'"), "one subject"}},
		{"rule r",
		 {REPLICATED("'command':'apply','path':'/p','text':''"), "apply takes no"}},
		{"rule r", {REPLICATED(SET("rate=1/s") ",'folder':'/p'"), "folder"}},
		{"rule r", {REPLICATED(SET("from-files=/p")), "cannot be set"}},
		{"rule r", {REPLICATED(SET(" except-files =/p")), "cannot be set"}},
		{"rule r", {REPLICATED(SET("<<={from-files: /p}")), "no key"}},
		{"rule \n", {REPLICATED("'command':'unset','rule':'\\n'"), "cannot name"}},
		{"rule s", {REPLICATED(SET("rate=1/s")), "about rule r"}},
		{"ban ::/0", {REPLICATED(BAN("::/0")), "--force"}},
		{"ban 0.0.0.0/0", {REPLICATED(BAN("::ffff:0:0/96")), "--force"}},
		{"ban ::/0",
		 {WAITING(BAN("::/0") ",'force':true", REPLICATED(BAN("::/0"))), "--force"}},
		{"ban ::1", {REPLICATED(BAN("::1','::/0")), "one subject"}},
		{"ban ::1", {REPLICATED(BAN("::1") ",'for':'0s'"), "above 0"}},
		{"ban ::1", {WAITING(BAN("::1"), REPLICATED(BAN("::2"))), "about ban ::2"}},
		{"ban ::1",
		 {WAITING(BAN("::1"), WAITING(BAN("::1"), REPLICATED(BAN("::1")))), "go back to"}},
		{"ban ::1",
		 {"{'version':-1,'made':5,'ends':9,'by':'a'," CHANGE(BAN("::1")) "}", "times"}},
		{"ban ::1",
		 {"{'version':5,'made':5,'ends':9,'by':'\\u001b'," CHANGE(BAN("::1")) "}",
		  "author"}},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(replicated_free) struct replicated_change replicated = {0};
		struct error err;

		assert_refused(
			&cases[i].refusal,
			read_quoted(cases[i].log_key, cases[i].refusal.input, &replicated, &err),
			&err);
	}
}

static void the_replicated_before_stands_from_the_deadline(void **state)
{
	const char *text = WAITING(SET("rate=2/s"), REPLICATED(SET("rate=1/s")));
	CLEANUP(replicated_free) struct replicated_change replicated = {0}, early = {0}, late = {0};
	struct error err;

	assert_accepted(text, read_quoted("rule r", text, &replicated, &err), &err);
	early = replicated_in_force(&replicated, 1999);
	late = replicated_in_force(&replicated, 2000);
	assert_string_equal(early.change.arguments.items[0], "rate=2/s");
	assert_string_equal(late.change.arguments.items[0], "rate=1/s");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_replicated_changes_name_their_cause),
		cmocka_unit_test(the_replicated_before_stands_from_the_deadline),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
