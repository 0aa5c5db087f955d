/* A frame as it reaches a hook, and the two readings of it that must agree. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "weir/packet.h"

struct arrival {
	const uint8_t *data;
	uint32_t length;
	uint32_t linear; /* bytes in the first buffer */
	bool at_tc;
	bool is_generic;       /* XDP, on a link whose MTU is `segment_size` */
	bool has_lifted_tag;   /* tc: the kernel has moved a VLAN tag out of the frame */
	uint16_t bare_type;    /* tc: the type of a frame with no Ethernet header, or 0 */
	uint16_t segment_size; /* tc: of an aggregate's payload, or 0 */
};

/* kernel_parser.c is bpf/lib/parser.h, compiled for user space. */
enum parsed kernel_parse(const struct arrival *arrival, struct packet *pkt);

/* model_parser.c shares no code with it. */
enum parsed model_parse(const struct arrival *in, struct packet *pkt);
