/* The matches that no table can answer, and so are tried rule by rule: list files and payloads. */
#pragma once

#include "filter/classifier.h"

/* The verifier walks each turn of a loop, so further payloads cost a call each. */
#define INLINE_PAYLOADS 2

INLINE bool files_match(const struct config *config, __u32 index, __u32 family,
			const struct address *remote)
{
	const struct file_list *from, *except;
	__u64 at = bounded(index, MAX_RULES);

	from = &config->files[FILES_FROM + at];
	except = &config->files[FILES_EXCEPT + at];
	if (from->digest && !tree_lookup(config, from->trees, family, remote) &&
	    !tree_lookup(config, config->rules[at].from, family, remote))
		return false;
	return !tree_lookup(config, except->trees, family, remote);
}

INLINE bool payload_equals(const struct payload_config *payload, const __u64 *window)
{
	return !(((window[0] ^ payload->words[0]) & payload->masks[0]) |
		 ((window[1] ^ payload->words[1]) & payload->masks[1]));
}

/* What a receiver keeps of a first fragment: the next one fills the rest of its last 8 bytes. */
INLINE __u32 first_fragment_end(const struct packet *pkt)
{
	return pkt->end_offset - (pkt->end_offset - pkt->transport_offset) % 8;
}

/*
 * A first fragment that ends before the pattern does would hide it, and so counts as having it. An
 * aggregate goes by its first datagram. Over IPv6, Linux takes a UDP length of 0 for all there is.
 */
INLINE bool payload_matches(struct frame frame, struct cpu_state *cpu,
			    const struct payload_config *payload)
{
	const struct packet *pkt = &cpu->packet;
	__u32 end = pkt->payload_offset + payload->end;
	const __be16 *udp;
	const __u64 *window;

	if (pkt->flags & PACKET_LATER_FRAGMENT)
		return false;
	if (frame.hook != HOOK_XDP && pkt->segments > 1 &&
	    payload->end > ((struct __sk_buff *)frame.context)->gso_size)
		return false;
	udp = frame_peek(frame, cpu, pkt->transport_offset, UDP_HEADER_BYTES);
	if (!udp || (udp[2] && bpf_ntohs(udp[2]) < UDP_HEADER_BYTES + payload->end))
		return false;
	if (pkt->flags & PACKET_FIRST_FRAGMENT && end > first_fragment_end(pkt))
		return true;
	if (end > pkt->end_offset)
		return false;
	window = frame_peek(frame, cpu, end - PAYLOAD_WINDOW, PAYLOAD_WINDOW);
	return window && payload_equals(payload, window);
}

/* Tries the next rule of cpu->residual, and says whether more are left. */
GLOBAL int files_try_next(struct rule_set *set, struct cpu_state *cpu, const struct config *config,
			  __u32 direction)
{
	const struct tuple *tuple;
	__u32 index;

	if (!set || !cpu || !config)
		return false;
	tuple = &cpu->packet.tuple;
	index = rule_set_pop(&cpu->residual);
	if (!files_match(config, index, tuple->family,
			 direction == INBOUND ? &tuple->source : &tuple->destination))
		rule_set_remove(set, index);
	return !rule_set_is_empty(&cpu->residual);
}

/* Removes from `set` the rules whose files do not let them match. */
INLINE void keep_by_files(struct rule_set *set, struct cpu_state *cpu, const struct config *config,
			  enum direction direction)
{
	rule_set_intersect(&cpu->residual, set, &config->with_files);
	if (!rule_set_is_empty(&cpu->residual))
		REPEAT_FOR_RULES(files_try_next(set, cpu, config, direction));
}

/* Tries the payload of the next rule of cpu->residual, and says whether more are left. */
INLINE bool payloads_try_next(struct frame frame, struct cpu_state *cpu,
			      const struct config *config)
{
	__u32 index = rule_set_pop(&cpu->residual);

	if (!payload_matches(frame, cpu, &config->rules[index].payload))
		rule_set_remove(&cpu->evaluation.unasked, index);
	return !rule_set_is_empty(&cpu->residual);
}

GLOBAL int payloads_try_next_at_xdp(struct xdp_md *context, struct cpu_state *cpu,
				    const struct config *config)
{
	return cpu && config &&
	       payloads_try_next((struct frame){.context = context, .hook = HOOK_XDP}, cpu, config);
}

GLOBAL int payloads_try_next_at_tc(struct __sk_buff *context, struct cpu_state *cpu,
				   const struct config *config)
{
	return cpu && config &&
	       payloads_try_next((struct frame){.context = context, .hook = HOOK_TC_INGRESS}, cpu,
				 config);
}

INLINE void keep_by_payloads(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	rule_set_intersect(&cpu->residual, &cpu->evaluation.unasked, &config->with_payload);
	if (rule_set_is_empty(&cpu->residual))
		return;
	for (int i = 0; i < INLINE_PAYLOADS; i++)
		if (!payloads_try_next(frame, cpu, config))
			return;
	REPEAT_FOR_RULES(frame.hook == HOOK_XDP
				 ? payloads_try_next_at_xdp(frame.context, cpu, config)
				 : payloads_try_next_at_tc(frame.context, cpu, config));
}

/* Sets cpu->evaluation.unasked to the rules that match the packet. */
INLINE void classify(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	struct rule_set *set = &cpu->evaluation.unasked;

	classify_headers(set, config, &cpu->packet, frame_direction(frame));
	classify_details(set, config, &cpu->packet);
	if (unlikely(cpu->packet.control))
		rule_set_keep(set, &config->naming[bounded(cpu->packet.control, CONTROL_KINDS)]);
	if (HAS(FEATURE_UNCACHEABLE) && rule_sets_meet(set, &config->uncacheable))
		cpu->packet.is_uncacheable = true;
	if (HAS(FEATURE_PAYLOADS))
		keep_by_payloads(frame, cpu, config);
	if (HAS(FEATURE_RULE_FILES))
		keep_by_files(set, cpu, config, frame_direction(frame));
}
