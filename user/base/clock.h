/* The two clocks: the boot clock, which limits run on, and UTC, which may step. */
#pragma once

#include <stdint.h>
#include <time.h>

/* Times are on the boot clock. The kernel ends each of these by itself. */
#define FOREVER_NS UINT64_MAX

#define NS_PER_MS     1000000ull
#define NS_PER_SECOND 1000000000ull
#define NS_PER_DAY    (86400 * NS_PER_SECOND)

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* The period of the kernel's timer tick. */
static inline uint64_t jiffy_ns(void)
{
	struct timespec step;

	clock_getres(CLOCK_MONOTONIC_COARSE, &step);
	return (uint64_t)step.tv_nsec;
}

static inline uint64_t boot_ns(void)
{
	return clock_ns(CLOCK_BOOTTIME);
}

static inline uint64_t utc_ns(void)
{
	return clock_ns(CLOCK_REALTIME);
}

/* The seconds from one time to a later one, rounded up; 0 if it is not later. */
static inline uint64_t seconds_until(uint64_t until_ns, uint64_t now_ns)
{
	return until_ns > now_ns ? (until_ns - now_ns - 1) / NS_PER_SECOND + 1 : 0;
}

static inline double seconds_of(uint64_t duration_ns)
{
	return (double)duration_ns / NS_PER_SECOND;
}
