#include "daemon/incidents/trigger.h"

#include <math.h>
#include <sys/param.h>

/* Limiting is heavy from HEAVY_PPS; or from LEAST_PPS, if that is LEAST_SHARE of the traffic. */
#define HEAVY_PPS   1000
#define LEAST_PPS   100
#define LEAST_SHARE 0.1

/* After a longer wait, nobody knows for how much of it the rule was limiting. */
#define LONGEST_TICK_NS (2 * TRIGGER_TICK_NS)

/* The kernel reports a rule's limiting once a second, so within that time only ticks see more. */
#define UNREPORTED_NS (NS_PER_SECOND + TRIGGER_TICK_NS)

/* A counter that is lower than before has been reset, and is counted from 0. */
static uint64_t growth(uint64_t now, uint64_t before)
{
	return now >= before ? now - before : now;
}

static struct counter counter_growth(struct counter now, struct counter before)
{
	return (struct counter){.packets = growth(now.packets, before.packets),
				.bytes = growth(now.bytes, before.bytes)};
}

static struct reading advance(struct reading reading, const struct rule_counters *now,
			      const struct rule_counters *before, bool drops)
{
	struct counter limited = counter_growth(now->limited, before->limited);
	struct counter passed = counter_growth(now->passed, before->passed);
	struct counter exempt = counter_growth(now->exempt, before->exempt);

	reading.charged.packets +=
		limited.packets + passed.packets - MIN(exempt.packets, passed.packets);
	reading.charged.bytes += limited.bytes + passed.bytes - MIN(exempt.bytes, passed.bytes);
	reading.limited.packets += limited.packets;
	reading.limited.bytes += limited.bytes;
	reading.dropped += drops ? limited.packets : 0;
	reading.challenged += growth(now->challenged, before->challenged);
	reading.by_signature += growth(now->by_signature, before->by_signature);
	return reading;
}

/* The reading of `age` steps ago, where 1 is the last. */
static const struct reading *past(const struct trigger *trigger, uint64_t age)
{
	return &trigger->readings[(trigger->steps - age) % TRIGGER_READINGS];
}

/* The newest reading that is a second old, or else the oldest. */
static const struct reading *second_before(const struct trigger *trigger, uint64_t now_ns)
{
	uint64_t age = 1;

	while (age < MIN(trigger->steps, TRIGGER_READINGS) &&
	       now_ns - past(trigger, age)->at_ns < NS_PER_SECOND)
		age++;
	return past(trigger, age);
}

static bool is_heavy(const struct reading *from, const struct reading *to, uint64_t span_ns)
{
	double limited = (double)(to->limited.packets - from->limited.packets);
	double charged = (double)(to->charged.packets - from->charged.packets);
	double pps = limited / seconds_of(span_ns);

	return pps >= HEAVY_PPS || (pps >= LEAST_PPS && limited >= LEAST_SHARE * charged);
}

/* The whole last second must be heavy too, so that a clump of a few packets does not count. */
static void extend_if_heavy(struct trigger *trigger, const struct reading *now)
{
	const struct reading *last = past(trigger, 1), *old = second_before(trigger, now->at_ns);
	uint64_t tick_ns = MIN(now->at_ns - last->at_ns, LONGEST_TICK_NS);
	uint64_t span_ns = MAX(now->at_ns - old->at_ns, NS_PER_SECOND);
	struct episode *episode = &trigger->episode;

	if (!tick_ns || !is_heavy(last, now, now->at_ns - last->at_ns) ||
	    !is_heavy(old, now, span_ns))
		return;
	if (!trigger_has_episode(trigger))
		*episode = (struct episode){.start_ns = now->at_ns - tick_ns, .before = *old};
	episode->heavy_ns += tick_ns;
	episode->last = *now;
	episode->peak_pps =
		fmax(episode->peak_pps,
		     (double)(now->charged.packets - old->charged.packets) / seconds_of(span_ns));
	episode->peak_bps =
		fmax(episode->peak_bps,
		     8 * (double)(now->charged.bytes - old->charged.bytes) / seconds_of(span_ns));
}

static enum trigger_change judge(struct trigger *trigger, const struct reading *now)
{
	struct episode *episode = &trigger->episode;
	bool was_open = trigger->is_open;
	double limited = (double)(now->limited.packets - episode->before.limited.packets);

	if (!trigger_has_episode(trigger))
		return TRIGGER_SAME;
	/* Small bursts that are far apart must not add up to an incident. */
	if (now->at_ns - episode->last.at_ns >= TRIGGER_QUIET_NS ||
	    (!was_open && limited < LEAST_PPS * seconds_of(now->at_ns - episode->start_ns))) {
		episode->heavy_ns = 0;
		trigger->is_open = false;
		return was_open ? TRIGGER_ENDED : TRIGGER_SAME;
	}
	/* The first and the last tick are only partly heavy, so one tick does not count. */
	trigger->is_open = episode->heavy_ns > NS_PER_SECOND + TRIGGER_TICK_NS;
	return trigger->is_open && !was_open ? TRIGGER_OPENED : TRIGGER_SAME;
}

enum trigger_change trigger_step(struct trigger *trigger, const struct rule_counters *counters,
				 bool drops, uint64_t now_ns)
{
	struct reading now = {.at_ns = now_ns};

	if (trigger->steps) {
		now = advance(*past(trigger, 1), counters, &trigger->counters, drops);
		now.at_ns = now_ns;
		if (now.limited.packets != past(trigger, 1)->limited.packets)
			trigger->limited_at_ns = now_ns;
		extend_if_heavy(trigger, &now);
	}
	trigger->counters = *counters;
	trigger->readings[trigger->steps++ % TRIGGER_READINGS] = now;
	return judge(trigger, &now);
}

bool trigger_is_busy(const struct trigger *trigger, uint64_t now_ns)
{
	return trigger_has_episode(trigger) ||
	       (trigger->limited_at_ns && now_ns - trigger->limited_at_ns < UNREPORTED_NS);
}
