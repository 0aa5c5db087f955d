/* Requests, and what sequences of them make of a history. */
#include "unit/support/check.h"

#include <stdlib.h>
#include <string.h>

#include "state/guard.h"
#include "state/history.h"

#define FILE_POLICY "{interfaces: x, rules: [{name: a, rate: 10/s, burst: 9}]}"
#define PEER	    "192.0.2.7"

#define SET(rule, rate)	     "'command':'set','rule':'" rule "','arguments':['rate=" rate "']"
#define ADD(rule, rate)	     "'command':'add','rule':'" rule "','arguments':['rate=" rate "']"
#define ON(command, prefix)  "'command':'" command "','prefixes':['" prefix "']"
#define APPLY(policy)	     "'command':'apply','path':'/p','text':'" policy "'"
#define SIGHUP_WITH(policy)  "'command':'apply','path':'/reload','text':'" policy "'"
#define RATE_OF_A(rate)	     "{interfaces: x, rules: [{name: a, rate: " rate ", burst: 9}]}"
#define DO(command)	     "'command':'" command "'"
#define UNDO(rule)	     "'command':'undo','rule':'" rule "'"
#define CONFIRM_IN(duration) ",'confirm':'" duration "'"
#define TIMEOUT		     "timeout"

#define AUTO_HISTORY CLEANUP(history_free) struct history

static const uint64_t now_ns = 1000 * SECOND_NS;

/* `members` are those of a JSON object, in single quotes. */
static int read_request(const char *members, struct change *change, struct error *err)
{
	AUTO_FREE char *text = memory_format("{%s}", members);
	json_auto_t *request = NULL;
	struct policy policy;
	int code;

	for (char *at = text; (at = strchr(at, '\''));)
		*at = '"';
	request = json_loads(text, 0, NULL);
	assert_non_null(request);
	if ((code = change_read(request, change, err)) || !change->text)
		return code;
	if (!strcmp(change->path, "/reload")) {
		change->kind = CHANGE_RELOAD;
		change->is_own_file = true;
	}
	policy = policy_of(change->text);
	return snapshot_make(&policy, NULL, &change->snapshot, err);
}

static const struct list *no_contents(void *context, const struct list *list)
{
	return NULL;
}

static int step(struct history *history, const char *members, struct error *err)
{
	CLEANUP(change_free) struct change change = {.kind = CHANGE_REVERT};
	CLEANUP(outcome_free) struct outcome outcome = {0};
	AUTO_HISTORY next = history_copy(history);
	struct ssh_session session = {prefix_of(PEER), .server_port = 22};
	struct guard guard = {.before = &history->states[STATE_NOW],
			      .after = &next.states[STATE_NOW],
			      .bans = &(struct ban_list){.count = 0},
			      .now_ns = now_ns,
			      .session = &session,
			      .peer = &session.client,
			      .contents = no_contents};
	int code = 0;

	if (strcmp(members, TIMEOUT) != 0)
		code = read_request(members, &change, err);
	else
		assert_true(history_is_pending(history));
	if (code || (code = history_step(&next, &change, now_ns, &outcome, err)) ||
	    (!change.force && (code = guard_check(&guard, err))))
		return code;
	history_free(history);
	*history = history_copy(&next);
	return 0;
}

static struct history history_after(const char *const *requests)
{
	struct history history = {0};
	struct error err;

	history.states[STATE_NOW] = state_empty();
	assert_accepted("the file", step(&history, SIGHUP_WITH(FILE_POLICY), &err), &err);
	for (; *requests; requests++)
		assert_accepted(*requests, step(&history, *requests, &err), &err);
	return history;
}

