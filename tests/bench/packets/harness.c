#include "harness.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "daemon/telemetry/watch.h"
#include "datapath/inspect/events.h"
#include "datapath/names.h"

#define ROUNDS 9

/* Where a test run says that its packet came in. */
#define TEST_IFINDEX 1

/* Each run first wins the caches back from the others, which takes long with many sources. */
#define SHORT_RUN_NS 5000000.0
#define LONG_RUN_NS  40000000.0
#define FEW_SOURCES  1024

/* Fewer than BUSY_PACKETS of bpf/lib/clock.h. */
#define QUIET_PACKETS 200

struct rig {
	struct subject subject;
	struct bpf_object *rivals;
	struct datapath *datapath;
	struct roots roots;
	double last_ns;
	bool was_watched;
	uint64_t packets;
};

struct runner {
	const struct rig *rig;
	pthread_barrier_t *start;
	int core;
	uint32_t duration_ns;
};

void harness_die(const char *what)
{
	fprintf(stderr, "bench: %s\n", what);
	exit(1);
}

static int program_fd(const struct bpf_object *object, const char *name)
{
	return bpf_program__fd(bpf_object__find_program_by_name(object, name));
}

static void load_weir(struct rig *rig)
{
	AUTO_FREE char *made = rig->subject.make_policy ? rig->subject.make_policy() : NULL;
	const char *text = made ? made : rig->subject.policy;
	CLEANUP(policy_free) struct policy policy = {0};
	CLEANUP(runtime_entries_free) struct runtime_entries runtime = {0};
	struct error err;

	if (policy_parse(text, strlen(text), "bench", &policy, &err) ||
	    datapath_open(NULL, &rig->datapath, &err) || roots_open(&rig->roots, NULL, &err) ||
	    lists_load(&policy, &runtime.lists, NULL, NULL, &err) ||
	    datapath_apply(rig->datapath, &policy, &runtime, &err))
		harness_die(err.text);
	rig->datapath->maps.global->interfaces[TEST_IFINDEX] =
		(struct interface_info){.ifindex = TEST_IFINDEX,
					.group = interface_name_hash("eth0"),
					.name_hash = interface_name_hash("eth0")};
}

static bool is_at_tc(const struct subject *subject)
{
	return subject->at_tc || subject->shape.outbound;
}

/* As an interface has it: behind its root program. */
static int weir_fd(const struct rig *rig, bool outbound)
{
	struct error err;
	int fd = roots_point(&rig->roots,
			     outbound		  ? PROGRAM_EGRESS
			     : rig->subject.at_tc ? PROGRAM_INGRESS
						  : PROGRAM_XDP,
			     &rig->datapath->programs, &err);

	if (fd < 0)
		harness_die(err.text);
	return fd;
}

static void set_first_entry(const struct rig *rig, const char *map, const void *value)
{
	if (bpf_map_update_elem(bpf_object__find_map_fd_by_name(rig->rivals, map), &(uint32_t){0},
				value, 0))
		harness_die("cannot set the driver up");
}

/* Makes the driver hand the subject's packets to the program. */
static void driver_aim(const struct rig *rig, int fd)
{
	struct shape shape = rig->subject.shape;
	uint32_t sources = rig->subject.sources;
	struct load load = {frame_make(shape).remote_offset, sources,
			    shape.kind == KIND_SYN && !shape.outbound};

	load.frame_size = shape.is_restored ? frame_make(shape).size : 0;
	memcpy(load.frame, frame_make(shape).bytes, sizeof(load.frame));
	/* Otherwise the cores go through the same sources, far apart. */
	memcpy(load.rules, rig->subject.lru_rules, sizeof(load.rules));
	if (rig->subject.connected || rig->subject.own_sources)
		load.cores[1].first = sources ?: 1u << 31;
	else
		load.cores[1].next = sources ? sources / 2 : 1u << 31;
	set_first_entry(rig, ".bss", &load);
	set_first_entry(rig, is_at_tc(&rig->subject) ? "tc_measured" : "xdp_measured", &fd);
}

