#include "datapath/maps/maintenance.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "datapath/compile/limit.h"
#include "datapath/maps/timestamps.h"

/* A run holds off softirqs on its CPU, so runs are short. */
#define LINES_A_RUN   1024u
#define MAX_IDLE_RUNS 1000

/* Runs the job that is set up in global.job over `lines` lines. */
static int run(struct datapath *datapath, enum job_kind kind, uint32_t lines, struct error *err)
{
	static const uint8_t frame[64];
	struct maintenance_job *job = &datapath->maps.global->job;
	int fd = programs_get(&datapath->programs, PROGRAM_MAINTENANCE, err), idle_runs = 0;

	if (fd < 0)
		return fd;
	job->kind = kind;
	job->next = 0;
	while (job->next < lines) {
		uint32_t from = job->next;
		LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = frame,
			    .data_size_in = sizeof(frame),
			    .repeat = (int)MIN(lines - from, LINES_A_RUN));

		if (bpf_prog_test_run_opts(fd, &options) && errno != EINTR)
			return bpf_failure(err, -errno, "tidy a table");
		idle_runs = job->next == from ? idle_runs + 1 : 0;
		if (idle_runs == MAX_IDLE_RUNS)
			return error_set(err, -EBUSY,
					 "a table is too busy to be tidied; try again");
	}
	return 0;
}

static int finish_resize(struct datapath *datapath, struct rule_config *rule, struct error *err)
{
	int code;

	datapath->maps.global->job.from = rule->former.table;
	if ((code = run(datapath, JOB_MIGRATE_KEYS, TABLE_LINES(rule->former.table.sets), err)))
		return code;
	rule->flags &= (uint8_t)~RULE_RESIZING;
	if ((code = maps_wait_for_packets(&datapath->maps, &rule->tables.table, err)))
		return code;
	rule->former = (struct rule_tables){0};
	datapath->has_unused_tables = true;
	return 0;
}

static int sweep_rule(struct datapath *datapath, struct rule_config *rule, struct error *err)
{
	CLEANUP(view_close) struct view limits = {0};
	uint32_t limit_count = rule->limit_count;
	int code = run(datapath, JOB_SWEEP_KEYS, TABLE_LINES(rule->tables.table.sets), err);

	if (code || (limit_count && (code = view_table(&datapath->maps, &rule->limits, limit_count,
						       &limits, err))))
		return code;
	if (rule->algorithm == ALGORITHM_CONNECTIONS &&
	    (code = timestamps_sweep_cells(datapath, rule, err)))
		return code;
	if (limit_needs_trimming(&rule->limit))
		limit_mark_trimmed(&rule->limit);
	for (uint32_t id = 1; id < limit_count; id++)
		if (limit_needs_trimming((struct limit *)limits.data + id))
			limit_mark_trimmed((struct limit *)limits.data + id);
	rule->needs_sweep = false;
	datapath->swept_ns[rule->counters] = boot_ns();
	return 0;
}

int maintenance_finish(struct datapath *datapath, struct error *err)
{
	struct config *config = datapath->config;
	int code = 0;

	for (uint32_t i = 0; i < config->rule_count && !code; i++) {
		struct rule_config *rule = &config->rules[i];

		datapath->maps.global->job.rule = i;
		if (rule->flags & RULE_RESIZING)
			code = finish_resize(datapath, rule, err);
		if (!code && (rule->needs_sweep || boot_ns() - datapath->swept_ns[rule->counters] >
							   rule->sweep_period_ns))
			code = sweep_rule(datapath, rule, err);
	}
	if (!code)
		config->features &= ~FEATURE_RESIZE;
	return code;
}

int maintenance_migrate_flows(struct datapath *datapath, const struct config *config,
			      const struct table_ref *from, const struct table_ref *to,
			      struct error *err)
{
	datapath->maps.global->job.known_ticks = config->known_ticks;
	datapath->maps.global->job.from = *from;
	datapath->maps.global->job.to = *to;
	return run(datapath, JOB_MIGRATE_FLOWS, TABLE_LINES(from->sets), err);
}

int maintenance_migrate_connections(struct datapath *datapath, const struct rule_config *rule,
				    const struct table_ref *to, struct error *err)
{
	struct maintenance_job *job = &datapath->maps.global->job;

	job->rule = (uint32_t)(rule - datapath->config->rules);
	job->from = rule->connections;
	job->to = *to;
	return run(datapath, JOB_MIGRATE_CONNECTIONS, TABLE_LINES(rule->connections.sets), err);
}

/* Runs a job over items, which go through `buffer` in global.job in batches. */
static int run_items(struct datapath *datapath, enum job_kind kind, void *buffer, const void *items,
		     size_t count, size_t size, struct error *err)
{
	int code = 0;

	for (size_t done = 0; done < count && !code; done += JOB_MAX_ITEMS) {
		size_t batch = MIN(count - done, JOB_MAX_ITEMS);

		memcpy(buffer, (const char *)items + done * size, batch * size);
		code = run(datapath, kind, (uint32_t)batch, err);
	}
	return code;
}

int maintenance_add_entries(struct datapath *datapath, const struct config *config,
			    const struct table_ref *table, const flow_list *entries,
			    struct error *err)
{
	struct maintenance_job *job = &datapath->maps.global->job;

	job->known_ticks = config->known_ticks;
	job->to = *table;
	return run_items(datapath, table == &config->senders ? JOB_ADD_NEIGHBOURS : JOB_ADD_FLOWS,
			 job->flows, entries->items, table->sets ? entries->count : 0,
			 sizeof(*entries->items), err);
}

int maintenance_raise_debts(struct datapath *datapath, const struct job_debt *debts, size_t count,
			    struct error *err)
{
	return run_items(datapath, JOB_RAISE_DEBTS, datapath->maps.global->job.debts, debts, count,
			 sizeof(*debts), err);
}
