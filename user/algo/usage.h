/*
 * A key's usage in a form that is the same for every algorithm, and the helpers from which the
 * algorithms build their `read` operation.
 */
#pragma once

#include "algo/algorithm.h"

#define USAGE_NEVER UINT64_MAX

/* Amounts are in the rule's unit. Times hold if the key sends nothing more, and closes nothing. */
struct key_usage {
	double capacity;	 /* the burst, the queue, the count of a period, or the limit */
	double used;		 /* can exceed the capacity */
	double remaining;	 /* negative in debt; a cold bucket has less than is unused */
	uint64_t retry_after_ns; /* until a usual packet or a connection passes; or USAGE_NEVER */
	uint64_t reset_after_ns; /* until nothing is used; or USAGE_NEVER */
	double price;		 /* how many times its size a packet takes of `remaining` */
	bool takes_one_more;	 /* a packet passes while anything at all remains */
};

/* How long the key's token clock takes to hand out `tokens` more. */
uint64_t usage_wait_ns(const struct request *key, uint64_t tokens);

/* The usage of a key that owes `debt`. Its next packet passes if it owes at most `most_debt`. */
struct key_usage usage_of_debt(const struct request *key, uint64_t debt, uint64_t most_debt);

/* The contents of a key's extension, as amounts that each expire at one moment. */
struct batches {
	size_t count;
	struct batch {
		uint64_t tokens;
		uint64_t life_ns;
	} items[EXTENSION_MAX_WORDS + 1];
};

void batches_add(struct batches *batches, uint64_t tokens, uint64_t life_ns);
struct key_usage usage_of_batches(const struct request *key, const struct batches *batches);
