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
	if ((rig->program_fd = programs_get(&programs, PROGRAM_XDP, &err)) < 0 ||
	    (features & FEATURE_CONNECTIONS &&
	     (rig->egress_fd = programs_get(&programs, PROGRAM_EGRESS, &err)) < 0))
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

/* Makes the host's answer to a SYN, and turns the SYN into the ACK of that. */
static void go_on_with_handshake(uint8_t frame[RIG_FRAME_BYTES], uint8_t syn_ack[RIG_FRAME_BYTES])
{
	memcpy(syn_ack, frame, RIG_FRAME_BYTES);
	memcpy(syn_ack + 26, frame + 30, 4);
	memcpy(syn_ack + 30, frame + 26, 4);
	memcpy(syn_ack + 34, frame + 36, 2);
	memcpy(syn_ack + 36, frame + 34, 2);
	syn_ack[47] = TH_SYN | TH_ACK;
	frame[45] = 1;
	frame[47] = TH_ACK;
}

static bool simulate(struct simulator *simulator, const uint8_t *data, uint64_t now_ns,
		     enum direction direction)
{
	struct simulated_frame frame = {data, RIG_FRAME_BYTES, RIG_FRAME_BYTES, now_ns, direction};
	struct error err;
	bool passed;

	if (simulator_judge(simulator, &frame, &passed, &err))
		fail_msg("%s", err.text);
	return passed;
}

bool rig_passes(struct simulator *simulator, uint32_t source, uint32_t call, uint64_t now_ns)
{
	uint8_t frame[RIG_FRAME_BYTES], syn_ack[RIG_FRAME_BYTES];

	rig_frame(frame, source, call);
	if (simulator_datapath(simulator)->config->features & FEATURE_CONNECTIONS) {
		go_on_with_handshake(frame, syn_ack);
		simulate(simulator, syn_ack, now_ns, OUTBOUND);
	}
	return simulate(simulator, frame, now_ns, INBOUND);
}

static uint32_t run_once(int fd, const uint8_t *frame)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = RIG_FRAME_BYTES);

	if (bpf_prog_test_run_opts(fd, &run))
		abort();
	return run.retval;
}

static void *send_packets(void *data)
{
	uint8_t frame[RIG_FRAME_BYTES], syn_ack[RIG_FRAME_BYTES];
	struct rig *rig = data;

	for (uint32_t i = 0; !__atomic_load_n(&rig->stopping, __ATOMIC_RELAXED); i++) {
		rig_frame(frame, i % rig->sources,
			  __atomic_add_fetch(&rig->calls, 1, __ATOMIC_RELAXED));
		if (rig->egress_fd) {
			go_on_with_handshake(frame, syn_ack);
			run_once(rig->egress_fd, syn_ack);
		}
		__atomic_add_fetch(&rig->passed, run_once(rig->program_fd, frame) == XDP_PASS,
				   __ATOMIC_RELAXED);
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
	if (rig->egress_fd)
		close(rig->egress_fd);
}
