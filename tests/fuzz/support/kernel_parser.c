/* Stands in for the kernel under bpf/lib/parser.h: a context, its buffers, and three helpers. */
#include "arrival.h"

#include <stdlib.h>
#include <string.h>

#define HAS(feature) ((feature) & ~(__u64)FEATURE_REPLAY)

#include "lib/bpf.h"

#define IFINDEX 7

static const struct arrival *current;
static struct {
	__u8 *data;
	__u8 *data_end;
} buffer;

static long load_bytes(const void *context, __u32 offset, void *to, __u32 size)
{
	if ((__u64)offset + size > current->length)
		return -1;
	memcpy(to, current->data + offset, size);
	return 0;
}

#define CONTEXT_POINTER(context, type, field)		  buffer.field
#define bpf_xdp_get_buff_len(context)			  current->length
#define bpf_skb_load_bytes_relative(context, offset, ...) ((offset) >= current->linear)
#define bpf_xdp_load_bytes				  load_bytes
#define bpf_skb_load_bytes(context, ...)		  load_bytes(NULL, __VA_ARGS__)

/* BPF reads headers wherever they lie. */
#pragma clang attribute push(__attribute__((no_sanitize("alignment"))), apply_to = function)
#include "lib/parser.h"
#pragma clang attribute pop

enum parsed kernel_parse(const struct arrival *arrival, struct packet *pkt)
{
	static struct cpu_state cpu;
	struct xdp_md xdp = {.ingress_ifindex = IFINDEX};
	struct __sk_buff skb = {.ifindex = IFINDEX,
				.len = arrival->length,
				.vlan_present = arrival->has_lifted_tag,
				.protocol = bpf_htons(arrival->bare_type),
				.gso_size = arrival->segment_size};
	enum parsed parsed;

	current = arrival;
	buffer.data = memcpy(malloc(arrival->linear), arrival->data, arrival->linear);
	buffer.data_end = buffer.data + arrival->linear;
	global.least_generic_mtu = arrival->is_generic ? arrival->segment_size : ~0U;
	global.has_raw_ip = arrival->bare_type != 0;
	global.interfaces[IFINDEX] = (struct interface_info){
		.ifindex = IFINDEX,
		.mtu = arrival->segment_size,
		.ingress = arrival->is_generic ? INGRESS_GENERIC : INGRESS_NATIVE,
		.raw_ip = arrival->bare_type != 0,
	};
	/* A core still holds the packet before, which must not show in this one. */
	memset(&cpu.packet, 0xa5, sizeof(cpu.packet));
	parsed = parse(arrival->at_tc ? (struct frame){&skb, HOOK_TC_INGRESS}
				      : (struct frame){&xdp, HOOK_XDP},
		       &cpu);
	free(buffer.data);
	*pkt = cpu.packet;
	return parsed;
}
