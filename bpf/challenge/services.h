/* Learns from what leaves where this host answers, and how. See struct seen_service. */
#pragma once

#include "challenge/syn_options.h"
#include "conntrack/sockets.h"
#include "lib/clock.h"

INLINE bool service_is(const struct seen_service *service, const struct address *address,
		       __u16 port, __u8 family)
{
	return service->port == port && service->family == family &&
	       address_equal(&service->address, address);
}

/* The two slots in which a service may lie. */
INLINE struct seen_service *service_slots(const struct config *config, bool is_udp,
					  const struct address *address, __u16 port)
{
	const __u64 *seed = config->seed.words;
	__u64 hash = hash_finish(seed[0] * (address->high >> 32) + seed[1] * (__u32)address->low +
				 seed[SEED_PORTS] * port);
	struct seen_service *slots =
		&global.challenge
			 .services[bounded(is_udp, 2)][bounded(hash >> 32, SERVICE_SLOTS / 2) * 2];

	opaque(slots);
	return slots;
}

/* NULL if nothing has lately answered from there. */
INLINE struct seen_service *service_find(const struct cpu_state *cpu, const struct config *config,
					 bool is_udp, const struct address *address, __u16 port)
{
	struct seen_service *service = service_slots(config, is_udp, address, port);
	__u8 family = cpu->packet.tuple.family;

	if (!service_is(service, address, port, family) &&
	    !service_is(++service, address, port, family))
		return NULL;
	return service_is_live(service, cpu->clock.now_ns) ? service : NULL;
}

/* The service that an inbound packet is for. */
INLINE struct seen_service *service_of(const struct cpu_state *cpu, const struct config *config,
				       bool is_udp)
{
	return service_find(cpu, config, is_udp, &cpu->packet.tuple.destination,
			    cpu->packet.tuple.port);
}

INLINE bool service_may_go(const struct seen_service *service, __u64 now_ns)
{
	return !service_is_live(service, now_ns) || service->kind != SERVICE_LOCAL;
}

/* The slot of a service, made for it if need be. NULL if two live local ones are in the way. */
INLINE struct seen_service *service_add(const struct cpu_state *cpu, const struct config *config,
					const struct address *address, __u16 port)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	struct seen_service *slots =
		service_slots(config, tuple->proto == IPPROTO_UDP, address, port);
	__u64 now_ns = cpu->clock.now_ns;

	if (service_is(&slots[0], address, port, tuple->family))
		return &slots[0];
	if (service_is(&slots[1], address, port, tuple->family))
		return &slots[1];
	if (service_is_live(slots, now_ns) && service_may_go(&slots[1], now_ns))
		slots++;
	else if (!service_may_go(slots, now_ns))
		return NULL;
	*slots = (struct seen_service){.address = *address, .port = port, .family = tuple->family};
	return slots;
}

INLINE void service_answered(struct seen_service *service, const struct __sk_buff *skb,
			     const struct cpu_state *cpu, enum service_kind kind)
{
	service->is_tagged = skb->vlan_present != 0;
	service->hides_tag &= service->is_tagged;
	service->kind = (__u8)kind;
	service->until_ns = cpu->clock.now_ns + SERVICE_LIFE_NS;
}

/* For a SYN-ACK or a datagram that leaves. Returns whether it can teach anything. */
INLINE bool service_is_due(const struct cpu_state *cpu, const struct config *config, bool is_udp)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	const struct seen_service *service;

	if (!HAS(FEATURE_CHALLENGE) ||
	    !port_is_in(config->challenged_ports[is_udp], tuple->source_port))
		return false;
	service = service_find(cpu, config, is_udp, &tuple->source, tuple->source_port);
	return !service || service->until_ns + NS_PER_SECOND < cpu->clock.now_ns + SERVICE_LIFE_NS;
}

GLOBAL int service_learn_udp(struct __sk_buff *skb, const struct cpu_state *cpu,
			     const struct config *config)
{
	struct seen_service *service = cpu && config
					       ? service_add(cpu, config, &cpu->packet.tuple.source,
							     cpu->packet.tuple.source_port)
					       : NULL;

	if (service && cpu)
		service_answered(service, skb, cpu, SERVICE_ELSEWHERE);
	return 0;
}

/*
 * A handshake that this namespace has under the SYN-ACK's own addresses shows a local listener. One
 * that the kernel's own cookies have answered has no socket, so there the listener has to do, and
 * only if nothing better is known.
 */
GLOBAL int service_learn_tcp(struct __sk_buff *skb, struct cpu_state *cpu,
			     const struct config *config)
{
	enum service_kind kind = SERVICE_ELSEWHERE;
	struct seen_service *service;

	if (!cpu || !config || !service_is_due(cpu, config, false) ||
	    !syn_options_read((struct frame){.context = skb, .hook = HOOK_TC_EGRESS}, cpu))
		return 0;
	if (is_sent_locally(skb) && socket_of_handshake(skb, &cpu->packet.tuple) == SOCKET_FOUND)
		kind = SERVICE_LOCAL;
	service =
		service_add(cpu, config, &cpu->packet.tuple.source, cpu->packet.tuple.source_port);
	if (!service)
		return 0;
	if (kind != SERVICE_LOCAL && is_sent_locally(skb) && !skb->sk)
		kind = service->kind
			       ?: socket_listens(skb, &cpu->packet.tuple) ? SERVICE_LOCAL
									  : kind;
	service->mss = cpu->options.mss;
	service->window = cpu->packet.window;
	service_answered(service, skb, cpu, kind);
	return 0;
}

/* Remembers whose counters the service's proofs go to. */
INLINE void service_note_challenge(struct seen_service *service, const struct cpu_state *cpu)
{
	if (unlikely(service->counters != cpu->effects.challenger))
		service->counters = cpu->effects.challenger;
	time_touch(&service->challenged_ns, cpu->clock.now_ns);
}