/* Returns the time of one packet. */
static uint32_t driver_run(const struct rig *rig, struct shape shape, uint32_t packets)
{
	struct test_frame frame = frame_make(shape);
	LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = frame.bytes, .data_size_in = frame.size,
		    .repeat = (int)packets);

	if (bpf_prog_test_run_opts(program_fd(rig->rivals, shape.outbound || rig->subject.at_tc
								   ? "tc_driver"
								   : "xdp_driver"),
				   &options) ||
	    options.retval == DRIVER_FAILED)
		harness_die("a test run failed");
	return options.duration;
}

/* Shows weir what the host sends as its connections open. */
static void connect_sources(const struct rig *rig)
{
	uint32_t sources = rig->subject.sources * MAX_BENCH_CORES;
	struct shape shape = rig->subject.shape;
	struct load load = {0};

	shape.outbound = true;
	load.remote_offset = frame_make(shape).remote_offset;
	for (shape.kind = shape.host_is_client ? KIND_SYN : KIND_TCP_DATA;
	     shape.kind <= KIND_TCP_DATA; shape.kind++) {
		set_first_entry(rig, ".bss", &load);
		set_first_entry(rig, "tc_measured", &(int){weir_fd(rig, true)});
		driver_run(rig, shape, sources);
	}
}

static void rig_open(struct rig *rig, const char *rivals_path, struct subject subject)
{
	*rig = (struct rig){
		.subject = subject, .rivals = bpf_object__open(rivals_path), .last_ns = 400};
	if (!rig->rivals || bpf_object__load(rig->rivals))
		harness_die("cannot load the rival programs; run as root");
	if (!subject.rival)
		load_weir(rig);
	if (subject.prepare)
		subject.prepare(rig->rivals, rig->datapath);
	if (subject.connected && rig->datapath)
		connect_sources(rig);
	driver_aim(rig, subject.rival ? program_fd(rig->rivals, subject.rival)
				      : weir_fd(rig, subject.shape.outbound));
}

static uint32_t packets_a_run(const struct rig *rig)
{
	bool few = rig->subject.sources != SPOOFED && rig->subject.sources <= FEW_SOURCES;

	if (rig->subject.quiet)
		return QUIET_PACKETS;
	return (uint32_t)((few ? SHORT_RUN_NS : LONG_RUN_NS) / rig->last_ns);
}

static void sleep_a_jiffy(void)
{
	struct timespec jiffy;

	clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
	nanosleep(&jiffy, NULL);
}

static void *run(void *data)
{
	struct runner *runner = data;
	const struct rig *rig = runner->rig;
	cpu_set_t cores;

	CPU_ZERO(&cores);
	CPU_SET(runner->core, &cores);
	pthread_setaffinity_np(pthread_self(), sizeof(cores), &cores);
	if (rig->subject.quiet)
		sleep_a_jiffy();
	pthread_barrier_wait(runner->start);
	runner->duration_ns = driver_run(rig, rig->subject.shape, packets_a_run(rig));
	return NULL;
}

static void skip_event(void *context, const struct packet_event *event)
{
}

static void count_sample(void *count, const struct sample_record *sample)
{
	++*(size_t *)count;
}

/* A run's samples fit in the ring, so it is drained between runs, and no reader takes a core. */
static void rig_watch(struct rig *rig, int cores)
{
	size_t samples = 0;

	events_read(rig->datapath, skip_event, count_sample, &samples);
	if (rig->was_watched && !samples)
		harness_die("a watched run made no samples");
	rig->was_watched = true;
	events_sample(rig->datapath, FOREVER_NS,
		      WATCH_SAMPLES_A_SECOND * events_jiffy_seconds() / cores, true);
}

