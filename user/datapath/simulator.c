#include "datapath/simulator.h"

#include <errno.h>
#include <linux/pkt_cls.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <bpf/bpf.h>

#include "datapath/maps/maintenance.h"
#include "datapath/maps/timestamps.h"

/* A test run takes a little under a page. The kernel wants whole headers, so short frames grow. */
#define LONGEST_RUN  3072u
#define SHORTEST_RUN 64u

struct simulator {
	struct datapath *datapath;
	bool started;
	uint64_t sweep_period_ns;
	uint64_t swept_ns;
	uint8_t frame[LONGEST_RUN];
};

int simulator_open(const struct policy *policy, const struct runtime_entries *runtime,
		   struct simulator **simulator, struct error *err)
{
	CLEANUP(datapath_cleanup) struct datapath *datapath = NULL;
	int code = datapath_open(NULL, &datapath, err);

	if (code)
		return code;
	datapath->replay = true;

	if ((code = datapath_apply(datapath, policy, runtime, err)))
		return code;
	*simulator = memory_zeroed(1, sizeof(**simulator));
	(*simulator)->sweep_period_ns = UINT64_MAX;
	for (uint32_t i = 0; i < datapath->config->rule_count; i++)
		(*simulator)->sweep_period_ns = MIN((*simulator)->sweep_period_ns,
						    datapath->config->rules[i].sweep_period_ns);
	(*simulator)->datapath = TAKE(datapath);
	return 0;
}

static void start_clock(struct limit *limit, uint64_t now_ns)
{
	limit->since_ns = now_ns - (limit->window_ns ? now_ns % limit->window_ns : 0);
}

/* The token clocks were started at time 0, before the capture's clock was known. */
static int start_clocks(struct datapath *datapath, uint64_t now_ns, struct error *err)
{
	for (size_t i = 0; i < MAX_RULES; i++) {
		struct rule_config *rule = &datapath->config->rules[i];
		CLEANUP(view_close) struct view limits = {0};
		int code = rule->limit_count ? view_table(&datapath->maps, &rule->limits,
							  rule->limit_count, &limits, err)
					     : 0;

		if (code)
			return code;
		start_clock(&rule->limit, now_ns);
		for (uint32_t id = 1; id < rule->limit_count; id++)
			start_clock((struct limit *)limits.data + id, now_ns);
	}
	return 0;
}

/*
 * The controller's sweeps, without which a token clock could wrap around to an idle key. After a
 * long gap one is enough: a key that seems to be in debt then no longer does half a period later.
 */
static int sweep(struct simulator *simulator, uint64_t now_ns, struct error *err)
{
	struct datapath *datapath = simulator->datapath;
	__u64 *clock_ns = &datapath->maps.global->replay_ns;

	if (now_ns - simulator->swept_ns <= simulator->sweep_period_ns)
		return 0;
	simulator->swept_ns = *clock_ns = MAX(*clock_ns, now_ns - simulator->sweep_period_ns / 2);
	for (uint32_t i = 0; i < datapath->config->rule_count; i++)
		datapath->config->rules[i].needs_sweep = true;
	return maintenance_finish(datapath, err);
}

/* Likewise. */
static int sweep_timestamps(struct datapath *datapath, uint64_t now_ns, struct error *err)
{
	__u64 *clock_ns = &datapath->maps.global->replay_ns;

	if (now_ns - datapath->timestamps_swept_ns <= TIMESTAMPS_PERIOD_NS)
		return 0;
	*clock_ns = MAX(*clock_ns, now_ns - TIMESTAMPS_PERIOD_NS / 4);
	return timestamps_sweep(datapath, err);
}

int simulator_judge(struct simulator *simulator, const struct simulated_frame *frame, bool *passed,
		    struct error *err)
{
	struct datapath *datapath = simulator->datapath;
	bool inbound = frame->direction == INBOUND;
	size_t size = MAX(MIN(frame->length, LONGEST_RUN), SHORTEST_RUN);
	size_t known = MIN(MIN(frame->captured, frame->length), size);
	int code;
	int fd = programs_get(&datapath->programs, inbound ? PROGRAM_XDP : PROGRAM_EGRESS, err);
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = simulator->frame,
		    .data_size_in = (uint32_t)size);

	if (fd < 0)
		return fd;
	if (!simulator->started && (code = start_clocks(datapath, frame->utc_ns, err)))
		return code;
	if (!simulator->started)
		simulator->swept_ns = datapath->timestamps_swept_ns = frame->utc_ns;
	simulator->started = true;
	if ((code = sweep(simulator, frame->utc_ns, err)) ||
	    (code = sweep_timestamps(datapath, frame->utc_ns, err)))
		return code;

	memcpy(simulator->frame, frame->data, known);
	memset(simulator->frame + known, 0, size - known);
	datapath->maps.global->replay_ns = frame->utc_ns;
	datapath->maps.global->replay_length = (uint32_t)MIN(frame->length, INT32_MAX);
	if (bpf_prog_test_run_opts(fd, &run))
		return error_system(err, -errno, "cannot run the BPF program");
	*passed = inbound ? run.retval == XDP_PASS : run.retval != TC_ACT_SHOT;
	return 0;
}

struct datapath *simulator_datapath(const struct simulator *simulator)
{
	return simulator->datapath;
}

void simulator_close(struct simulator *simulator)
{
	if (simulator)
		datapath_close(simulator->datapath);
	free(simulator);
}

struct effects simulator_effects(const struct simulator *simulator)
{
	return simulator->datapath->maps.cpus[0].effects;
}
