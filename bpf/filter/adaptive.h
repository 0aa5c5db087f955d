/*
 * Adaptive caps. A packet that fits one of its rule's signatures may use only the first half of the
 * rule's burst. In a flood the bucket so stays half full for all other packets, and the flood gets
 * what they leave. The rule's bound is the same.
 *
 * The rule's packets are also sampled, for the controller to find the signatures in.
 */
#pragma once

#include "filter/rule_set.h"
#include "lib/clock.h"
#include "lib/parser.h"

/* A countdown that has not ended after so many gaps was drawn for a flood that is over. */
#define LATE_GAPS 4

INLINE bool rule_is_adaptive(const struct rule_config *rule)
{
	return HAS(FEATURE_ADAPTIVE) && rule->flags & RULE_ADAPTIVE;
}

INLINE __u64 lead_of(struct frame frame, struct cpu_state *cpu)
{
	const struct packet *pkt = &cpu->packet;
	__u32 start =
		pkt->transport_offset +
		(pkt->tuple.proto == IPPROTO_TCP ? sizeof(struct tcp_header) : UDP_HEADER_BYTES);
	__u64 missing = subtract_or_zero(start + LEAD_BYTES, pkt->end_offset);
	const __u64 *lead;

	if (missing >= LEAD_BYTES || pkt->flags & PACKET_LATER_FRAGMENT)
		return 0;
	lead = frame_peek(frame, cpu, start - (__u32)missing, LEAD_BYTES);
	return lead ? *lead >> 8 * missing : 0;
}

/* All but the optional words. */
INLINE void fingerprint_headers(union fingerprint *print, const struct packet *pkt)
{
	const struct tuple *tuple = &pkt->tuple;
	bool is_tcp = tuple->proto == IPPROTO_TCP && !(pkt->flags & PACKET_LATER_FRAGMENT);
	__u32 length = likely(pkt->segments == 1) ? pkt->bytes : pkt->bytes / pkt->segments;

	print->source_port = tuple->source_port;
	print->port = tuple->port;
	print->length = (__u16)length;
	print->window = is_tcp ? pkt->window : 0;
	print->family = tuple->family;
	print->proto = tuple->proto;
	print->fragment = pkt->flags / PACKET_FIRST_FRAGMENT;
	print->flags = tuple->proto == IPPROTO_TCP ? tuple->tcp_flags : tuple->icmp_type;
	print->hop_limit = pkt->hop_limit;
	print->option_bytes = is_tcp ? (__u8)(pkt->payload_offset - pkt->transport_offset -
					      sizeof(struct tcp_header))
				     : 0;
}

_Static_assert(PACKET_LATER_FRAGMENT / PACKET_FIRST_FRAGMENT == FRAGMENT_KIND_LATER,
	       "they are the last flags");

#define SATISFIED(at) global.signatures.satisfied[at][READ_ONCE(print->bytes[at])]

INLINE __u64 satisfied_by_two(const union fingerprint *print, const __u32 at)
{
	return SATISFIED(at) & SATISFIED(at + 1);
}

INLINE __u64 satisfied_by_word(const union fingerprint *print, const __u32 word)
{
	return satisfied_by_two(print, 8 * word) & satisfied_by_two(print, 8 * word + 2) &
	       satisfied_by_two(print, 8 * word + 4) & satisfied_by_two(print, 8 * word + 6);
}

INLINE bool has_run_out(__u64 renewed_ns, const struct cpu_state *cpu)
{
	return renewed_ns + SIGNATURE_LIFE_NS < cpu->clock.now_ns;
}

/* Sets cpu->signatures, for an inbound packet. */
INLINE void signatures_match(struct frame frame, struct cpu_state *cpu)
{
	struct signature_table *table = &global.signatures;
	union fingerprint *print = &cpu->rule_sample.fingerprint;
	__u64 fits = READ_ONCE(table->live);

	cpu->signatures = 0;
	if (likely(!fits) || has_run_out(table->last_renewed_ns, cpu))
		return;
	fingerprint_headers(print, &cpu->packet);
	fits &= satisfied_by_word(print, 3) & satisfied_by_two(print, 32) &
		satisfied_by_two(print, 34) & satisfied_by_two(print, 36);
	if (fits & table->needing[0]) {
		print->words[0] = lead_of(frame, cpu);
		fits &= satisfied_by_word(print, 0);
	}
	if (fits & table->needing[1]) {
		print->source = cpu->packet.tuple.source.high;
		fits &= satisfied_by_word(print, 1);
	}
	if (fits & table->needing[2]) {
		print->destination = cpu->packet.tuple.destination.high;
		fits &= satisfied_by_word(print, 2);
	}
	cpu->signatures = fits;
}

INLINE __u64 signatures_of_rule(const struct cpu_state *cpu, const struct rule_config *rule)
{
	return rule_is_adaptive(rule)
		       ? cpu->signatures &
				 global.rule_signatures[bounded(rule->counters, COUNTER_IDS)]
		       : 0;
}