static double rig_time(struct rig *rig, int cores)
{
	struct runner runners[MAX_BENCH_CORES];
	pthread_t threads[MAX_BENCH_CORES];
	pthread_barrier_t start;
	double sum_ns = 0;

	cores = rig->subject.cores ?: cores;
	if (rig->subject.watched)
		rig_watch(rig, cores);
	pthread_barrier_init(&start, NULL, cores);
	for (int core = 0; core < cores; core++) {
		runners[core] = (struct runner){rig, &start, core};
		pthread_create(&threads[core], NULL, run, &runners[core]);
	}
	for (int core = 0; core < cores; core++) {
		pthread_join(threads[core], NULL);
		rig->packets += packets_a_run(rig);
		sum_ns += runners[core].duration_ns;
	}
	pthread_barrier_destroy(&start);
	return rig->last_ns = sum_ns / cores;
}

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* The kernel gives whole nanoseconds, so a median alone would be coarse. */
static double middle(const double sorted[ROUNDS])
{
	return (sorted[ROUNDS / 2 - 1] + sorted[ROUNDS / 2] + sorted[ROUNDS / 2 + 1]) / 3;
}

static double table_bytes(const struct maps *maps, const struct table_ref *table)
{
	struct bpf_map_info info = {0};
	uint32_t size = sizeof(info);

	if (table->sets &&
	    bpf_obj_get_info_by_fd(maps->outers[table->size_class].inner_fds[table->id], &info,
				   &size))
		harness_die("cannot read the size of a table");
	return (double)info.max_entries * info.value_size;
}

static void measure_tables(const struct datapath *datapath, struct figures *figures)
{
	const struct rule_config *rule;

	if (!datapath || !datapath->policy.rules.count)
		return;
	rule = datapath_rule_at(datapath, 0);
	figures->table_bytes = table_bytes(&datapath->maps, &rule->tables.table) +
			       table_bytes(&datapath->maps, &rule->tables.extensions);
	figures->key_bytes = figures->table_bytes / datapath->policy.rules.items[0].max_sources;
}

static uint64_t packets_of_fate(const struct rig *rig)
{
	bool is_answering =
		rig->datapath->maps.global->challenge.cookie_sent_ns + 2 * NS_PER_SECOND >
		boot_ns();
	uint64_t packets = 0;

	for (size_t i = 0; i < datapath_rule_count(rig->datapath); i++) {
		struct rule_counters counters = datapath_rule_counters(rig->datapath, i);
		const uint64_t of[] = {
			[FATE_MATCHED] = counters.passed.packets + counters.limited.packets,
			[FATE_PASSED] = counters.passed.packets - counters.exempt.packets,
			[FATE_EXEMPT] = counters.exempt.packets,
			[FATE_LIMITED] = counters.limited.packets,
			[FATE_ANSWERED] = is_answering ? counters.challenged : 0,
		};

		packets += of[rig->subject.fate];
	}
	return packets;
}

static void rig_close(struct rig *rig)
{
	if (rig->subject.fate && rig->datapath && packets_of_fate(rig) < rig->packets / 100 * 99)
		harness_die("the rules do not treat the packets as the row expects");
	bpf_object__close(rig->rivals);
	if (rig->datapath)
		roots_close(&rig->roots);
	datapath_close(rig->datapath);
}

/* What the harness itself takes. */
static struct subject floor_of(const struct subject *subject)
{
	return (struct subject){.rival = is_at_tc(subject) ? "tc_drop" : "xdp_drop",
				.sources = 1,
				.shape = subject->shape,
				.at_tc = subject->at_tc,
				.quiet = subject->quiet};
}

void harness_compare(const char *rivals_path, const struct subject subjects[2], int cores,
		     struct figures figures[2])
{
	double times_ns[3][ROUNDS];
	struct rig rigs[3];

	for (int i = 0; i < 3; i++) {
		rig_open(&rigs[i], rivals_path, i < 2 ? subjects[i] : floor_of(subjects));
		do
			rig_time(&rigs[i], cores);
		while (rigs[i].packets < rigs[i].subject.sources);
	}
	for (int round = 0; round < ROUNDS; round++)
		for (int i = 0; i < 3; i++)
			times_ns[i][round] = rig_time(&rigs[i], cores);

	for (int i = 0; i < 3; i++)
		qsort(times_ns[i], ROUNDS, sizeof(double), compare_doubles);
	for (int i = 0; i < 2; i++) {
		figures[i] = (struct figures){middle(times_ns[i]) - middle(times_ns[2])};
		measure_tables(rigs[i].datapath, &figures[i]);
	}
	for (int i = 0; i < 3; i++)
		rig_close(&rigs[i]);
}
