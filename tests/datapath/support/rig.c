#include "rig.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <bpf/bpf.h>

void rig_need_root(void)
{
	if (geteuid()) {
		print_message("loading a BPF program needs root\n");
		skip();
	}
}

void rig_apply(struct rig *rig, const char *text)
{
	CLEANUP(policy_free) struct policy policy = {0};
	struct error err;

	if (policy_parse(text, strlen(text), "test", &policy, &err) ||
	    datapath_apply(rig->datapath, &policy, &(struct runtime_entries){0}, &err))
		fail_msg("%s", err.text);
}

void rig_open(struct rig *rig, const char *policy, uint64_t features)
{
	struct programs programs;
	struct error err;

	*rig = (struct rig){0};
	rig_need_root();
	if (datapath_open(NULL, &rig->datapath, &err))
		fail_msg("%s", err.text);
	rig_apply(rig, policy);
	/* Without the handover, XDP judges every packet itself. */
	features = (features | rig->datapath->config->features) & ~FEATURE_HANDOVER;
	programs = programs_for(&rig->datapath->maps, features);
	if ((rig->program_fd = programs_get(&programs, PROGRAM_XDP, &err)) < 0)
		fail_msg("%s", err.text);
}

void rig_frame(uint8_t frame[RIG_FRAME_BYTES], uint32_t source, uint32_t call)
{
	static const uint8_t syn[RIG_FRAME_BYTES] = {
		[12] = 0x08, 0,		  0x45,	    0,		 0,	50,
		[22] = 64,   IPPROTO_TCP, [37] = 9, [46] = 0x50, TH_SYN};
	const uint32_t addresses[] = {htonl(0x0a000000 + source), htonl(0x0b000000 + call)};

	memcpy(frame, syn, sizeof(syn));
	memcpy(frame + 26, addresses, sizeof(addresses));
}

bool rig_passes(struct simulator *simulator, uint32_t source, uint32_t call, uint64_t now_ns)
{
	uint8_t data[RIG_FRAME_BYTES];
	struct simulated_frame frame = {data, sizeof(data), sizeof(data), now_ns, RULE_IN};
	struct error err;
	bool passed;

	rig_frame(data, source, call);
	if (simulator_judge(simulator, &frame, &passed, &err))
		fail_msg("%s", err.text);
	return passed;
}

static void *send_packets(void *data)
{
	uint8_t frame[RIG_FRAME_BYTES];
	struct rig *rig = data;

	for (uint32_t i = 0; !__atomic_load_n(&rig->stopping, __ATOMIC_RELAXED); i++) {
		LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame,
			    .data_size_in = sizeof(frame));

		rig_frame(frame, i % rig->sources,
			  __atomic_add_fetch(&rig->calls, 1, __ATOMIC_RELAXED));
		if (bpf_prog_test_run_opts(rig->program_fd, &run))
			abort();
		__atomic_add_fetch(&rig->passed, run.retval == XDP_PASS, __ATOMIC_RELAXED);
		__atomic_add_fetch(&rig->sent, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

void rig_start(struct rig *rig, uint32_t sources)
{
	rig->sources = sources;
	for (size_t i = 0; i < ARRAY_SIZE(rig->threads); i++)
		pthread_create(&rig->threads[i], NULL, send_packets, rig);
}

void rig_wait_for_packets(struct rig *rig, uint64_t packets)
{
	uint64_t until = __atomic_load_n(&rig->sent, __ATOMIC_RELAXED) + packets;

	while (__atomic_load_n(&rig->sent, __ATOMIC_RELAXED) < until)
		usleep(1000);
}

void rig_stop(struct rig *rig)
{
	__atomic_store_n(&rig->stopping, true, __ATOMIC_RELAXED);
	for (size_t i = 0; i < ARRAY_SIZE(rig->threads); i++)
		pthread_join(rig->threads[i], NULL);
	close(rig->program_fd);
}
