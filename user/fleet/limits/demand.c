#include "fleet/limits/demand.h"

#include <math.h>
#include <stdbool.h>

#include "base/clock.h"

#define DECAY_SECONDS	 2.0
#define MIN_READING_NS	 (20 * NS_PER_MS)
#define IDLE_AFTER_NS	 (2 * NS_PER_SECOND)
#define MIN_LULL_SECONDS 0.25 /* a shorter one is a gap between bursts */

double demand_rate(const struct demand *demand)
{
	return demand->past.seconds > 0 ? demand->past.amount / demand->past.seconds : 0;
}

static double excess(const struct demand_sample *sample, double rate)
{
	return sample->amount - rate * sample->seconds;
}

/*
 * Whether a sample differs from `rate` by more than chance: three standard deviations of Poisson
 * arrivals, plus a tenth for a sender's jitter.
 */
static bool stands_out(const struct demand_sample *sample, double rate, double packet)
{
	double expected = rate * sample->seconds;

	return fabs(excess(sample, rate)) > 3 * sqrt(expected * packet) + expected / 10 + packet;
}

static bool is_a_change(const struct demand_sample *run, double rate, double packet)
{
	return stands_out(run, rate, packet) &&
	       (excess(run, rate) > 0 || run->seconds >= MIN_LULL_SECONDS);
}

static void add_reading(struct demand *demand, struct demand_sample reading, double packet)
{
	double rate = demand_rate(demand), kept = exp(-reading.seconds / DECAY_SECONDS);

	/* A long run of steady readings would hide the first that is not. */
	if ((excess(&reading, rate) > 0) != (excess(&demand->run, rate) > 0) ||
	    (stands_out(&reading, rate, packet) && !stands_out(&demand->run, rate, packet)))
		demand->run = (struct demand_sample){0};
	demand->run.amount += reading.amount;
	demand->run.seconds += reading.seconds;
	if (is_a_change(&demand->run, rate, packet)) {
		/* The run's first reading may be from both sides of the change. */
		demand->past.amount = reading.amount / reading.seconds * MIN_LULL_SECONDS;
		demand->past.seconds = MIN_LULL_SECONDS;
		demand->run = (struct demand_sample){0};
		return;
	}
	demand->past.amount = demand->past.amount * kept + reading.amount;
	demand->past.seconds = demand->past.seconds * kept + reading.seconds;
}

void demand_observe(struct demand *demand, uint64_t counter, double packet, uint64_t now_ns)
{
	if (now_ns - demand->read_ns < MIN_READING_NS)
		return;
	/* Counters are read while they move, so their difference can step back by a packet. */
	if (demand->read_ns) {
		uint64_t amount = counter > demand->counter ? counter - demand->counter : 0;

		add_reading(
			demand,
			(struct demand_sample){(double)amount,
					       (double)(now_ns - demand->read_ns) / NS_PER_SECOND},
			packet);
		if (amount)
			demand->grew_ns = now_ns;
	}
	if (now_ns - demand->grew_ns > IDLE_AFTER_NS)
		demand->past.amount = 0;
	demand->counter = counter;
	demand->read_ns = now_ns;
}
