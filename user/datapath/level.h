/* What a key's level says, whatever the rule's method. Amounts are in the rule's unit. */
#pragma once

#include "datapath/tables.h"

#define LEVEL_NEVER UINT64_MAX

/* The times hold if the key sends nothing more, and closes no connection. */
struct level_reading {
	double capacity;	 /* the burst, the queue, the count of a period, or the limit */
	double used;		 /* can be more than that */
	double remaining;	 /* negative in debt; a cold bucket has less than is unused */
	uint64_t retry_after_ns; /* until a usual packet or a connection passes; or LEVEL_NEVER */
	uint64_t reset_after_ns; /* until nothing is used; or LEVEL_NEVER */
};

/* A total is slot 0. `now_ns` is on the packet path's clock, and may be in the future. */
struct level_reading level_read(const struct store_view *view, size_t slot, uint64_t now_ns);

/*
 * What the key's next packets would find under the override `id`. `slot` is -1 if it has none.
 * `capacity` and `remaining` are what would pass at once, and so are whole and never negative.
 */
struct level_reading level_outlook(const struct store_view *view, ssize_t slot, uint32_t id,
				   uint64_t now_ns);

/* Whether a quota has gone on to its next window by itself. */
bool level_has_rolled(const struct rule_config *rule, uint64_t now_ns);

/* A warming bucket's level, with the warmth that it has gained or lost up to `meter` booked. */
uint64_t level_cooled(const struct rule_config *rule, const struct limit *limit, uint64_t level,
		      uint64_t meter);
