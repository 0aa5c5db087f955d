#include "fuzz.h"

#include <ftw.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "datapath/compile/classify.h"
#include "policy/edit.h"
#include "policy/values/webhook_url.h"
#include "state/replica/apply.h"

#define FIRST_POLICY                                                                               \
	"{interfaces: eth0, allow: 192.0.2.0/28, redis: {url: 'redis://127.0.0.1'}, rules: ["      \
	"{name: a, proto: tcp, port: 22, rate: 10/s}, {name: b, rate: 1MB/s, per: total}]}"

const struct clock_anchor fuzz_now = {"boot", 100 * NS_PER_SECOND, 5000 * NS_PER_SECOND};

void fuzz_fail(const char *condition, const char *detail)
{
	fprintf(stderr, "does not hold: %s\n%s\n", condition, detail);
	abort();
}

string_list fuzz_lines(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = strndup((const char *)data, size);
	string_list lines = {0};

	for (char *rest = text; rest && *rest;)
		lines_add(&lines, "%s", strsep(&rest, "\n"));
	return lines;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
	return remove(path);
}

static void remove_folder(void)
{
	nftw(fuzz_folder(), remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

/* In memory, since the store waits for the disk. */
const char *fuzz_folder(void)
{
	static char folder[] = "/dev/shm/weir-fuzz-XXXXXX";
	static bool is_made;

	if (!is_made) {
		require(mkdtemp(folder), folder);
		atexit(remove_folder);
		is_made = true;
	}
	return folder;
}

char *fuzz_write(const char *name, const void *data, size_t size)
{
	char *path = memory_format("%s/%s", fuzz_folder(), name);
	AUTO_FCLOSE FILE *file = fopen(path, "we");

	require(file && fwrite(data, 1, size, file) == size, path);
	return path;
}

int fuzz_check_error(int code, const struct error *err)
{
	if (code >= 0)
		return code;
	require(*err->text, "an error with no text");
	for (const char *at = err->text; *at; at++)
		require((unsigned char)*at >= ' ' && *at != '\x7f', err->text);
	return code;
}

static void check_reads_back(const char *text, const char *shown, const struct policy *policy)
{
	CLEANUP(policy_free) struct policy read = {0};
	CLEANUP(strings_free) string_list differences = {0};
	AUTO_FREE char *again = NULL;
	struct error err;

	require(!policy_parse(text, strlen(text), "/shown.yaml", &read, &err), err.text);
	again = policy_to_yaml(&read);
	require(!strcmp(shown, again), shown);
	differences = policy_diff(policy, &read);
	require(!differences.count, differences.items[0]);
}

void fuzz_check_policy(const struct policy *policy)
{
	json_auto_t *json = policy_to_json(policy);
	AUTO_FREE char *dumped = json_dumps(json, JSON_COMPACT);
	AUTO_FREE char *yaml = policy_to_yaml(policy);
	struct error err;

	require(dumped, yaml);
	/* A URL that is shown without its secret is refused on purpose. */
	if (!policy->notify || !strstr(yaml, WEBHOOK_HIDDEN)) {
		check_reads_back(yaml, yaml, policy);
		check_reads_back(dumped, yaml, policy);
	}
	for (size_t i = 0; i < policy->rules.count; i++)
		free(rule_describe_limit(&policy->rules.items[i]));
	/* No input is long enough to reach the limits of the tables. */
	require(!classify_check(policy, &err), err.text);
}

struct history fuzz_history_of(const char *text)
{
	struct history history = {.states[STATE_NOW] = state_empty()};
	struct policy policy;
	struct snapshot *snapshot;
	struct error err;

	require(!policy_parse(text, strlen(text), "/p", &policy, &err) &&
			!snapshot_make(&policy, NULL, &snapshot, &err),
		err.text);
	state_set_snapshot(&history.states[STATE_NOW], snapshot);
	state_assign(&history.states[STATE_FILE], &history.states[STATE_NOW]);
	history_match_replica(&history);
	return history;
}

struct history fuzz_history(void)
{
	static struct history first;

	if (!first.states[STATE_NOW].snapshot)
		first = fuzz_history_of(FIRST_POLICY);
	return history_copy(&first);
}

void fuzz_check_history(const struct history *history)
{
	CLEANUP(history_free) struct history read = {0};
	struct error err;

	require(!store_write_history(fuzz_folder(), history, &fuzz_now, &err) &&
			!store_read_history(fuzz_folder(), &fuzz_now, &read, &err),
		err.text);
	require(history_same(history, &read), "the state reads back as another");
}

static void take_over(struct history *history, const struct history *next)
{
	history_free(history);
	*history = history_copy(next);
	history_match_replica(history);
}

void fuzz_step(struct history *history, const struct change *change)
{
	CLEANUP(history_free) struct history next = history_copy(history);
	CLEANUP(outcome_free) struct outcome outcome = {0};
	struct error err = {""};

	if (!fuzz_check_error(history_step(&next, change, fuzz_now.boot_ns, &outcome, &err), &err))
		take_over(history, &next);
}

void fuzz_replica(struct history *history, const struct log_record *items, size_t count)
{
	CLEANUP(history_free) struct history next = history_copy(history);
	CLEANUP(replica_batch_free) struct replica_batch batch = {.items = items, .count = count};
	struct error err = {""};

	if (!fuzz_check_error(replica_apply(&next, &batch, fuzz_now.boot_ns, &err), &err))
		take_over(history, &next);
}
