#include "datapath/pacing/backlog.h"

#include <sys/param.h>

#define LARGE_PACKET_BYTES 1500
#define SMALL_PACKET_BYTES 40

/* Traffic that is not paced shares the qdisc, and gets no less than from a plain fq. */
static const struct fq_size usual = {10000, 100, 10000000};

/* How much can be queued at `rate` within `delay_ns`, in the rate's unit. */
static uint64_t waiting(const struct rate *rate, uint64_t delay_ns)
{
	return rate->count ? (uint64_t)((unsigned __int128)rate->count * delay_ns / rate->period_ns)
			   : 0;
}

struct backlog backlog_of_rule(const struct rule *rule)
{
	bool bytes = rule->rate.unit == UNIT_BYTES;
	struct backlog backlog = {0};
	uint64_t most;

	if (rule->algorithm != ALGORITHM_LEAKY_BUCKET || rule->action == ACTION_COUNT)
		return backlog;
	most = waiting(&rule->rate, rule->max_delay_ns);
	for (size_t i = 0; i < rule->overrides.count; i++)
		most = MAX(most, waiting(&rule->overrides.items[i].rate, rule->max_delay_ns));
	backlog.least_packets = most / (bytes ? LARGE_PACKET_BYTES : 1) + 1;
	backlog.most_packets = most / (bytes ? SMALL_PACKET_BYTES : 1) + 1;
	backlog.all_packets = MIN(backlog.most_packets, BACKLOG_MAX_PACKETS) *
			      (rule->per ? rule->max_sources : 1 + rule->overrides.count);
	backlog.delay_ns = rule->max_delay_ns;
	return backlog;
}

void backlog_add(struct backlog *sum, const struct backlog *more)
{
	sum->least_packets = MAX(sum->least_packets, more->least_packets);
	sum->most_packets = MAX(sum->most_packets, more->most_packets);
	sum->all_packets += more->all_packets;
	sum->delay_ns = MAX(sum->delay_ns, more->delay_ns);
}

struct fq_size backlog_least_size(const struct backlog *backlog)
{
	uint32_t packets = (uint32_t)MIN(backlog->least_packets, UINT32_MAX);

	return (struct fq_size){packets, packets, (uint32_t)howmany(backlog->delay_ns, 1000)};
}

/* Twice the backlog, since two keys may hash to one fq flow, and a busy CPU sends late. */
struct fq_size backlog_ample_size(const struct backlog *backlog)
{
	return (struct fq_size){
		(uint32_t)MIN(usual.packets + 2 * backlog->all_packets, BACKLOG_MAX_PACKETS),
		(uint32_t)MIN(usual.flow_packets + 2 * backlog->most_packets, BACKLOG_MAX_PACKETS),
		usual.horizon_us + backlog_least_size(backlog).horizon_us,
	};
}
