/* Decrees as they come from Redis, which is not trusted. */
#include "support/check.h"

#include <string.h>

#include "state/replica/replicated.h"

#define NOW_MS 1000

#define TIMES		     "'version':5,'made':5,'ends':9,'by':'a'"
#define CHANGE(members)	     "'change':{'fleet':true," members "}"
#define DECREE(members)	     "{" TIMES "," CHANGE(members) "}"
#define BAN(prefix)	     "'command':'ban','prefixes':['" prefix "']"
#define SET(argument)	     "'command':'set','rule':'r','arguments':['" argument "']"
#define WAITING(now, before) "{" TIMES "," CHANGE(now) ",'deadline':2000,'before':" before "}"

static int read_quoted(const char *subject, const char *quoted, struct decree *decree,
		       struct error *err)
{
	AUTO_FREE char *text = memory_format("%s", quoted);

	for (char *at = text; (at = strchr(at, '\''));)
		*at = '"';
	return decree_read(&(struct standing_item){(char *)subject, text, 0}, NOW_MS, decree, err);
}

static void bad_decrees_name_their_cause(void **state)
{
	static const struct {
		const char *subject;
		struct refusal refusal;
	} cases[] = {
		{"rule r", {"", "not JSON"}},
		{"rule r", {"[]", "object"}},
		{"rule r", {"{" TIMES "}", "change"}},
		{"rule r", {"{" TIMES "," CHANGE(SET("rate=1/s")) ",'more':1}", "more"}},
		{"rule r", {DECREE("'command':'detach'"), "no known command"}},
		{"rule r", {DECREE("'command':'confirm'"), "one subject"}},
		{"rule r", {DECREE("'command':'undo'"), "one subject"}},
		{"rule r", {DECREE("'command':'apply','path':'/p','text':''"), "apply takes no"}},
		{"rule r", {DECREE(SET("rate=1/s") ",'folder':'/p'"), "folder"}},
		{"rule r", {DECREE(SET("from-files=/p")), "cannot be set"}},
		{"rule r", {DECREE(SET(" except-files =/p")), "cannot be set"}},
		{"rule r", {DECREE(SET("<<={from-files: /p}")), "no key"}},
		{"rule \n", {DECREE("'command':'unset','rule':'\\n'"), "cannot name"}},
		{"rule s", {DECREE(SET("rate=1/s")), "about rule r"}},
		{"ban ::/0", {DECREE(BAN("::/0")), "--force"}},
		{"ban 0.0.0.0/0", {DECREE(BAN("::ffff:0:0/96")), "--force"}},
		{"ban ::/0",
		 {WAITING(BAN("::/0") ",'force':true", DECREE(BAN("::/0"))), "--force"}},
		{"ban ::1", {DECREE(BAN("::1','::/0")), "one subject"}},
		{"ban ::1", {DECREE(BAN("::1") ",'for':'0s'"), "above 0"}},
		{"ban ::1", {WAITING(BAN("::1"), DECREE(BAN("::2"))), "about ban ::2"}},
		{"ban ::1",
		 {WAITING(BAN("::1"), WAITING(BAN("::1"), DECREE(BAN("::1")))), "go back to"}},
		{"ban ::1",
		 {"{'version':-1,'made':5,'ends':9,'by':'a'," CHANGE(BAN("::1")) "}", "times"}},
		{"ban ::1",
		 {"{'version':5,'made':5,'ends':9,'by':'\\u001b'," CHANGE(BAN("::1")) "}",
		  "author"}},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(decree_free) struct decree decree = {0};
		struct error err;

		assert_refused(&cases[i].refusal,
			       read_quoted(cases[i].subject, cases[i].refusal.input, &decree, &err),
			       &err);
	}
}

static void the_decree_before_stands_from_the_deadline(void **state)
{
	const char *text = WAITING(SET("rate=2/s"), DECREE(SET("rate=1/s")));
	CLEANUP(decree_free) struct decree decree = {0}, early = {0}, late = {0};
	struct error err;

	assert_accepted(text, read_quoted("rule r", text, &decree, &err), &err);
	early = decree_in_force(&decree, 1999);
	late = decree_in_force(&decree, 2000);
	assert_string_equal(early.change.arguments.items[0], "rate=2/s");
	assert_string_equal(late.change.arguments.items[0], "rate=1/s");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_decrees_name_their_cause),
		cmocka_unit_test(the_decree_before_stands_from_the_deadline),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
