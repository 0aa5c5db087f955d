/*
 * Which token buckets a stream of packets fits. The stream runs through one bucket for each rung
 * of a ladder of rates, and the deepest that each ever gets is the least burst for that rate.
 * Times count from the capture's start.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* From 1 in 64 s to 47 million a second, each the square root of 2 above the last. */
#define RUNGS	     64
#define WINDOW_SLOTS 10

/* The share of a limit that the peak takes. */
#define PEAK_SHARE 0.7

enum period {
	PERIOD_SECOND,
	PERIOD_MINUTE,
	PERIOD_COUNT,
};

/* The depth of each rung's bucket at one time. */
struct levels {
	uint64_t time_ns;
	double packets[RUNGS];
};

/* The present state of one stream of packets. All zeroes is idle. */
struct stream {
	struct levels levels;
	uint32_t slots[PERIOD_COUNT][WINDOW_SLOTS];
};

/* The worst of one or more streams. All zeroes has seen nothing. */
struct envelope {
	double bursts[RUNGS];
	uint64_t peaks[PERIOD_COUNT]; /* the most packets in such a period */
};

struct sizing {
	enum period period;
	uint64_t rate; /* packets in a period */
	uint64_t burst;
	double peak_rate; /* in the same unit */
	uint64_t needed_burst;
	bool raised; /* the rate is above what the peak asks, or the burst would be huge */
};

/* Raises `levels` to `other` wherever that is deeper, as both stand at `now_ns`. */
void levels_cover(struct levels *levels, const struct levels *other, uint64_t now_ns);

void envelope_add(struct envelope *envelope, struct stream *stream, uint64_t now_ns,
		  uint32_t packets);

/* The time after which a stream that stays idle no longer affects the envelope's sizing. */
uint64_t envelope_matters_until(const struct envelope *envelope, const struct stream *stream);

/* A round rate and burst that every stream fits, even with `unseen` more packets at any time. */
struct sizing envelope_size(const struct envelope *envelope, uint64_t duration_ns, uint64_t unseen);

/* The least round number that is no less than `value`. */
uint64_t round_number(double value);