static void sequences_end_in_the_right_state(void **state)
{
	static const struct {
		const char *name;
		const char *requests[5];
		const char *result; /* against the state at the start */
	} cases[] = {
		{"undo takes back only the last change",
		 {SET("a", "5/s"), ON("ban", "10.0.0.1"), DO("undo")},
		 "rule a: rate 10/s -> 5/s;"},
		{"a request that changes nothing is not what undo takes back",
		 {SET("a", "5/s"), SET("a", "5/s"), DO("undo")},
		 ""},
		{"an unconfirmed change goes back",
		 {SET("a", "5/s") CONFIRM_IN("1s"), TIMEOUT},
		 ""},
		{"going back keeps an unrelated ban",
		 {SET("a", "5/s") CONFIRM_IN("1s"), ON("ban", "10.0.0.1"), TIMEOUT},
		 "ban 10.0.0.1: none -> for ever;"},
		{"going back keeps a later set",
		 {ADD("b", "1/s") CONFIRM_IN("1s"), SET("a", "7/s"), TIMEOUT},
		 "rule a: rate 10/s -> 7/s;"},
		{"a set of an unconfirmed rule goes back with it",
		 {ADD("b", "1/s") CONFIRM_IN("1s"), SET("b", "7/s"), TIMEOUT},
		 ""},
		{"waiting changes go back together",
		 {SET("a", "5/s") CONFIRM_IN("1s"), ON("ban", "10.0.0.1") CONFIRM_IN("9s"),
		  TIMEOUT},
		 ""},
		{"an undone ban does not return with the revert",
		 {SET("a", "5/s") CONFIRM_IN("1s"), ON("ban", "10.0.0.1"), DO("undo"), TIMEOUT},
		 ""},
		{"undo after a revert does not bring the change back",
		 {SET("a", "5/s") CONFIRM_IN("1s"), ON("ban", "10.0.0.1"), TIMEOUT, DO("undo")},
		 ""},
		{"an undo can be made to wait",
		 {SET("a", "5/s"), DO("undo") CONFIRM_IN("1s"), TIMEOUT},
		 "rule a: rate 10/s -> 5/s;"},
		{"undo of a rule leaves what came since",
		 {SET("a", "5/s"), ON("ban", "10.0.0.1"), UNDO("a")},
		 "ban 10.0.0.1: none -> for ever;"},
		{"undo of a rule does not confirm the change before",
		 {SET("a", "5/s") CONFIRM_IN("1s"), SET("a", "6/s") CONFIRM_IN("1s"), UNDO("a"),
		  TIMEOUT},
		 ""},
		{"undo of a rule does not bring back a change that was never confirmed",
		 {SET("a", "5/s") CONFIRM_IN("1s"), SET("a", "6/s"), UNDO("a")},
		 ""},
		{"undo of a rule goes back to a change that was confirmed",
		 {SET("a", "5/s") CONFIRM_IN("1s"), SET("a", "6/s") CONFIRM_IN("1s"), DO("confirm"),
		  UNDO("a")},
		 "rule a: rate 10/s -> 5/s;"},
		{"undo of a rule outlasts the revert of another change",
		 {SET("a", "5/s"), ON("ban", "10.0.0.1") CONFIRM_IN("1s"), UNDO("a"), TIMEOUT},
		 ""},
		{"an unchanged file keeps live changes",
		 {SET("a", "5/s"), SIGHUP_WITH(FILE_POLICY)},
		 "rule a: rate 10/s -> 5/s;"},
		{"a changed file replaces them, and keeps allows",
		 {SET("a", "5/s"), ON("allow", "10.0.0.9/8"), SIGHUP_WITH(RATE_OF_A("3/s"))},
		 "rule a: rate 10/s -> 3/s;allow 10.0.0.0/8: none -> for ever;"},
		{"a file that catches up confirms nothing",
		 {APPLY(RATE_OF_A("3/s")) CONFIRM_IN("1s"), SIGHUP_WITH(RATE_OF_A("3/s")), TIMEOUT},
		 ""},
		{"unban leaves a wider ban",
		 {ON("ban", "10.0.0.0/8','10.1.0.0/16','::ffff:10.0.0.0/104") ",'for':'90s'",
		  ON("unban", "10.1.0.0/16")},
		 "ban 10.0.0.0/8: none -> for 90s;"},
		{"a pause ends with its rule",
		 {ADD("b", "1/s"), DO("pause") ",'rule':'b','for':'9s'", DO("unset") ",'rule':'b'"},
		 ""},
		{"an allow shields the peer",
		 {ON("allow", PEER), ON("ban", "192.0.2.0/24")},
		 "ban 192.0.2.0/24: none -> for ever;allow " PEER ": none -> for ever;"},
		{"what was forced hinders nothing later",
		 {ON("ban", "0.0.0.0/0") ",'force':true", SET("a", "5/s")},
		 "rule a: rate 10/s -> 5/s;ban 0.0.0.0/0: none -> for ever;"},
	};
	AUTO_HISTORY start = history_after((const char *[]){NULL});

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_HISTORY end = history_after(cases[i].requests);
		CLEANUP(strings_free)
		string_list lines =
			state_diff(&start.states[STATE_NOW], &end.states[STATE_NOW], now_ns);
		char result[512] = "";

		for (size_t j = 0, used = 0; j < lines.count; j++)
			used += (size_t)snprintf(result + used, sizeof(result) - used, "%s;",
						 lines.items[j]);
		if (strcmp(result, cases[i].result) != 0 || history_is_pending(&end))
			fail_msg("%s: got \"%s\"", cases[i].name, result);
	}
}

