#include "suggest/envelope.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"

/* A peak of so few packets in a second says nothing of a rate; the minute's does. */
#define SLOW_PEAK 2

/* A rate is never taken over less, or two packets in a row would make a huge one. */
#define SHORTEST_SPAN_S 0.1

/* Even a perfectly smooth stream gets this much of a period's worth as burst, for jitter. */
#define LEAST_BURST_SHARE 0.25

#define OCTAVE(rate)   (rate), (rate)*M_SQRT2
#define OCTAVES4(rate) OCTAVE(rate), OCTAVE((rate)*2), OCTAVE((rate)*4), OCTAVE((rate)*8)

static const double rates[RUNGS] = {
	OCTAVES4(0x1p-6), OCTAVES4(0x1p-2), OCTAVES4(0x1p2),  OCTAVES4(0x1p6),
	OCTAVES4(0x1p10), OCTAVES4(0x1p14), OCTAVES4(0x1p18), OCTAVES4(0x1p22),
};

static const uint64_t periods_ns[PERIOD_COUNT] = {NS_PER_SECOND, 60 * NS_PER_SECOND};

/* The fastest rung that is no faster than `rate`, or else the slowest rung. */
static int rung_below(double rate)
{
	return rate <= rates[0] ? 0 : MIN((int)(2 * log2(rate / rates[0])), RUNGS - 1);
}

static void levels_drain(struct levels *levels, uint64_t now_ns)
{
	double idle_s = seconds_of(now_ns - levels->time_ns);

	for (int rung = 0; rung < RUNGS; rung++)
		levels->packets[rung] = MAX(levels->packets[rung] - rates[rung] * idle_s, 0);
	levels->time_ns = now_ns;
}

void levels_cover(struct levels *levels, const struct levels *other, uint64_t now_ns)
{
	struct levels drained = *other;

	levels_drain(levels, now_ns);
	levels_drain(&drained, now_ns);
	for (int rung = 0; rung < RUNGS; rung++)
		levels->packets[rung] = MAX(levels->packets[rung], drained.packets[rung]);
}

/* Returns the packets of the period that ends now. */
static uint64_t window_add(struct stream *stream, enum period period, uint64_t now_ns,
			   uint32_t packets)
{
	uint64_t slot_ns = periods_ns[period] / WINDOW_SLOTS, sum = 0;
	uint64_t last = stream->levels.time_ns / slot_ns, current = now_ns / slot_ns;
	uint32_t *slots = stream->slots[period];

	for (uint64_t slot = last + 1; slot <= MIN(current, last + WINDOW_SLOTS); slot++)
		slots[slot % WINDOW_SLOTS] = 0;
	slots[current % WINDOW_SLOTS] += packets;
	for (int slot = 0; slot < WINDOW_SLOTS; slot++)
		sum += slots[slot];
	return sum;
}

void envelope_add(struct envelope *envelope, struct stream *stream, uint64_t now_ns,
		  uint32_t packets)
{
	for (enum period period = 0; period < PERIOD_COUNT; period++) {
		uint64_t sum = window_add(stream, period, now_ns, packets);

		envelope->peaks[period] = MAX(envelope->peaks[period], sum);
	}
	levels_drain(&stream->levels, now_ns);
	for (int rung = 0; rung < RUNGS; rung++) {
		stream->levels.packets[rung] += packets;
		envelope->bursts[rung] = MAX(envelope->bursts[rung], stream->levels.packets[rung]);
	}
}

static enum period period_of(const struct envelope *envelope)
{
	return envelope->peaks[PERIOD_SECOND] <= SLOW_PEAK ? PERIOD_MINUTE : PERIOD_SECOND;
}

uint64_t envelope_matters_until(const struct envelope *envelope, const struct stream *stream)
{
	enum period period = period_of(envelope);
	int rung = rung_below((double)envelope->peaks[period] / seconds_of(periods_ns[period]));

	return stream->levels.time_ns + periods_ns[period] +
	       (uint64_t)(stream->levels.packets[rung] / rates[rung] * NS_PER_SECOND);
}

uint64_t round_number(double value)
{
	static const uint64_t steps[] = {10, 12, 14, 15, 16, 18, 20, 22, 25, 28, 30,
					 35, 40, 45, 50, 55, 60, 70, 75, 80, 90};
	uint64_t least = (uint64_t)ceil(value - 1e-6);

	for (uint64_t scale = 1; least > steps[0]; scale *= 10)
		for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
			if (steps[i] * scale >= least)
				return steps[i] * scale;
	return least;
}

struct sizing envelope_size(const struct envelope *envelope, uint64_t duration_ns, uint64_t unseen)
{
	enum period period = duration_ns < NS_PER_SECOND ? PERIOD_SECOND : period_of(envelope);
	double period_s = seconds_of(periods_ns[period]), peak = (double)envelope->peaks[period];
	struct sizing sizing = {.period = period, .peak_rate = peak};
	double burst;

	/* In a capture shorter than the period, n packets span n - 1 gaps. */
	if (duration_ns < periods_ns[period])
		sizing.peak_rate = MAX(peak, (peak - 1) * period_s /
						     MAX(seconds_of(duration_ns), SHORTEST_SPAN_S));
	sizing.rate = round_number(sizing.peak_rate / PEAK_SHARE);

	/*
	 * At its own peak rate a stream needs a burst of two periods at most. Streams that were
	 * merged to save memory may need more, and then the rate is raised instead.
	 */
	for (;;) {
		burst = envelope->bursts[rung_below((double)sizing.rate / period_s)];
		if (burst <= 2 * (double)sizing.rate)
			break;
		sizing.rate = round_number((double)sizing.rate + 1);
		sizing.raised = true;
	}
	sizing.needed_burst = (uint64_t)ceil(burst - 1e-6) + unseen;
	sizing.burst = round_number(MAX((double)sizing.needed_burst, peak * LEAST_BURST_SHARE) /
				    PEAK_SHARE);
	return sizing;
}
