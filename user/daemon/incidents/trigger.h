/*
 * Decides, from one rule's counters, when an incident opens and when it ends. Needs no kernel or
 * clock.
 *
 * A run of heavy ticks, with the gaps between them, is an episode. An episode becomes an incident
 * once its heavy ticks add up to more than a second. So the pulses of a flood are one incident.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "weir/state.h"

/* How often trigger_step() is due while trigger_is_busy(). Else once a second will do. */
#define TRIGGER_TICK_NS	 (100 * NS_PER_MS)
#define TRIGGER_QUIET_NS (30 * NS_PER_SECOND) /* with no heavy tick, which ends an episode */
#define TRIGGER_READINGS 16		      /* enough for a second of ticks */

/* A rule's counts since its trigger began. Unlike the kernel's, they never go back. */
struct reading {
	uint64_t at_ns;
	struct counter charged; /* limited, or passed with no exemption */
	struct counter limited;
	uint64_t dropped;
	uint64_t challenged;
	uint64_t by_signature;
};

struct episode {
	uint64_t start_ns;
	uint64_t heavy_ns;     /* the sum of its heavy ticks; 0 while there is no episode */
	struct reading before; /* up to a second before its start */
	struct reading last;   /* at its last heavy tick */
	double peak_pps;       /* of `charged`, over a second */
	double peak_bps;
};

/* All zeroes is a new one. */
struct trigger {
	struct rule_counters counters; /* as they were last read */
	struct reading readings[TRIGGER_READINGS];
	uint64_t steps;
	uint64_t limited_at_ns;
	struct episode episode;
	bool is_open;
};

enum trigger_change {
	TRIGGER_SAME,
	TRIGGER_OPENED,
	TRIGGER_ENDED, /* the episode keeps its figures until the next step */
};

/* `drops` is whether the rule drops what it limits; a paused or counting one does not. */
enum trigger_change trigger_step(struct trigger *trigger, const struct rule_counters *counters,
				 bool drops, uint64_t now_ns);

bool trigger_is_busy(const struct trigger *trigger, uint64_t now_ns);

static inline bool trigger_has_episode(const struct trigger *trigger)
{
	return trigger->episode.heavy_ns;
}
