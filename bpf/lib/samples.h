/*
 * Picks packets at random for `top` and `monitor`. It shares the clock's countdown, so a packet
 * that is not picked pays nothing; and gaps grow with a CPU's load, so a flood makes no more
 * samples.
 */
#pragma once

#include "lib/clock.h"
#include "lib/frame.h"
#include "lib/interface.h"

/* Sets the countdown again, after it has ended. */
INLINE void sampler_step(struct cpu_state *cpu, bool is_watched)
{
	struct sampler *sampler = &cpu->sampler;
	__u32 load = sampler->pace > cpu->clock.packets ? sampler->pace : cpu->clock.packets;

	if (!is_watched) {
		sampler->wait = sampler->weight = 0;
		cpu->clock.countdown = HAS(FEATURE_REPLAY) ? 0 : READ_INTERVAL;
		return;
	}
	if (!sampler->wait) {
		sampler->due = sampler->weight;
		sampler->weight = 1 + load / (READ_ONCE(global.samples_a_jiffy) + 1);
		sampler->wait = 1 + bpf_get_prandom_u32() % (2 * sampler->weight - 1);
	}
	cpu->clock.countdown = sampler->wait < READ_INTERVAL ? (__s32)sampler->wait : READ_INTERVAL;
	sampler->wait -= (__u32)cpu->clock.countdown;
}

/* Reads the clock for a packet that clock_start() turned down, and may make it a sample. */
GLOBAL int clock_and_sampler_restart(struct cpu_state *cpu)
{
	struct sampler *sampler;
	bool is_watched, afresh;

	if (!cpu)
		return 0;
	sampler = &cpu->sampler;
	clock_restart(cpu);
	is_watched = cpu->clock.now_ns < READ_ONCE(global.watched_until_ns);
	/*
	 * The countdown would take long to end on a quiet CPU that has just come to be watched, or
	 * whose flood has stopped; and then a bystander's packet would get the flood's weight.
	 */
	afresh = is_watched &&
		 (!sampler->weight || (cpu->clock.packets == 1 && sampler->pace < sampler->weight));
	if (afresh) {
		sampler->weight = 1;
		sampler->wait = 0;
	}
	if (afresh || cpu->clock.countdown <= 0)
		sampler_step(cpu, is_watched);
	cpu->sample.event.rule = 0;
	cpu->sample.other = 0;
	return 0;
}

INLINE __u32 sample_capture(struct frame frame, struct sample_record *sample, __u32 start)
{
	__u32 length = sample->frame_length;
	__u32 size = bounded_size(length < SAMPLE_FRAME_BYTES ? length : SAMPLE_FRAME_BYTES,
				  SAMPLE_FRAME_BYTES);
	long failed;

	if (!length)
		return 0;
	if (frame.hook == HOOK_XDP)
		failed = bpf_xdp_load_bytes(frame.context, 0, sample->frame, size);
	else
		failed = bpf_skb_load_bytes(frame.context, start, sample->frame, size);
	return failed ? 0 : size;
}

/* With a slow reader, half of the ring stays free for bans. */
INLINE void sample_send(struct frame frame, struct cpu_state *cpu, enum verdict verdict)
{
	const struct packet *pkt = &cpu->packet;
	__u32 start = pkt->is_bare ? pkt->network_offset : 0;
	struct sample_record *sample = &cpu->sample;
	__u64 size = __builtin_offsetof(struct sample_record, frame);

	sample->event.tuple = pkt->tuple;
	sample->event.kind = EVENT_SAMPLE;
	sample->event.packet_flags = pkt->flags;
	sample->now_ns = cpu->clock.now_ns;
	sample->weight = cpu->sampler.due;
	sample->bytes = pkt->bytes;
	sample->segments = pkt->segments;
	sample->frame_length = frame_length(frame, ~0u) - start;
	sample->direction = (__u8)frame_direction(frame);
	sample->dropped = verdict == VERDICT_DROP;
	sample->raw_ip = pkt->is_bare;
	sample->captured = (sample->dropped || sample->event.rule) && global.sample_frames
				   ? (__u16)sample_capture(frame, sample, start)
				   : 0;
	size += bounded(sample->captured, SAMPLE_FRAME_BYTES + 1);
	if (bpf_ringbuf_query(&weir_events, BPF_RB_AVAIL_DATA) >= EVENT_RING_BYTES / 2 ||
	    bpf_ringbuf_output(&weir_events, sample, size, BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&global.samples_lost, 1);
}
