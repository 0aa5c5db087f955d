/* Replies to a sync as they come from Redis, which is not trusted. */
#include "unit/support/check.h"

#include <errno.h>
#include <string.h>

#include "fleet/limits/answer.h"

#define FLEET		 "'hosts':2,'interval_ms':100,'lease_ms':3000,'origin':5,'time_ms':6"
#define TERMS		 "'terms':{'count':10,'burst':5,'period_ns':'1000000000'}"
#define RULE(kind, rest) "{'kind':'" kind "'," TERMS "," rest "}"
#define RULES(rules)	 "{" FLEET ",'rules':[" rules "]}"
#define DEBTS(debts)	 RULES(RULE("sources", "'debts':" debts))
#define PERIOD(text)	 RULES("{'kind':'sources','terms':{'count':1,'burst':1,'period_ns':" text "}}")
#define MEMBERS		 "[{'name':'a','weight':3}]"
#define EIGHT		 "1,1,1,1,1,1,1,1,"

#define GOOD                                                                                       \
	RULES(RULE("total", "'epoch':7,'share':9,'credit':4,'short':true") "," RULE(               \
		"portion", "'epoch':7,'allowance':10") "," RULE("sources",                         \
								"'debts':[0.5,[3,900]]"))

static char *unquoted(const char *quoted)
{
	char *text = memory_format("%s", quoted);

	for (char *at = text; (at = strchr(at, '\''));)
		*at = '"';
	return text;
}

static int parse(const char *document, const char *members, struct answer *answer,
		 struct error *err)
{
	AUTO_FREE char *first = unquoted(document);
	AUTO_FREE char *second = unquoted(members);
	redisReply *strings[] = {
		&(redisReply){.type = REDIS_REPLY_STRING, .str = first, .len = strlen(first)},
		&(redisReply){.type = REDIS_REPLY_STRING, .str = second, .len = strlen(second)},
	};

	return answer_parse(
		&(redisReply){.type = REDIS_REPLY_ARRAY, .elements = 2, .element = strings}, answer,
		err);
}

static void good_reply_is_read(void **state)
{
	CLEANUP(answer_free) struct answer answer = {0};
	const struct rule_answer *rules;
	struct error err;

	assert_accepted(GOOD, parse(GOOD, MEMBERS, &answer, &err), &err);
	rules = answer.rules.items;
	assert_int_equal(answer.hosts, 2);
	assert_int_equal(json_array_size(answer.members), 1);
	assert_int_equal(answer.rules.count, 3);
	assert_true(rules[0].share == 9 && rules[0].credit == 4 && rules[0].is_short);
	assert_true(rules[1].allowance == 10 && rules[1].terms.rate.period_ns == SECOND_NS);
	assert_int_equal(json_array_size(rules[2].debts), 2);
}

static void junk_is_refused_by_name(void **state)
{
	static const struct {
		struct refusal refusal;
		const char *members;
	} cases[] = {
		{{"", "hosts"}},
		{{"[]", "hosts"}},
		{{"{'hosts':0}", "hosts"}},
		{{"{'hosts':1.5}", "hosts"}},
		{{"{'hosts':'2'}", "hosts"}},
		{{"{'hosts':2,'interval_ms':0}", "interval_ms"}},
		{{"{'hosts':2,'interval_ms':100,'lease_ms':1e300}", "lease_ms"}},
		{{"{'hosts':2,'interval_ms':100,'lease_ms':3000,'origin':5,'time_ms':-1}",
		  "time_ms"}},
		{{"{" FLEET ",'rules':{}}", "rules"}},
		{{RULES("7"), "kind"}},
		{{RULES("{'kind':'total'}"), "count"}},
		{{PERIOD("1000000000"), "period_ns"}},
		{{PERIOD("'0'"), "period_ns"}},
		{{PERIOD("'-1'"), "period_ns"}},
		{{PERIOD("'1000000000s'"), "period_ns"}},
		{{RULES(RULE("total", "'epoch':1,'share':1073741825,'credit':0")), "share"}},
		{{RULES(RULE("total", "'epoch':1,'share':1,'credit':2")), "credit"}},
		{{RULES(RULE("quota", "'epoch':1")), "window"}},
		{{RULES(RULE("portion", "'epoch':1,'allowance':11")), "allowance"}},
		{{RULES(RULE("portion", "'epoch':1,'allowance':0.5")), "allowance"}},
		{{RULES(RULE("portion", "'epoch':1,'allowance':-1")), "allowance"}},
		{{RULES(RULE("sources", "'dissent':{'host':'b'}")), "text"}},
		{{DEBTS("3"), "debts"}},
		{{DEBTS("[-1]"), "debts"}},
		{{DEBTS("[null]"), "debts"}},
		{{DEBTS("[[]]"), "debts"}},
		{{DEBTS("[[1]]"), "debts"}},
		{{DEBTS("[[1,1e300]]"), "debts"}},
		{{DEBTS("[[1,[2]]]"), "debts"}},
		{{DEBTS("[[" EIGHT EIGHT EIGHT EIGHT "1,1]]"), "debts"}},
		{{GOOD, "members"}, "{}"},
		{{GOOD, "name"}, "[{'weight':1}]"},
		{{GOOD, "weight"}, "[{'name':'a','weight':0}]"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(answer_free) struct answer answer = {0};
		const struct refusal *refusal = &cases[i].refusal;
		struct error err;

		assert_refused(refusal,
			       parse(refusal->input, cases[i].members ?: MEMBERS, &answer, &err),
			       &err);
	}
}

static void reply_of_another_shape_is_refused(void **state)
{
	redisReply nil = {.type = REDIS_REPLY_NIL}, *nils[] = {&nil, &nil, &nil};
	const redisReply replies[] = {
		nil,
		{.type = REDIS_REPLY_INTEGER, .integer = 2},
		{.type = REDIS_REPLY_ARRAY},
		{.type = REDIS_REPLY_ARRAY, .elements = 2, .element = nils},
		{.type = REDIS_REPLY_ARRAY, .elements = 3, .element = nils},
	};

	for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
		CLEANUP(answer_free) struct answer answer = {0};
		struct error err;

		assert_int_equal(answer_parse(&replies[i], &answer, &err), -EBADMSG);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(good_reply_is_read),
		cmocka_unit_test(junk_is_refused_by_name),
		cmocka_unit_test(reply_of_another_shape_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
