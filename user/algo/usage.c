#include "algo/usage.h"

#include <math.h>
#include <sys/param.h>

/* The clock of a fleet's quota stands still until its window ends. */
uint64_t usage_wait_ns(const struct request *key, uint64_t tokens)
{
	const struct limit *limit = key->limit;
	const struct share_config *share = &key->rule->share;
	int64_t elapsed_ns = (int64_t)(key->now_ns - limit->since_ns);
	long double ns;

	if (!tokens)
		return 0;
	if (!limit->whole && !limit->fraction)
		return key->now_ns < share->rolls_ns ? share->rolls_ns - key->now_ns : USAGE_NEVER;
	if (limit->window_ns)
		ns = ceill((long double)tokens / limit->whole) * limit->window_ns -
		     (elapsed_ns > 0 ? elapsed_ns % (int64_t)limit->window_ns : elapsed_ns);
	else
		ns = ceill(tokens / (limit->whole + ldexpl(limit->fraction, -64)));
	return ns < USAGE_NEVER ? (uint64_t)ns : USAGE_NEVER;
}

static struct key_usage amounts(const struct request *key, uint64_t used)
{
	int shift = -key->rule->cost_shift;

	return (struct key_usage){
		.capacity = ldexp((double)key->limit->burst, shift),
		.used = ldexp((double)used, shift),
		.remaining = ldexp((double)(int64_t)(key->limit->burst - used), shift),
		.price = 1,
	};
}

struct key_usage usage_of_debt(const struct request *key, uint64_t debt, uint64_t most_debt)
{
	struct key_usage usage = amounts(key, debt);

	usage.retry_after_ns = usage_wait_ns(key, subtract_or_zero(debt, most_debt));
	usage.reset_after_ns = usage_wait_ns(key, debt);
	return usage;
}

void batches_add(struct batches *batches, uint64_t tokens, uint64_t life_ns)
{
	if (tokens && life_ns)
		batches->items[batches->count++] = (struct batch){tokens, life_ns};
}

static uint64_t used_after(const struct batches *batches, uint64_t delay_ns)
{
	uint64_t used = 0;

	for (size_t i = 0; i < batches->count; i++)
		used += batches->items[i].life_ns > delay_ns ? batches->items[i].tokens : 0;
	return used;
}

struct key_usage usage_of_batches(const struct request *key, const struct batches *batches)
{
	uint64_t used = used_after(batches, 0),
		 most = subtract_or_zero(key->limit->burst, key->cost);
	struct key_usage usage = amounts(key, used);

	usage.retry_after_ns = used > most ? USAGE_NEVER : 0;
	for (size_t i = 0; i < batches->count; i++) {
		uint64_t life_ns = batches->items[i].life_ns;

		usage.reset_after_ns = MAX(usage.reset_after_ns, life_ns);
		if (life_ns < usage.retry_after_ns && used_after(batches, life_ns) <= most)
			usage.retry_after_ns = life_ns;
	}
	return usage;
}
