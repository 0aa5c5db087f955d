/* What every stage needs: the feature switches, the maps and the verdicts. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "weir/state.h"

/*
 * Whether the program was loaded with any of these features of weir/features.h. It costs nothing
 * at run time: the loader finds the marker, which no real code could be since r10 is read-only, and
 * removes it together with the side that is not taken. See user/datapath/programs/specialise.h.
 */
#ifdef __bpf__ /* user space has its own */
#define HAS(features) ((features)&BUILT_FEATURES && LOADED_WITH(features))
#endif

#ifndef BUILT_FEATURES /* what clang compiles at all */
#define BUILT_FEATURES ALL_FEATURES
#endif

#define LOADED_WITH(features)                                                                      \
	({                                                                                         \
		__label__ lacks;                                                                   \
		bool has = false;                                                                  \
		asm goto("r10 = %0 ll; goto %l[lacks]" ::"i"(features)::lacks);                    \
		has = true;                                                                        \
	lacks:                                                                                     \
		has;                                                                               \
	})

/*
 * Makes clang work out afresh the addresses of these two's fields. It would else keep each one on
 * the stack for its next use, however far off, and a chain of calls has only 512 bytes of that.
 */
#define FORGET_ADDRESSES(cpu, config) asm volatile("" : "+r"(cpu), "+r"(config))

/* Keeps the loads and stores before it ahead of the like ones after it. x86 does so by itself. */
INLINE void keep_order(void)
{
#ifndef HOST_x86_64
	volatile __u32 anything = 0;

	anything = __sync_fetch_and_add(&anything, 0);
#endif
	asm volatile("" ::: "memory");
}

enum verdict {
	VERDICT_DROP,
	VERDICT_PASS,
	VERDICT_UNDECIDED,
	VERDICT_CHALLENGE, /* a drop, which its sender may get round */
};

#define NS_PER_SECOND 1000000000ull

/* user/datapath/offline.c and a fuzzer compile these headers too. */
#ifdef __bpf__
#define MAP_SECTION SEC(".maps")
#define BSS
#else
#define MAP_SECTION __attribute__((weak))
#define BSS	    __attribute__((weak))
#endif

/* The controller makes all maps, and user/datapath/maps/maps.c says what the inner ones are. */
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
} weir_cpus MAP_SECTION;

/* The whole of .bss, which the controller replaces with its own map. */
struct global_state global BSS;

struct {
	ARRAY_OF_MAPS(RANGE_MAP_IDS);
} weir_ranges MAP_SECTION;

/* One for each enum size_class. */
struct {
	ARRAY_OF_MAPS(TABLE_IDS);
} weir_keys MAP_SECTION, weir_flows MAP_SECTION, weir_known MAP_SECTION, weir_small MAP_SECTION,
	weir_other MAP_SECTION, weir_extensions MAP_SECTION;

/* Each holds one map while that is needed; see weir/ban.h, weir/fleet.h and weir/ban_table.h. */
struct {
	ARRAY_OF_MAPS(1);
} weir_bans MAP_SECTION, weir_heavy MAP_SECTION, weir_manual MAP_SECTION;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, EVENT_RING_BYTES);
} weir_events MAP_SECTION;

INLINE void *array_at(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

INLINE void *inner_at(void *outer, __u32 id, __u32 index)
{
	void *inner = array_at(outer, id);

	return likely(inner) ? array_at(inner, index) : NULL;
}

/* A replay has one thread, and its result must not depend on where that runs. */
INLINE struct cpu_state *this_cpu(void)
{
	return array_at(&weir_cpus, HAS(FEATURE_REPLAY) ? 0 : bpf_get_smp_processor_id());
}

INLINE const struct config *config_of(__u64 generation)
{
	const struct config *config = &global.configs[bounded(generation, 2)];

	/* Else clang keeps the index, and multiplies again at each use. */
	opaque(config);
	return config;
}

/* For coin tosses only: a linear congruential generator, whose top half is good. */
INLINE __u32 cpu_random(struct cpu_state *cpu)
{
	cpu->random = cpu->random * 6364136223846793005ull + 1;
	return (__u32)(cpu->random >> 32);
}

/* A size of 1 to `most`, in a form that shows it. Linux 6.1 learns nothing from a test for 0. */
INLINE __u32 bounded_size(__u64 size, __u64 most)
{
	return (__u32)bounded(size - 1, most) + 1;
}

INLINE struct rule_counters *counters_at(struct cpu_state *cpu, __u32 id)
{
	return &cpu->counters[bounded(id, COUNTER_IDS)];
}

INLINE void count_packet(struct counter *counter, const struct packet *pkt)
{
	counter->packets += pkt->segments;
	counter->bytes += pkt->bytes;
}
