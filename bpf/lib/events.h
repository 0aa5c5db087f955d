/* Tells the controller of bans, and of a sample of what is limited. */
#pragma once

#include "lib/bpf.h"

INLINE bool event_send(const struct packet *pkt, const struct rule_config *rule,
		       struct event_record record)
{
	record.tuple = pkt->tuple;
	record.rule = rule->identity;
	record.packet_flags = pkt->flags;
	return !bpf_ringbuf_output(&weir_events, &record, sizeof(record), BPF_RB_FORCE_WAKEUP);
}

GLOBAL int event_send_limited(const struct packet *pkt, const struct rule_config *rule)
{
	/* With nobody reading, half of the ring stays free for bans. */
	if (pkt && rule &&
	    bpf_ringbuf_query(&weir_events, BPF_RB_AVAIL_DATA) < EVENT_RING_BYTES / 2)
		event_send(pkt, rule, (struct event_record){.kind = EVENT_LIMITED});
	return 0;
}

/* At most once a second for each rule. */
INLINE void event_limited(const struct cpu_state *cpu, const struct rule_config *rule)
{
	__u64 *due_ns = &global.sample_due_ns[bounded(rule->counters, COUNTER_IDS)];

	if (HAS(FEATURE_REPLAY) || likely(cpu->clock.now_ns < READ_ONCE(*due_ns)))
		return;
	WRITE_ONCE(*due_ns, cpu->clock.now_ns + NS_PER_SECOND);
	event_send_limited(&cpu->packet, rule);
}
