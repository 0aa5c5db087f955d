/* What a key's level says, whatever the rule's method. Amounts are in the rule's unit. */
#pragma once

#include "datapath/maps/tables.h"

#define USAGE_NEVER UINT64_MAX

/* The times hold if the key sends nothing more, and closes no connection. */
struct key_usage {
	double capacity;	 /* the burst, the queue, the count of a period, or the limit */
	double used;		 /* can be more than that */
	double remaining;	 /* negative in debt; a cold bucket has less than is unused */
	uint64_t retry_after_ns; /* until a usual packet or a connection passes; or USAGE_NEVER */
	uint64_t reset_after_ns; /* until nothing is used; or USAGE_NEVER */
};

/* A total is slot 0. `now_ns` is on the packet path's clock, and may be in the future. */
struct key_usage usage_read(const struct rule_view *view, size_t slot, uint64_t now_ns);

/*
 * What the key's next packets would find under the override `id`. `slot` is -1 if it has none.
 * `capacity` and `remaining` are what would pass at once, and so are whole and never negative.
 */
struct key_usage usage_outlook(const struct rule_view *view, ssize_t slot, uint32_t id,
			       uint64_t now_ns);

/* Whether a quota has gone on to its next window by itself. */
bool share_has_rolled_at(const struct rule_config *rule, uint64_t now_ns);

/* A warming bucket's level, with the warmth that it has gained or lost up to `meter` booked. */
uint64_t warm_up_cooled(const struct rule_config *rule, const struct limit *limit, uint64_t tat,
			uint64_t now_tokens);