/* For a packet that the rule has limited. This keeps a signature alive without a controller. */
INLINE void signatures_count_refusal(struct cpu_state *cpu, const struct rule_config *rule)
{
	__u64 fits = signatures_of_rule(cpu, rule), *renewed_ns;

	if (!fits)
		return;
	counters_at(cpu, rule->counters)->by_signature += cpu->packet.segments;
	renewed_ns = &global.signatures.renewed_ns[bounded(lowest_bit(fits), MAX_SIGNATURES)];
	if (likely(*renewed_ns + NS_PER_SECOND > cpu->clock.now_ns))
		return;
	if (has_run_out(*renewed_ns, cpu))
		__sync_fetch_and_and(&global.signatures.live, ~(fits & -fits));
	else
		*renewed_ns = global.signatures.last_renewed_ns = cpu->clock.now_ns;
}

INLINE struct rule_sampler *rule_sampler_at(struct cpu_state *cpu, __u32 counters)
{
	return &cpu->rule_samplers[bounded(counters, COUNTER_IDS)];
}

/* Counts a packet that is not exempt, and may pick it for rule_sample_send(). */
INLINE void rule_sampler_count(struct cpu_state *cpu, const struct check *check)
{
	struct rule_sampler *sampler = rule_sampler_at(cpu, check->counters);

	if (unlikely(--sampler->countdown <= 0 || cpu->clock.now_ns > sampler->late_ns))
		cpu->sampled_check =
			(__u32)(((__u64)check - (__u64)cpu->checks) / sizeof(*check)) + 1;
}

/*
 * Draws the next countdown, so that samples come about a gap apart at any packet rate. Returns how
 * many packets this one stands for, or 0 if the countdown had not ended.
 */
INLINE __u32 rule_sampler_restart(struct cpu_state *cpu, __u32 counters)
{
	struct rule_sampler *sampler = rule_sampler_at(cpu, counters);
	__u64 limited = counters_at(cpu, counters)->limited.packets, now_ns = cpu->clock.now_ns;
	__u64 gap_ns = limited != sampler->limited ? global.signatures.flood_gap_ns
						   : global.signatures.quiet_gap_ns;
	__u64 seen = (__u64)(sampler->drawn - sampler->countdown), weight = sampler->weight;
	__u64 wanted = seen * gap_ns / (subtract_or_zero(now_ns, sampler->last_ns) + 1);
	bool has_ended = sampler->countdown <= 0;

	wanted -= subtract_or_zero(wanted, 4 * weight + 4);
	sampler->weight = (__u32)larger(has_ended ? (3 * weight + wanted + 1) / 4 : wanted, 1);
	sampler->countdown = sampler->drawn = 1 + cpu_random(cpu) % (2 * sampler->weight - 1);
	sampler->limited = limited;
	sampler->last_ns = now_ns;
	sampler->late_ns = now_ns + LATE_GAPS * global.signatures.quiet_gap_ns;
	return has_ended ? (__u32)larger(weight, 1) : 0;
}

/* With a slow reader, half of the ring stays free for bans. */
GLOBAL int rule_sample_send(struct cpu_state *cpu, const struct config *config, __u64 lead,
			    bool is_judged)
{
	const struct rule_config *rule;
	const struct check *check;
	struct rule_sample *sample;

	if (!cpu || !config)
		return 0;
	check = &cpu->checks[bounded(cpu->sampled_check - 1, MAX_RULES)];
	rule = &config->rules[bounded(check->rule, MAX_RULES)];
	sample = &cpu->rule_sample;
	cpu->sampled_check = 0;
	sample->weight = rule_sampler_restart(cpu, check->counters);
	if (!sample->weight || !is_judged ||
	    bpf_ringbuf_query(&weir_events, BPF_RB_AVAIL_DATA) >= EVENT_RING_BYTES / 2)
		return 0;
	fingerprint_headers(&sample->fingerprint, &cpu->packet);
	sample->fingerprint.words[0] = lead;
	sample->fingerprint.source = cpu->packet.tuple.source.high;
	sample->fingerprint.destination = cpu->packet.tuple.destination.high;
	sample->event.kind = EVENT_RULE_SAMPLE;
	sample->event.rule = rule->identity;
	sample->now_ns = cpu->clock.now_ns;
	sample->amount = cpu->packet.charges[bounded(rule->basis, BASIS_COUNT)];
	sample->key = (__u32)(check->hash >> 32);
	sample->cpu = HAS(FEATURE_REPLAY) ? 0 : (__u16)bpf_get_smp_processor_id();
	sample->is_refused = check->state >= CHECK_EXCESS;
	bpf_ringbuf_output(&weir_events, sample, sizeof(*sample), BPF_RB_NO_WAKEUP);
	return 0;
}
