/* Small tools for code that is compiled both for BPF and for the controller. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define INLINE static inline __attribute__((always_inline))

/*
 * A BPF function that is not static is verified once, however often it is called, but each call
 * costs 8 to 10 ns where returns are mitigated. So what most packets need is INLINE, and the rest
 * is GLOBAL. The verifier makes a GLOBAL function test its pointer arguments for NULL.
 */
#ifdef __bpf__
#define GLOBAL	 __attribute__((noinline))
#define UNROLLED _Pragma("unroll")
#else
#define GLOBAL static inline
#define UNROLLED
#endif

#define READ_ONCE(place)	 (*(const volatile __typeof__(place) *)&(place))
#define WRITE_ONCE(place, value) (*(volatile __typeof__(place) *)&(place) = (value))
#define likely(condition)	 __builtin_expect(!!(condition), 1)
#define unlikely(condition)	 __builtin_expect(!!(condition), 0)

/* Hides a value from the optimiser, which then can neither fold nor rearrange what led to it. */
#define opaque(variable) __asm__ volatile("" : "+r"(variable))

/* One turn of a loop that is written out. clang does not unroll loops next to HAS(). */
#define TURN(index, value, statement)                                                              \
	{                                                                                          \
		const __u64 index = value;                                                         \
		statement;                                                                         \
	}

INLINE bool compare_and_swap(__u64 *word, __u64 seen, __u64 next)
{
	return __sync_val_compare_and_swap(word, seen, next) == seen;
}

/* `index`, in a form that shows the verifier that it is below `count`. */
INLINE __u64 bounded(__u64 index, __u64 count)
{
	opaque(index);
	if (!(count & (count - 1)))
		return index & (count - 1);
	if (unlikely(index >= count))
		index = count - 1;
	opaque(index);
	return index;
}

/*
 * All ones if the top bit is set, else 0. It selects without a branch, for data that no branch
 * predictor could guess, and in loops, where each branch multiplies the verifier's work.
 */
INLINE __u64 sign_mask(__u64 value)
{
#ifdef __bpf__
	/* Written in C, clang would turn its uses into branches again. */
	__asm__("%0 s>>= 63" : "+r"(value));
	return value;
#else
	return -(value >> 63);
#endif
}

/* These two are for numbers below 2^63, and do not branch. */
INLINE __u64 larger(__u64 a, __u64 b)
{
	return a + ((b - a) & sign_mask(a - b));
}

INLINE __u64 subtract_or_zero(__u64 a, __u64 b)
{
	return (a - b) & sign_mask(b - a);
}

INLINE bool bitmap_has(const __u64 *bitmap, __u64 bit)
{
	return bitmap[bit / 64] >> bit % 64 & 1;
}

/* An atomic write takes the line from other CPUs, so it is only done once. */
INLINE void bitmap_add(__u64 *bitmap, __u64 bit)
{
	if (!bitmap_has(bitmap, bit))
		__sync_fetch_and_or(&bitmap[bit / 64], 1ull << bit % 64);
}
