#include "harness.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/bpf.h>

#include "load.h"

#define ROUNDS 9
#define RUN_NS 50000000.0

/* UDP from port 40000 to 9999, with 22 bytes of payload. */
static const uint8_t ipv4_frame[64] = {
	[12] = 0x08, 0x00, 0x45, 0, 0,	 50, 0, 0, 0,	 0,    64,   17,   0, 0,
	0,	     0,	   0,	 0, 198, 18, 0, 1, 0x9c, 0x40, 0x27, 0x0f, 0, 30,
};
static const uint8_t ipv6_frame[84] = {
	[12] = 0x86, 0xdd, 0x60, [19] = 30, 17,	      64,   0x20, 0x01, 0x0d, 0xb8, [37] = 1,
	0x20,	     0x01, 0x0d, 0xb8,	    [53] = 1, 0x9c, 0x40, 0x27, 0x0f, 0,    30,
};

static const uint8_t syn_frame[64] = {
	[12] = 0x08, 0x00, 0x45, 0,    0,    40,   [22] = 64, 6,	   [30] = 198,
	18,	     0,	   1,	 0x9c, 0x40, 0x27, 0x0f,      [46] = 0x50, 0x02,
};

/* The last four bytes of an IPv4 address, and of an IPv6 /64. */
#define SOURCE_OFFSET 26

struct rig {
	struct subject subject;
	struct bpf_object *rivals;
	struct datapath *datapath;
	double last_ns;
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

static int load_weir(struct rig *rig)
{
	AUTO_FREE char *made = rig->subject.make_policy ? rig->subject.make_policy() : NULL;
	const char *text = made ? made : rig->subject.policy;
	CLEANUP(policy_free) struct policy policy = {0};
	CLEANUP(orders_free) struct orders orders = {0};
	struct error err;
	int fd;

	if (policy_parse(text, strlen(text), "bench", &policy, &err) ||
	    datapath_open(NULL, &rig->datapath, &err) ||
	    lists_load(&policy, &orders.lists, NULL, NULL, &err) ||
	    datapath_apply(rig->datapath, &policy, &orders, &err) ||
	    (fd = programs_get(&rig->datapath->programs, PROGRAM_XDP, &err)) < 0)
		harness_die(err.text);
	return fd;
}

static void rig_open(struct rig *rig, const char *rivals_path, struct subject subject)
{
	struct load load = {SOURCE_OFFSET, subject.sources - 1, subject.syns};
	uint32_t zero = 0;
	int fd;

	*rig = (struct rig){
		.subject = subject, .rivals = bpf_object__open(rivals_path), .last_ns = 400};
	if (!rig->rivals || bpf_object__load(rig->rivals))
		harness_die("cannot load the rival programs; run as root");
	fd = subject.rival ? program_fd(rig->rivals, subject.rival) : load_weir(rig);
	if (subject.prepare)
		subject.prepare(rig->rivals, rig->datapath);

	/* The cores go through the same sources, far apart. */
	load.cores[1].next = subject.sources ? subject.sources / 2 : 1u << 31;
	if (bpf_map_update_elem(bpf_object__find_map_fd_by_name(rig->rivals, ".bss"), &zero, &load,
				0) ||
	    bpf_map_update_elem(bpf_object__find_map_fd_by_name(rig->rivals, "measured"), &zero,
				&fd, 0))
		harness_die("cannot set the driver up");
}

static int packets_a_run(const struct rig *rig)
{
	return (int)(RUN_NS / rig->last_ns);
}

static void *run(void *data)
{
	struct runner *runner = data;
	const struct rig *rig = runner->rig;
	LIBBPF_OPTS(bpf_test_run_opts, options,
		    .data_in = rig->subject.ipv6   ? ipv6_frame
			       : rig->subject.syns ? syn_frame
						   : ipv4_frame,
		    .data_size_in = rig->subject.ipv6 ? sizeof(ipv6_frame) : sizeof(ipv4_frame),
		    .repeat = packets_a_run(rig));
	cpu_set_t cores;

	CPU_ZERO(&cores);
	CPU_SET(runner->core, &cores);
	pthread_setaffinity_np(pthread_self(), sizeof(cores), &cores);
	pthread_barrier_wait(runner->start);
	if (bpf_prog_test_run_opts(program_fd(rig->rivals, "driver"), &options) ||
	    options.retval == XDP_ABORTED)
		harness_die("a test run failed");
	runner->duration_ns = options.duration;
	return NULL;
}

static double rig_time(struct rig *rig, int cores)
{
	struct runner runners[MAX_BENCH_CORES];
	pthread_t threads[MAX_BENCH_CORES];
	pthread_barrier_t start;
	double sum_ns = 0;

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

static double table_bytes(const struct maps *maps, const struct table_ref *table)
{
	struct bpf_map_info info = {0};
	uint32_t size = sizeof(info);

	if (table->sets &&
	    bpf_obj_get_info_by_fd(maps->racks[table->shelf].inner_fds[table->id], &info, &size))
		harness_die("cannot read the size of a table");
	return (double)info.max_entries * info.value_size;
}

static double key_bytes(const struct datapath *datapath)
{
	const struct rule_config *rule;

	if (!datapath || !datapath->policy.rules.count)
		return 0;
	rule = datapath_rule_at(datapath, 0);
	return (table_bytes(&datapath->maps, &rule->store.table) +
		table_bytes(&datapath->maps, &rule->store.ledgers)) /
	       datapath->policy.rules.items[0].max_sources;
}

static void check_matched(const struct rig *rig)
{
	struct rule_counters counters = datapath_rule_counters(rig->datapath, 0);

	if (counters.passed.packets + counters.limited.packets < rig->packets / 100 * 99)
		harness_die("the packets do not match the rule");
}

void harness_compare(const char *rivals_path, const struct subject subjects[2], int cores,
		     struct figures figures[2])
{
	double times_ns[3][ROUNDS];
	struct rig rigs[3];

	rig_open(&rigs[0], rivals_path, subjects[0]);
	rig_open(&rigs[1], rivals_path, subjects[1]);
	rig_open(&rigs[2], rivals_path, (struct subject){.rival = "drop_all", .sources = 1});
	for (int i = 0; i < 3; i++)
		rig_time(&rigs[i], cores);
	for (int round = 0; round < ROUNDS; round++)
		for (int i = 0; i < 3; i++)
			times_ns[i][round] = rig_time(&rigs[i], cores);

	for (int i = 0; i < 3; i++)
		qsort(times_ns[i], ROUNDS, sizeof(double), compare_doubles);
	for (int i = 0; i < 2; i++)
		figures[i] = (struct figures){times_ns[i][ROUNDS / 2] - times_ns[2][ROUNDS / 2],
					      key_bytes(rigs[i].datapath)};
	for (int i = 0; i < 3; i++) {
		if (rigs[i].subject.must_match)
			check_matched(&rigs[i]);
		bpf_object__close(rigs[i].rivals);
		datapath_close(rigs[i].datapath);
	}
}