static void waiting_changes_have_the_earlier_deadline(void **state)
{
	AUTO_HISTORY history = history_after(
		(const char *[]){SET("a", "5/s") CONFIRM_IN("9s"), SET("a", "6/s") CONFIRM_IN("3s"),
				 SET("a", "7/s") CONFIRM_IN("6s"), NULL});

	assert_true(history_is_pending(&history));
	assert_int_equal(history.deadline_ns, now_ns + 3 * SECOND_NS);
}

static void an_edit_leaves_the_overrides_of_earlier_states_alone(void **state)
{
	static const char *const requests[] = {
		APPLY("{interfaces: x, rules: [{name: a, rate: 1/s, overrides: {10.0.0.1: 2/s}}, "
		      "{name: b, rate: 1/s, overrides: {10.0.0.2: 3/s, 10.0.0.3: unlimited}}]}"),
		SET("a", "1000/min"),
		SET("b", "7/s") ",'source':'10.0.0.2'",
		DO("unset") ",'rule':'a'",
		DO("unset") ",'rule':'b','source':'10.0.0.2'",
		DO("unset") ",'rule':'b','source':'10.0.0.3'",
	};
	AUTO_HISTORY history = history_after((const char *[]){NULL});
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		CLEANUP(snapshot_release)
		struct snapshot *before = snapshot_hold(history.states[STATE_NOW].snapshot);
		json_auto_t *was = policy_to_json(&before->policy), *still = NULL;

		assert_accepted(requests[i], step(&history, requests[i], &err), &err);
		still = policy_to_json(&before->policy);
		assert_true(json_equal(was, still));
		assert_false(snapshot_same_policy(before, history.states[STATE_NOW].snapshot));
	}
}

static void bad_requests_name_their_cause(void **state)
{
	static const struct {
		const char *before[3];
		struct refusal refusal;
	} cases[] = {
		{{}, {DO("set"), "needs \"rule\""}},
		{{}, {DO("pause"), "needs \"for\""}},
		{{}, {DO("unset") ",'rule':7", "must hold text"}},
		{{}, {DO("ban") ",'prefixes':[]", "must be a list"}},
		{{}, {DO("ban") ",'prefixes':[[]]", "must hold text"}},
		{{}, {ON("ban", "10.0.0.1','10.0.0.256"), "10.0.0.256"}},
		{{}, {ON("ban", "10.0.0.1") ",'force':1", "true or false"}},
		{{}, {ON("ban", "10.0.0.1") ",'for':'soon'", "--for"}},
		{{}, {ON("ban", "10.0.0.1") CONFIRM_IN("0s"), "--confirm"}},
		{{}, {ON("unban", "10.0.0.1") ",'for':'1s'", "takes no \"for\""}},
		{{}, {SET("b", "1/s"), "\"b\""}},
		{{}, {DO("resume") ",'rule':'b'", "\"b\""}},
		{{}, {DO("undo"), "nothing to undo"}},
		{{}, {UNDO("a"), "nothing to undo for rule"}},
		{{}, {UNDO("b"), "no rule named"}},
		{{SET("a", "5/s"), DO("undo")}, {UNDO("a"), "nothing to undo for rule"}},
		{{SET("a", "5/s"), DO("undo")}, {DO("undo"), "nothing to undo"}},
		{{SET("a", "5/s") CONFIRM_IN("1s"), DO("confirm")},
		 {DO("confirm"), "no change is waiting"}},
		{{ON("allow", "10.0.0.0/8")}, {ON("unallow", "10.0.0.1"), "part of 10.0.0.0/8"}},
		{{}, {ON("ban", "::/0"), "all of IPv6"}},
		{{}, {APPLY("{deny: 0.0.0.0/0, allow: " PEER "}"), "all of IPv4"}},
		{{}, {ON("ban", "192.0.2.0/24"), "SSH"}},
		{{}, {APPLY("{deny: " PEER "}"), "SSH"}},
		{{ON("allow", PEER), ON("ban", PEER)}, {ON("unallow", PEER), "SSH"}},
		{{ON("ban", PEER) ",'for':'1s','force':true"}, {ON("ban", PEER), "SSH"}},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_HISTORY history = history_after(cases[i].before);
		struct error err;

		assert_refused(&cases[i].refusal, step(&history, cases[i].refusal.input, &err),
			       &err);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sequences_end_in_the_right_state),
		cmocka_unit_test(waiting_changes_have_the_earlier_deadline),
		cmocka_unit_test(an_edit_leaves_the_overrides_of_earlier_states_alone),
		cmocka_unit_test(bad_requests_name_their_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
