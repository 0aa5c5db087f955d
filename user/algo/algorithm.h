/*
 * The controller's side of each algorithm in weir/algorithm.h: a table of operations that check a
 * rate, compile it, describe it and read a key's usage back.
 *
 * Nothing here needs the kernel, so both user/policy and user/datapath can call it.
 */
#pragma once

#include "algo/request.h"
#include "policy/policy.h"

/* A rule's own rate and burst, or an override's. */
struct allowance {
	struct rate rate;
	uint64_t burst;
	const struct rule *rule; /* for its algorithm, and the keys of that */
};

struct moment {
	uint64_t boot_ns;
	uint64_t utc_ns;
};

struct key_usage;

struct algorithm_ops {
	/* Why `burst` has no effect with it, as the end of a sentence; NULL if it has one. */
	const char *without_burst;
	/* Checks the rule's own rate, and each override's. NULL if any rate will do. */
	int (*check_rate)(const struct rule *rule, const struct rate *rate, struct error *err);
	/* Describes a rate other than 0, for people. The caller frees the text. */
	char *(*describe)(const struct allowance *allowance);

	/* The low bits of a key's TAT that the algorithm uses for its own flags. */
	uint16_t tat_bits;
	/*
	 * How many words a key needs beside its TAT. NULL if none; otherwise the algorithm counts
	 * in whole packets, bytes or connections.
	 */
	uint32_t (*extension_words)(const struct rule *rule);
	/* Fills in the fields of `target` that only this algorithm reads. May be NULL. */
	void (*compile)(const struct rule *rule, struct rule_config *target);
	/* Starts the token clock of `limit`, in which only the burst has been set so far. */
	void (*start)(struct limit *limit, const struct allowance *allowance, struct moment now);

	/* What a key has used. The request is for one usual packet, on a copy of the key's slot. */
	struct key_usage (*read)(const struct request *key);
};

#define ALGORITHM_OPS(NAME, name, word) extern const struct algorithm_ops name##_ops;
ALGORITHMS(ALGORITHM_OPS)
#undef ALGORITHM_OPS

/* The algorithm that the kernel runs: a token bucket with `warm-up` is ALGORITHM_WARM_UP. */
enum algorithm algorithm_of(const struct rule *rule);
const struct algorithm_ops *algorithm_ops(enum algorithm algorithm);
const struct algorithm_ops *rule_ops(const struct rule *rule);

/* One packet, byte or connection of the rule costs 2^shift tokens. */
unsigned int algorithm_cost_shift(const struct rule *rule);
uint32_t algorithm_extension_words(const struct rule *rule);

/* The cost shift of an algorithm that has no extension. */
static inline unsigned int unit_shift(enum rate_unit unit)
{
	return unit == UNIT_BYTES ? BYTE_SHIFT : PACKET_SHIFT;
}

/* token_clock.c, for `start`. With a rate of 0 the token clock stands still. */
void clock_run_evenly(struct limit *limit, uint64_t tokens, uint64_t period_ns);
void clock_run_in_jumps(struct limit *limit, uint64_t tokens, uint64_t window_ns,
			struct moment now);
uint64_t allowance_tokens(const struct allowance *allowance);

/* rate_checks.c, for `check_rate`. */
int check_rate_is_whole(const struct rule *rule, const struct rate *rate, struct error *err);
int check_rate_over_span(const struct rate *rate, const char *key, uint64_t span_ns,
			 struct error *err);
int check_period_for_fleet(const struct rule *rule, const struct rate *rate, struct error *err);
