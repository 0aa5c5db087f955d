/* What the kinds of lease have in common. */
#include <sys/param.h>
#include <sys/random.h>

#include "algo/sliding_log.h"
#include "base/clock.h"
#include "fleet/limits/lease.h"

double lease_packet(const struct lease *lease)
{
	return lease->own.rate.unit == UNIT_BYTES ? USUAL_PACKET_BYTES : 1;
}

double rate_a_second(const struct rate *rate)
{
	return (double)rate->count * NS_PER_SECOND / (double)rate->period_ns;
}

bool lease_slides(const struct lease *lease)
{
	return lease->algorithm == ALGORITHM_SLIDING_WINDOW ||
	       lease->algorithm == ALGORITHM_SLIDING_LOG;
}

uint64_t lease_even_parts(const struct lease *lease, const struct round *round)
{
	return MAX(MAX(round->expected_hosts, round->hosts),
		   lease->share.checkpoint[CHECKPOINT_HOSTS]);
}

bool lease_has_advance(const struct lease *lease, const struct round *round)
{
	return !lease->is_granted && round->now_ns < lease->advance_until_ns;
}

uint64_t claim_draw(void)
{
	uint64_t claim;

	return getrandom(&claim, sizeof(claim), GRND_INSECURE) < 0 ? boot_ns() : claim;
}

void round_hurry(struct round *round, uint64_t delay_ns)
{
	round->delay_ns = MIN(round->delay_ns, delay_ns);
}

const char *lease_unit(const struct lease *lease)
{
	return lease->own.rate.unit == UNIT_BYTES ? "bytes" : "packets";
}

int lease_add_key(const struct lease *lease, const char *what, const char *suffix,
		  struct round *round)
{
	lines_add(&round->keys, KEY_VERSION "%s:%s:%s%s", what, lease->name, lease_unit(lease),
		  suffix);
	return (int)round->keys.count;
}
