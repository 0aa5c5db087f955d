#include "datapath/chores.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "datapath/meter.h"
#include "datapath/stamps.h"

/* A run holds off softirqs on its core, so runs are short. */
#define LINES_A_RUN   1024u
#define MAX_IDLE_RUNS 1000

/* Runs the chore that is set up in shared.chore over `lines` lines. */
static int run(struct datapath *datapath, enum chore_kind kind, uint32_t lines, struct error *err)
{
	static const uint8_t frame[64];
	struct chore *chore = &datapath->maps.shared->chore;
	int fd = programs_get(&datapath->chores, PROGRAM_CHORE, err), idle_runs = 0;

	if (fd < 0)
		return fd;
	chore->kind = kind;
	chore->next = 0;
	while (chore->next < lines) {
		uint32_t from = chore->next;
		LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = frame,
			    .data_size_in = sizeof(frame),
			    .repeat = (int)MIN(lines - from, LINES_A_RUN));

		if (bpf_prog_test_run_opts(fd, &options) && errno != EINTR)
			return bpf_failure(err, -errno, "tidy a table");
		idle_runs = chore->next == from ? idle_runs + 1 : 0;
		if (idle_runs == MAX_IDLE_RUNS)
			return error_set(err, -EBUSY,
					 "a table is too busy to be tidied; try again");
	}
	return 0;
}

static int finish_move(struct datapath *datapath, struct rule_config *rule, struct error *err)
{
	int code;

	datapath->maps.shared->chore.from = rule->former.table;
	if ((code = run(datapath, CHORE_MOVE_LEVELS, TABLE_LINES(rule->former.table.sets), err)))
		return code;
	rule->extras &= (uint8_t)~EXTRA_MOVING;
	maps_wait_for_packets(&datapath->maps, &rule->store.table);
	rule->former = (struct store){0};
	datapath->has_unused_tables = true;
	return 0;
}

static int tidy(struct datapath *datapath, struct rule_config *rule, struct error *err)
{
	CLEANUP(view_close) struct view limits = {0};
	uint32_t limit_count = rule->limit_count;
	int code = run(datapath, CHORE_TIDY_LEVELS, TABLE_LINES(rule->store.table.sets), err);

	if (code || (limit_count && (code = view_table(&datapath->maps, &rule->limits, limit_count,
						       &limits, err))))
		return code;
	if (rule->method == METHOD_CONNECTIONS && (code = stamps_sweep_cells(datapath, rule, err)))
		return code;
	if (limit_needs_trimming(&rule->limit))
		meter_trimmed(&rule->limit);
	for (uint32_t id = 1; id < limit_count; id++)
		if (limit_needs_trimming((struct limit *)limits.data + id))
			meter_trimmed((struct limit *)limits.data + id);
	rule->untidy = false;
	datapath->swept_ns[rule->counters] = boot_ns();
	return 0;
}

int chores_finish(struct datapath *datapath, struct error *err)
{
	struct config *config = datapath->config;
	int code = 0;

	for (uint32_t i = 0; i < config->rule_count && !code; i++) {
		struct rule_config *rule = &config->rules[i];

		datapath->maps.shared->chore.rule = i;
		if (rule->extras & EXTRA_MOVING)
			code = finish_move(datapath, rule, err);
		if (!code && (rule->untidy || boot_ns() - datapath->swept_ns[rule->counters] >
						      rule->sweep_period_ns))
			code = tidy(datapath, rule, err);
	}
	if (!code)
		config->features &= ~FEATURE_MOVING;
	return code;
}

int chores_sweep_built_in(struct datapath *datapath, struct error *err)
{
	int code;

	datapath->maps.shared->chore.rule = RULE_ESSENTIAL_IN;
	code = tidy(datapath, &datapath->config->rules[RULE_ESSENTIAL_IN], err);
	return code ? code : stamps_sweep(datapath, err);
}

int chores_move_notes(struct datapath *datapath, const struct table_ref *from,
		      const struct table_ref *to, struct error *err)
{
	datapath->maps.shared->chore.from = *from;
	datapath->maps.shared->chore.to = *to;
	return run(datapath, CHORE_MOVE_NOTES, TABLE_LINES(from->sets), err);
}

int chores_move_places(struct datapath *datapath, const struct rule_config *rule,
		       const struct table_ref *to, struct error *err)
{
	struct chore *chore = &datapath->maps.shared->chore;

	chore->rule = (uint32_t)(rule - datapath->config->rules);
	chore->from = rule->places;
	chore->to = *to;
	return run(datapath, CHORE_MOVE_PLACES, TABLE_LINES(rule->places.sets), err);
}

/* Runs a chore over items, which go through `place` in shared.chore in batches. */
static int run_items(struct datapath *datapath, enum chore_kind kind, void *place,
		     const void *items, size_t count, size_t size, struct error *err)
{
	int code = 0;

	for (size_t done = 0; done < count && !code; done += CHORE_MAX_ITEMS) {
		size_t batch = MIN(count - done, CHORE_MAX_ITEMS);

		memcpy(place, (const char *)items + done * size, batch * size);
		code = run(datapath, kind, (uint32_t)batch, err);
	}
	return code;
}

int chores_add_notes(struct datapath *datapath, const struct table_ref *table,
		     const note_list *notes, struct error *err)
{
	struct chore *chore = &datapath->maps.shared->chore;

	chore->to = *table;
	return run_items(datapath, CHORE_ADD_NOTES, chore->notes, notes->items, notes->count,
			 sizeof(*notes->items), err);
}

int chores_raise_debts(struct datapath *datapath, const struct chore_debt *debts, size_t count,
		       struct error *err)
{
	return run_items(datapath, CHORE_RAISE_DEBTS, datapath->maps.shared->chore.debts, debts,
			 count, sizeof(*debts), err);
}
