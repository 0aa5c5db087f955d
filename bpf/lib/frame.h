/* Reads bytes of a frame, whichever hook it came through and whichever buffer they lie in. */
#pragma once

#include "lib/bpf.h"

enum hook {
	HOOK_XDP,
	HOOK_TC_INGRESS,
	HOOK_HANDOVER, /* tc ingress, behind XDP */
	HOOK_TC_EGRESS,
};

/* Above all headers that the parser walks; the verifier needs some bound. */
#define MAX_OFFSET 0x7fff

/*
 * `hook` and `is_plain` are constants wherever they are used, so nothing that tests them is left.
 */
struct frame {
	void *context;
	enum hook hook;
	bool is_plain; /* give up on whatever is not in the first buffer */
};

/*
 * A context field must be loaded through the bare context pointer, which clang does not know.

 */
#ifdef __bpf__ /* user space has its own */
#define CONTEXT_POINTER(context, type, field)                                                      \
	({                                                                                         \
		__u8 *pointer;                                                                     \
		asm volatile("%0 = *(u32 *)(%1 + %2)"                                              \
			     : "=r"(pointer)                                                       \
			     : "r"(context), "i"(__builtin_offsetof(type, field)));                \
		pointer;                                                                           \
	})
#endif

INLINE __u8 *frame_start(struct frame frame)
{
	if (frame.hook == HOOK_XDP)
		return CONTEXT_POINTER(frame.context, struct xdp_md, data);
	return CONTEXT_POINTER(frame.context, struct __sk_buff, data);
}

/* Of the first buffer. */
INLINE __u8 *frame_end(struct frame frame)
{
	if (frame.hook == HOOK_XDP)
		return CONTEXT_POINTER(frame.context, struct xdp_md, data_end);
	return CONTEXT_POINTER(frame.context, struct __sk_buff, data_end);
}

INLINE enum direction frame_direction(struct frame frame)
{
	return frame.hook == HOOK_TC_EGRESS ? OUTBOUND : INBOUND;
}

/* How many of the first `wanted` bytes really came. */
INLINE __u32 frame_length(struct frame frame, __u32 wanted)
{
	__u32 length;

	if (HAS(FEATURE_REPLAY)) {
		length = global.replay_length;
	} else if (frame.hook != HOOK_XDP) {
		length = ((struct __sk_buff *)frame.context)->len;
	} else {
		length = (__u32)(frame_end(frame) - frame_start(frame));
		if (unlikely(length < wanted) && !frame.is_plain)
			length = (__u32)bpf_xdp_get_buff_len(frame.context);
	}
	return length < wanted ? length : wanted;
}

INLINE bool frame_copy(struct frame frame, __u32 offset, void *to, __u32 size)
{
	if (frame.hook == HOOK_XDP)
		return !bpf_xdp_load_bytes(frame.context, offset, to, size);
	return !bpf_skb_load_bytes(frame.context, offset, to, size);
}

/* `size` bytes at `offset`, good until the next call; NULL past the frame's end. */
INLINE const void *frame_peek(struct frame frame, struct cpu_state *cpu, __u32 offset, __u32 size)
{
	__u8 *at = frame_start(frame) + (offset & MAX_OFFSET);
	opaque(at);
	if (!at)
		__builtin_unreachable();
	if (likely(at + size <= frame_end(frame)))
		return at;
	if (frame.is_plain)
		return NULL;
	return frame_copy(frame, offset, cpu->header, size) ? cpu->header : NULL;
}
