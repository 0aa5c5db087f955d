/* Challenges a DNS query with a truncated answer, after which a real client asks over TCP. */
#pragma once

#include "challenge/answer.h"
#include "challenge/services.h"

#define UDP_CHECKSUM_OFFSET 6

#define DNS_HEADER_BYTES    12
#define DNS_MAX_LABEL_BYTES 63
#define DNS_MAX_NAME_BYTES  255
#define DNS_MAX_LABELS	    40 /* a reverse look-up of IPv6 has 34 */
#define DNS_TYPE_AND_CLASS  4

/* In the first byte of the flags. A query has none but the last, nor any opcode. */
#define DNS_RESPONSE  0x80
#define DNS_TRUNCATED 0x02
#define DNS_RECURSE   0x01

#define QUESTION_START (UDP_HEADER_BYTES + DNS_HEADER_BYTES)
#define QUESTION_MOST  (QUESTION_START + DNS_MAX_NAME_BYTES + DNS_TYPE_AND_CLASS)

/* For the `size` bytes of a datagram in cpu->answer: where its one question ends, or 0. */
GLOBAL int dns_question_end(struct cpu_state *cpu, __u32 size)
{
	const __u8 *dns;
	__u64 at = QUESTION_START;

	if (!cpu)
		return 0;
	dns = cpu->answer.bytes + UDP_HEADER_BYTES;
	/* After the flags come the counts of questions, answers and authority records. */
	if (dns[2] & ~DNS_RECURSE || dns[4] || dns[5] != 1 || dns[6] | dns[7] | dns[8] | dns[9])
		return 0;
	for (int i = 0; i <= DNS_MAX_LABELS && at < size; i++) {
		__u8 length = cpu->answer.bytes[bounded(at, ANSWER_BYTES)];

		if (length > DNS_MAX_LABEL_BYTES)
			break;
		/* Through memory, so that the verifier takes each turn as one state. */
		WRITE_ONCE(cpu->answer.ip[0], (__u32)at + 1 + length);
		at = READ_ONCE(cpu->answer.ip[0]);
		if (!length)
			return at + DNS_TYPE_AND_CLASS <= size ? (int)at + DNS_TYPE_AND_CLASS : 0;
	}
	return 0;
}

/* Copies the datagram to cpu->answer, and returns where its question ends; 0 if it is no query. */
INLINE __u32 dns_query_read(struct frame frame, struct cpu_state *cpu)
{
	const struct packet *pkt = &cpu->packet;
	__u32 whole = pkt->end_offset - pkt->transport_offset;
	__u32 size = whole < QUESTION_MOST ? whole : QUESTION_MOST;

	if (size <= QUESTION_START || !pkt->tuple.source_port ||
	    !frame_copy(frame, pkt->transport_offset, cpu->answer.bytes,
			bounded_size(size, ANSWER_BYTES)) ||
	    bpf_ntohl(cpu->answer.words[1]) >> 16 != whole)
		return 0;
	return (__u32)dns_question_end(cpu, size);
}

/* The query up to `size`, with the bits of an answer that did not fit, and no further records. */
INLINE bool dns_truncation_write(struct frame frame, struct cpu_state *cpu, __u32 size)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	struct answer_buffer *answer = &cpu->answer;
	__u8 *dns = answer->bytes + UDP_HEADER_BYTES;

	answer->words[0] = bpf_htonl((__u32)tuple->port << 16 | tuple->source_port);
	answer->words[1] = bpf_htonl(size << 16);
	dns[2] |= DNS_RESPONSE | DNS_TRUNCATED;
	dns[3] = dns[10] = dns[11] = 0;
	__builtin_memset(&answer->bytes[bounded(size, ANSWER_BYTES)], 0, 3);
	return answer_write(frame, cpu, size,
			    (__u32)bpf_csum_diff(NULL, 0, answer->words,
						 (__u32)bounded(size + 3, ANSWER_BYTES) & ~3u, 0),
			    UDP_CHECKSUM_OFFSET);
}

/* A port answers only if a server has lately answered from it, or a socket holds it. */
INLINE enum challenge dns_challenge(struct frame frame, struct cpu_state *cpu,
				    const struct config *config)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	struct seen_service *service;
	__u32 size;

	if (!answer_is_possible(frame, cpu) || !(size = dns_query_read(frame, cpu)))
		return CHALLENGE_NONE;
	service = service_of(cpu, config, true);
	if (!service &&
	    (HAS(FEATURE_REPLAY) ||
	     (bitmap_has(global.challenge.own_addresses,
			 bounded(own_address_bit(&tuple->destination), OWN_ADDRESS_BITS)) &&
	      socket_receives(frame.context, tuple))) &&
	    (service = service_add(cpu, config, &tuple->destination, tuple->port))) {
		service->kind = SERVICE_ELSEWHERE;
		service->until_ns = cpu->clock.now_ns + NS_PER_SECOND;
	}
	if (!service || answer_lacks_tag(frame, &cpu->packet, service) || !answer_take(cpu, config))
		return CHALLENGE_NONE;
	service_note_challenge(service, cpu);
	return HAS(FEATURE_REPLAY) || dns_truncation_write(frame, cpu, size) ? CHALLENGE_TRUNCATION
									     : CHALLENGE_NONE;
}
