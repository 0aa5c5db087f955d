/* The matches that no table can answer, and so are tried rule by rule: list files and payloads. */
#pragma once

#include "match.h"

#define UDP_HEADER_BYTES 8

GLOBAL int files_match(const struct config *config, __u32 index, __u32 family,
		       const struct address *remote)
{
	const struct file_list *from, *except;
	__u64 at = bounded(index, MAX_RULES);

	if (!config || !remote)
		return false;
	from = &config->files[FILES_FROM + at];
	except = &config->files[FILES_EXCEPT + at];
	if (from->digest && !tree_lookup(config, from->trees, family, remote) &&
	    !tree_lookup(config, config->rules[at].from, family, remote))
		return false;
	return !tree_lookup(config, except->trees, family, remote);
}

static __always_inline bool payload_equals(const struct payload_config *payload,
					   const __u64 *window)
{
	return !(((window[0] ^ payload->words[0]) & payload->masks[0]) |
		 ((window[1] ^ payload->words[1]) & payload->masks[1]));
}

/* What a receiver keeps of a first fragment: the next one fills the rest of its last 8 bytes. */
static __always_inline __u32 first_fragment_end(const struct packet *pkt)
{
	return pkt->end_offset - (pkt->end_offset - pkt->transport_offset) % 8;
}

/*
 * A first fragment that ends before the pattern does would hide it, and so counts as having it. An
 * aggregate goes by its first datagram. Over IPv6, Linux takes a UDP length of 0 for all there is.
 */
static __always_inline bool payload_matches(struct frame frame, struct cpu_state *cpu,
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

static __always_inline int sift_payload(struct frame frame, struct cpu_state *cpu,
					const struct config *config)
{
	__u32 index;

	if (!cpu || !config)
		return 0;
	index = rule_set_pop(&cpu->sifting);
	cpu->unrepeatable = true;
	if (!payload_matches(frame, cpu, &config->rules[index].payload))
		rule_set_remove(&cpu->matching, index);
	return 0;
}

GLOBAL int sift_payload_at_xdp(struct xdp_md *context, struct cpu_state *cpu,
			       const struct config *config)
{
	return sift_payload((struct frame){context, HOOK_XDP}, cpu, config);
}

GLOBAL int sift_payload_at_tc(struct __sk_buff *context, struct cpu_state *cpu,
			      const struct config *config)
{
	return sift_payload((struct frame){context, HOOK_TC_INGRESS}, cpu, config);
}

GLOBAL int sift_files(struct cpu_state *cpu, const struct config *config, __u32 direction)
{
	const struct tuple *tuple;
	__u32 index;

	if (!cpu || !config)
		return 0;
	tuple = &cpu->packet.tuple;
	index = rule_set_pop(&cpu->sifting);
	if (!files_match(config, index, tuple->family,
			 direction == INBOUND ? &tuple->source : &tuple->destination))
		rule_set_remove(&cpu->matching, index);
	return 0;
}

/* Leaves in core->matching the rules that match in all but their payloads. */
GLOBAL int rules_select_by_headers(struct cpu_state *cpu, const struct config *config,
				   __u32 direction)
{
	const struct packet *pkt;

	if (!cpu || !config)
		return 0;
	pkt = &cpu->packet;
	cpu->matching =
		rules_matching(config, pkt, (enum direction)bounded(direction, DIRECTION_COUNT),
			       HAS(FEATURE_LENGTHS) ? pkt->bytes / pkt->segments : 0);
	if (!HAS(FEATURE_RULE_FILES))
		return 0;
	cpu->sifting = cpu->matching;
	rule_set_keep(&cpu->sifting, &config->with_files);
	for (int i = 0; i < rules_at_most() && !rule_set_is_empty(&cpu->sifting); i = loop_next(i))
		sift_files(cpu, config, direction);
	return 0;
}

GLOBAL int rules_sift_at_xdp(struct xdp_md *context, struct cpu_state *cpu,
			     const struct config *config)
{
	for (int i = 0; cpu && i < rules_at_most() && !rule_set_is_empty(&cpu->sifting);
	     i = loop_next(i))
		sift_payload_at_xdp(context, cpu, config);
	return 0;
}

GLOBAL int rules_sift_at_tc(struct __sk_buff *context, struct cpu_state *cpu,
			    const struct config *config)
{
	for (int i = 0; cpu && i < rules_at_most() && !rule_set_is_empty(&cpu->sifting);
	     i = loop_next(i))
		sift_payload_at_tc(context, cpu, config);
	return 0;
}

/* Leaves in core->matching the rules that match. */
static __always_inline void rules_select(struct frame frame, struct cpu_state *cpu,
					 const struct config *config)
{
	rules_select_by_headers(cpu, config, frame_direction(frame));
	if (!HAS(FEATURE_PAYLOADS))
		return;
	cpu->sifting = cpu->matching;
	rule_set_keep(&cpu->sifting, &config->with_payload);
	if (frame.hook == HOOK_XDP)
		rules_sift_at_xdp(frame.context, cpu, config);
	else
		rules_sift_at_tc(frame.context, cpu, config);
}
