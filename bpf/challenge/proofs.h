/*
 * What the connection tracker tells the challenges: who has proved itself, and when cookies fail.
 */
#pragma once

#include "challenge/cookie.h"

/* For a handshake that has passed. */
GLOBAL int proof_count(struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt;
	struct seen_service *service;

	if (!cpu || !config)
		return 0;
	pkt = &cpu->packet;
	/* A new client over TCP, where UDP has just been sent there, has followed a truncation. */
	service = service_of(cpu, config, true);
	if (service && service->challenged_ns + 3 * NS_PER_SECOND > cpu->clock.now_ns &&
	    service->challenged_ns && !(pkt->exemptions & EXEMPT_KNOWN))
		counters_at(cpu, service->counters)->proven++;
	service = pkt->handshake == HANDSHAKE_COOKIE ? service_of(cpu, config, false) : NULL;
	if (!service)
		return 0;
	counters_at(cpu, service->counters)->proven++;
	time_touch(&service->until_ns, cpu->clock.now_ns + SERVICE_LIFE_NS);
	if (!service->trial.since_ns)
		service->trial = (struct cookie_trial){pkt->tuple.source, cpu->flow.hash,
						       cpu->clock.now_ns, pkt->tuple.source_port};
	return 0;
}

/* For the RST with which this host refuses a cookie's ACK. */
GLOBAL int cookie_was_refused(const struct cpu_state *cpu, const struct config *config)
{
	struct seen_service *service =
		cpu && config ? service_find(cpu, config, false, &cpu->packet.tuple.source,
					     cpu->packet.tuple.source_port)
			      : NULL;

	if (service && cpu)
		service->failed_ns = cpu->clock.now_ns;
	return 0;
}
