/* What every stage needs: the maps, the feature switches and a few small tools. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "weir/state.h"

#define READ_ONCE(place)	 (*(const volatile __typeof__(place) *)&(place))
#define WRITE_ONCE(place, value) (*(volatile __typeof__(place) *)&(place) = (value))
#define likely(condition)	 __builtin_expect(!!(condition), 1)
#define unlikely(condition)	 __builtin_expect(!!(condition), 0)

/*
 * A function that is not static is verified once, whoever calls it, but a call costs up to 10 ns
 * where returns are mitigated. The paths that a flood takes are therefore inline.
 *
 * Linux 6.1 verifies such a function even if only removed code calls it, so a large one starts by
 * testing its own feature. The frames of any chain of calls, live or not, each rounded up to 32
 * bytes, must fit in 512. Newer kernels may allow more; scripts/vm-test tells.
 */
#define GLOBAL __attribute__((noinline))

/* Keeps the loads and stores before it ahead of the like ones after it. x86 does so by itself. */
static __always_inline void keep_order(void)
{
#ifndef HOST_x86_64
	volatile __u32 anything = 0;

	anything = __sync_fetch_and_add(&anything, 0);
#endif
	asm volatile("goto +0" ::: "memory");
}

enum verdict {
	VERDICT_DROP,
	VERDICT_PASS,
	VERDICT_UNDECIDED,
};

#define NS_PER_SECOND 1000000000ull

const volatile __u64 features = 0;

#define HAS(feature) (features & (feature))

/* The controller makes all maps, and user/datapath/maps.c says what the inner ones are. */
#define ARRAY_OF_MAPS(entries)                                                                     \
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                                  \
	__uint(key_size, sizeof(__u32));                                                           \
	__uint(value_size, sizeof(__u32));                                                         \
	__uint(max_entries, entries)

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct cpu_state));
	__uint(max_entries, 1);
} weir_cores SEC(".maps");

/* The whole of .bss, which the controller replaces with its own map. */
struct global_state global;

struct {
	ARRAY_OF_MAPS(RANGE_MAP_IDS);
} weir_books SEC(".maps");

struct {
	ARRAY_OF_MAPS(TABLE_IDS);
} weir_default SEC(".maps"), weir_page SEC(".maps"), weir_other SEC(".maps");

/* Each holds a hash map while some rule needs it; see weir/ban.h and weir/fleet.h. */
struct {
	ARRAY_OF_MAPS(1);
} weir_bans SEC(".maps"), weir_heavy SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, EVENT_RING_BYTES);
} weir_events SEC(".maps");

static __always_inline void *array_at(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline void *inner_at(void *outer, __u32 id, __u32 index)
{
	void *inner = array_at(outer, id);

	return inner ? array_at(inner, index) : NULL;
}

/* `index`, in a form that shows the verifier that it is below `count`. */
static __always_inline __u64 bounded(__u64 index, __u64 count)
{
	barrier_var(index);
	if (!(count & (count - 1)))
		return index & (count - 1);
	if (index >= count)
		index = count - 1;
	barrier_var(index);
	return index;
}

/* The same for a size of 1 to `most`. Linux 6.1 learns nothing from a test for 0. */
static __always_inline __u32 bounded_size(__u64 size, __u64 most)
{
	return (__u32)bounded(size - 1, most) + 1;
}

/*
 * `i + 1`, for a loop's last step. Before Linux 6.7 the verifier says "back-edge" of a loop that
 * comes round to its test without a jump, as clang may lay one out. This jump costs nothing: the
 * kernel removes it.
 */
static __always_inline int loop_next(int i)
{
	i++;
	asm volatile("goto +0" : "+r"(i));
	return i;
}

/* All ones if the top bit is set, else 0. Written in C, clang would turn its uses into branches. */
static __always_inline __u64 sign_mask(__u64 value)
{
	asm("%0 s>>= 63" : "+r"(value));
	return value;
}

/* Linux 6.1 does not know that a port still has 16 bits after its bytes are swapped. */
static __always_inline __u64 port_index(__u16 port)
{
	return bounded(port, 1 << 16);
}

static __always_inline bool port_is_in(const __u64 *bitmap, __u16 port)
{
	return bitmap[port_index(port) / 64] >> (port % 64) & 1;
}

static __always_inline void count_packet(struct counter *counter, const struct packet *pkt)
{
	counter->packets += pkt->segments;
	counter->bytes += pkt->bytes;
}

/* NULL for an interface that weir is not attached to, as in a replay. */
static __always_inline const struct interface_info *link_find(__u32 ifindex)
{
	for (__u32 i = 0; i < INTERFACE_PROBES; i++) {
		const struct interface_info *link =
			&global.interfaces[(ifindex + i) % INTERFACE_SLOTS];

		if (link->ifindex == ifindex)
			return link;
	}
	return NULL;
}

static __always_inline __u32 interface_group(__u32 ifindex)
{
	const struct interface_info *link = link_find(ifindex);

	return link ? link->group : 0;
}

static __always_inline const struct config *config_of(__u64 generation)
{
	return &global.configs[bounded(generation, 2)];
}
