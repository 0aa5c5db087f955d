/* Challenges a SYN: with a cookie where this host can take one, and else by its retransmission. */
#pragma once

#include "challenge/answer.h"
#include "challenge/cookie.h"
#include "challenge/syn_memory.h"
#include "conntrack/flow_table.h"
#include "lib/clock.h"

/* By when a valid cookie has made its connection, or never will. */
#define TRIAL_NS (30 * NS_PER_SECOND / 1000)

#define TCP_CHECKSUM_OFFSET 16

/* Ends a service's trial. Whatever has moved its flow on shows that the kernel took the cookie. */
static __noinline void trial_end(void *context, struct cpu_state *cpu, const struct config *config,
				 struct seen_service *service)
{
	__u64 entry;

	cpu->quoted = cpu->packet.tuple;
	cpu->quoted.source = service->trial.peer;
	cpu->quoted.source_port = service->trial.peer_port;
	cpu->flow.hash = service->trial.flow_hash;
	entry = flow_read_out_of_line(cpu, config, 0);
	if (flow_state(entry) == FLOW_OPEN && entry & FLOW_COOKIE &&
	    socket_state(context, &cpu->quoted) == BPF_TCP_LISTEN)
		service->failed_ns = service->trial.since_ns;
	service->trial.since_ns = 0;
}

/* A busy CPU looks only now and then whether the SYN would reach a listener. */
INLINE bool service_takes_cookies(struct frame frame, struct cpu_state *cpu,
				  const struct config *config, struct seen_service *service)
{
	__u64 now_ns = cpu->clock.now_ns, since_ns = READ_ONCE(service->trial.since_ns);
	__u32 state;

	if (service->kind != SERVICE_LOCAL ||
	    port_is_in(global.challenge.mptcp_ports, service->port) ||
	    answer_lacks_tag(frame, &cpu->packet, service))
		return false;
	if (unlikely(since_ns) && since_ns + TRIAL_NS < now_ns)
		trial_end(frame.context, cpu, config, service);
	if (service_is_resting(service, now_ns))
		return false;
	if (likely(clock_is_busy(&cpu->clock) && cpu->clock.packets % READ_INTERVAL))
		return true;
	state = socket_state(frame.context, &cpu->packet.tuple);
	if (!state)
		service->kind = SERVICE_NONE;
	return state == BPF_TCP_LISTEN;
}

/* It has only the options that the SYN had, so it is never longer. */
INLINE bool syn_ack_write(struct frame frame, struct cpu_state *cpu,
			  const struct seen_service *service, __u32 cookie)
{
	const struct packet *pkt = &cpu->packet;
	__u32 *words = cpu->answer.words;
	__u64 count = sizeof(struct tcp_header) / 4, sum = 0;

	words[5] = words[6] = words[7] = 0;
	if (cpu->options.mss)
		words[count++] = bpf_htonl(OPTION_MSS << 24 | 4 << 16 | service->mss);
	if (cookie_scale(cookie) != NO_SCALE)
		words[count++] =
			bpf_htonl(OPTION_NOP << 24 | OPTION_SCALE << 16 | 3 << 8 | OWN_SCALE);
	if (cookie & COOKIE_SACK)
		words[count++] = bpf_htonl(OPTION_NOP << 24 | OPTION_NOP << 16 |
					   OPTION_SACK_PERMITTED << 8 | 2);
	words[0] = bpf_htonl((__u32)pkt->tuple.port << 16 | pkt->tuple.source_port);
	words[1] = bpf_htonl(cookie);
	words[2] = bpf_htonl(pkt->sequence + 1);
	words[3] = bpf_htonl((__u32)count << 28 | (TCP_SYN | TCP_ACK) << 16 | service->window);
	words[4] = 0;
	UNROLLED
	for (int i = 0; i < 8; i++)
		sum += words[i];
	return answer_write(frame, cpu, (__u32)count * 4, sum, TCP_CHECKSUM_OFFSET);
}

/* Whether a cookie can stand for this SYN. An earlier connection may still have its ports. */
INLINE bool syn_fits_cookie(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	return !(cpu->packet.tuple.tcp_flags & (TCP_FIN | TCP_RST)) &&
	       answer_is_possible(frame, cpu) && syn_options_read(frame, cpu) &&
	       !cpu->options.is_signed &&
	       (!cpu->options.mss || cpu->options.mss >= cookie_mss(0)) &&
	       !flow_find(cpu, config, KEY_KIND_FLOW, &cpu->packet.tuple, INBOUND);
}

INLINE enum challenge syn_challenge(struct frame frame, struct cpu_state *cpu,
				    const struct config *config)
{
	struct seen_service *service = service_of(cpu, config, false);
	__u64 now_ns = cpu->clock.now_ns;

	if (!service || global.challenge.obstacle != OBSTACLE_NONE ||
	    !service_takes_cookies(frame, cpu, config, service) ||
	    !syn_fits_cookie(frame, cpu, config) || !answer_take(cpu, config)) {
		if (!is_one_host(cpu->packet.tuple.family, &cpu->packet.tuple.source))
			return CHALLENGE_NONE;
		if (service)
			time_touch(&service->remembered_ns, now_ns);
		syn_remember(cpu, config);
		return CHALLENGE_RETRANSMISSION;
	}
	service_note_challenge(service, cpu);
	time_touch(&global.challenge.cookie_sent_ns, now_ns);
	return syn_ack_write(frame, cpu, service,
			     cookie_make(&cpu->packet.tuple, cpu->packet.sequence,
					 now_ns >> COOKIE_EPOCH_SHIFT,
					 cookie_options(&cpu->options)))
		       ? CHALLENGE_COOKIE
		       : CHALLENGE_NONE;
}
