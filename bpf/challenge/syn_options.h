/* Reads the TCP options of a SYN or a SYN-ACK. */
#pragma once

#include "lib/parser.h"

#define OPTION_END	      0
#define OPTION_NOP	      1
#define OPTION_MSS	      2
#define OPTION_SCALE	      3
#define OPTION_SACK_PERMITTED 4
#define OPTION_MD5	      19
#define OPTION_AUTHENTICATION 29

#define MAX_OPTION_BYTES 40
#define MAX_OPTIONS	 12 /* NOPs too; real SYNs have up to nine */
#define MAX_SCALE	 14

/* Fills cpu->options. It uses cpu->answer as its buffer. False if the header is cut short. */
INLINE bool syn_options_read(struct frame frame, struct cpu_state *cpu)
{
	const struct packet *pkt = &cpu->packet;
	__u32 start = pkt->transport_offset + sizeof(struct tcp_header);
	__u32 size = pkt->payload_offset - start;
	struct syn_options *options = &cpu->options;

	*options = (struct syn_options){.scale = NO_SCALE};
	if (!size)
		return true;
	if (size > MAX_OPTION_BYTES || pkt->payload_offset > pkt->end_offset ||
	    !frame_copy(frame, start, cpu->answer.bytes, bounded_size(size, MAX_OPTION_BYTES)))
		return false;
	/* The place goes through memory, so that the verifier takes each turn as one state. */
	for (int i = 0; i < MAX_OPTIONS && READ_ONCE(options->at) < size; i++) {
		const __u8 *option = &cpu->answer.bytes[READ_ONCE(options->at)];
		__u8 kind = option[0], length = kind == OPTION_NOP ? 1 : option[1];

		if (kind == OPTION_END || !length || options->at + length > size)
			break;
		if (kind == OPTION_MSS && length == 4)
			options->mss = (__u16)(option[2] << 8 | option[3]);
		else if (kind == OPTION_SCALE && length == 3)
			options->scale = option[2] < MAX_SCALE ? option[2] : MAX_SCALE;
		else if (kind == OPTION_SACK_PERMITTED && length == 2)
			options->sack = true;
		else if (kind == OPTION_MD5 || kind == OPTION_AUTHENTICATION)
			options->is_signed = true;
		WRITE_ONCE(options->at, (__u8)(options->at + length));
	}
	return true;
}
