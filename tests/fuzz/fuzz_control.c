/* Requests to the control socket, one on each line. Whatever they lead to can be stored. */
#include "support/fuzz.h"

#include <errno.h>

/* As the loader does, but the list files that the text names are not opened. */
static int read_plan(struct change *change, struct error *err)
{
	CLEANUP(policy_free) struct policy policy = {0};
	int code = policy_parse(change->text, change->text_bytes, change->path, &policy, err);

	return code ? code : plan_make(&policy, &(list_set){0}, &change->plan, err);
}

static void handle(struct history *history, const char *line)
{
	json_auto_t *request = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
	CLEANUP(change_free) struct change change = {0};
	struct error err = {""};
	int code = change_read(request, &change, &err);

	if (!code && change.kind == CHANGE_APPLY)
		code = read_plan(&change, &err);
	if (code != -ENOENT && !fuzz_check_error(code, &err) && !change.fleet)
		fuzz_step(history, &change);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(strings_free) string_list lines = fuzz_lines(data, size);
	CLEANUP(history_free) struct history first = fuzz_history();
	CLEANUP(history_free) struct history history = fuzz_history();

	for (size_t i = 0; i < lines.count; i++)
		handle(&history, lines.items[i]);
	if (history_same(&history, &first))
		return 0;
	if (history.states[STATE_NOW].plan != first.states[STATE_NOW].plan)
		fuzz_check_policy(&history.states[STATE_NOW].plan->policy);
	if (history_is_pending(&history)) {
		fuzz_check_history(&history);
		fuzz_step(&history, &(struct change){.kind = CHANGE_REVERT});
	}
	fuzz_check_history(&history);
	return 0;
}
