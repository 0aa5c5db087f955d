/*
 * Time. Reading the clock costs more than all else that a packet needs, so a packet starts with
 * the last reading that any core published, and asks for the exact time only if it matters.
 */
#pragma once

#include "base.h"

/* A core is busy after this many packets in one jiffy. It then reads the clock every so often. */
#define BUSY_PACKETS  256
#define READ_INTERVAL 64

/* Stands in for the clock of a core that is known to be busy, so that no test of that is left. */
#define BUSY_CLOCK(cached_ns)                                                                      \
	((struct cpu_clock){.now_ns = (cached_ns), .packets = BUSY_PACKETS + 1})

/* Publishing takes the cache line from every other core. */
#define PUBLISH_INTERVAL_NS 50000
#define BUSY_INTERVAL_NS    1000000

static __always_inline __u64 clock_exact_ns(void)
{
	return HAS(FEATURE_REPLAY) ? global.replay_ns : bpf_ktime_get_boot_ns();
}

static __always_inline void clock_read(struct cpu_clock *clock)
{
	__u64 cached_ns;

	clock->exact = true;
	if (HAS(FEATURE_REPLAY)) {
		clock->now_ns = global.replay_ns;
		return;
	}
	cached_ns = READ_ONCE(global.cached_ns);
	clock->now_ns = bpf_ktime_get_boot_ns();
	if (clock->now_ns > cached_ns + PUBLISH_INTERVAL_NS)
		__sync_val_compare_and_swap(&global.cached_ns, cached_ns, clock->now_ns);
	if (clock->packets > BUSY_PACKETS / 2 &&
	    clock->now_ns > READ_ONCE(global.busy_ns) + BUSY_INTERVAL_NS)
		WRITE_ONCE(global.busy_ns, clock->now_ns);
}

/* Counts the packet, and says whether the cached clock is recent: from about this jiffy. */
static __always_inline bool clock_tick(struct cpu_state *cpu)
{
	struct cpu_clock *clock = &cpu->clock;
	__u32 jiffy = (__u32)bpf_jiffies64();

	clock->countdown--;
	if (likely(jiffy == clock->jiffy)) {
		clock->packets++;
		return clock->countdown > 0 && !HAS(FEATURE_REPLAY);
	}
	cpu->sampler.pace = jiffy == clock->jiffy + 1 ? clock->packets : 0;
	clock->jiffy = jiffy;
	clock->packets = 1;
	return false;
}

/* Leaves now_ns at a time that has passed. */
static __always_inline void clock_start(struct cpu_clock *clock, bool cache_is_recent)
{
	if (!cache_is_recent) {
		clock_read(clock);
		return;
	}
	clock->now_ns = READ_ONCE(global.cached_ns);
	clock->exact = false;
}

/* Changes when the cached clock or the policy does. What a core remembers holds for one stamp. */
static __always_inline __u64 stamp_of(const struct cpu_clock *clock, __u64 generation)
{
	return clock->now_ns + generation;
}

/* Only until the clock is read. It spares the express path a register. */
static __always_inline const struct config *stamp_config(const struct cpu_clock *clock, __u64 stamp)
{
	return config_of(stamp - clock->now_ns);
}

static __always_inline bool clock_is_busy(const struct cpu_clock *clock)
{
	return clock->packets > BUSY_PACKETS;
}
