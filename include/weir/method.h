/*
 * How a rule reads its levels. Every method keeps one level for each key, which runs out by a meter
 * of weir/limit.h, so that tables treat them all alike. Some keep a ledger of more words beside it.
 */
#pragma once

#include "weir/limit.h"

enum method {
	METHOD_BUCKET, /* token bucket and fixed window */
	METHOD_WARMING,
	METHOD_LEAKY,
	METHOD_WINDOW, /* from here on they have ledgers */
	METHOD_LOG,
	METHOD_CONNECTIONS,
};

/* With a ledger, a packet, byte or connection is 8 tokens, and a level has one more flag. */
#define COUNT_SHIFT 3
#define TAT_LOCKED  4ull /* its ledger is being changed */

/* A sliding window's meter jumps by this for each slot. Below it in a debt is the window's sum. */
#define WINDOW_JUMP	 (1ull << 48)
#define WINDOW_MAX_SLOTS 60

/* A sliding log's meter runs this far in a period. */
#define LOG_SPAN	(1ull << 52)
#define LOG_MAX_PACKETS 100
#define LOG_LOW_BITS	0x3ffull

#define WARMTH_LOW_BITS 0xfffull

/* The meter of a connections rule is a clock. Its ledger is two rings of counts. */
#define CONNECTION_TOKENS_A_NS 8
#define OPENING_CELLS	       4
#define OPEN_CELLS	       5

#define EXTENSION_MAX_WORDS LOG_MAX_PACKETS

/* The bits of a level that are not part of its reading. */
static inline __attribute__((always_inline)) __u64 method_low_bits(enum method method)
{
	if (method == METHOD_WARMING)
		return WARMTH_LOW_BITS;
	if (method == METHOD_LOG)
		return LOG_LOW_BITS;
	return method >= METHOD_WINDOW ? TAT_FLAGS | TAT_LOCKED : TAT_REFUSED;
}
