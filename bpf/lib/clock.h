/*
 * Time. Reading the clock costs more than all else that a packet needs, so a packet starts with
 * the cached clock, which is the last reading that any CPU published, and reads the real one only
 * if it matters.
 *
 * The cached clock is never ahead. A CPU uses it only within the jiffy in which it has itself read
 * the real one, so it is less than two jiffies behind.
 */
#pragma once

#include "lib/bpf.h"

/* A CPU is busy after this many packets in one jiffy. It then reads the clock every so often. */
#define BUSY_PACKETS  256
#define READ_INTERVAL 64

/* Publishing takes the cache line from every other CPU. */
#define PUBLISH_INTERVAL_NS 50000

INLINE __u64 clock_exact_ns(void)
{
	return HAS(FEATURE_REPLAY) ? global.replay_ns : bpf_ktime_get_boot_ns();
}

INLINE void clock_read(struct cpu_clock *clock)
{
	__u64 cached_ns = READ_ONCE(global.cached_ns);

	clock->exact = true;
	clock->now_ns = clock_exact_ns();
	if (unlikely(clock->now_ns > cached_ns + PUBLISH_INTERVAL_NS))
		compare_and_swap(&global.cached_ns, cached_ns, clock->now_ns);
}

/* Counts a packet. False if the cached clock will not do for it, and clock_restart() is due. */
INLINE bool clock_start(struct cpu_clock *clock)
{
	clock->packets++;
	if (unlikely(--clock->countdown <= 0 || (__u32)bpf_jiffies64() != clock->jiffy))
		return false;
	clock->now_ns = READ_ONCE(global.cached_ns);
	clock->exact = false;
	return true;
}

/* The sampler, which shares the countdown, sets that again. */
INLINE void clock_restart(struct cpu_state *cpu)
{
	struct cpu_clock *clock = &cpu->clock;
	__u32 jiffy = (__u32)bpf_jiffies64();

	if (jiffy != clock->jiffy) {
		cpu->sampler.pace = jiffy == clock->jiffy + 1 ? clock->packets - 1 : 0;
		clock->jiffy = jiffy;
		clock->packets = 1;
	}
	clock_read(clock);
}

INLINE bool clock_is_busy(const struct cpu_clock *clock)
{
	return clock->packets > BUSY_PACKETS;
}

/* Whether limits may go by the cached clock. A quiet CPU has the time to be exact. */
INLINE bool clock_may_lag(const struct cpu_clock *clock)
{
	return !clock->exact && clock_is_busy(clock);
}

/* Times that many CPUs would write are written at most once a second. */
INLINE void time_touch(__u64 *then_ns, __u64 now_ns)
{
	if (unlikely(READ_ONCE(*then_ns) + NS_PER_SECOND < now_ns) || !*then_ns)
		WRITE_ONCE(*then_ns, now_ns);
}
