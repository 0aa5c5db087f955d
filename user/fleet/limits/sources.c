/*
 * The lease of a rule with keys, such as `per: source`. The host reports its heavy keys' usage, and
 * gets back what each owes across the fleet. See sources.lua.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "fleet/limits/lease.h"
#include "policy/values/units.h"

/*
 * How long a quiet key is still asked about. It may be quiet only because it is paying off a debt,
 * which other hosts are still adding to.
 */
#define WATCH_NS (2 * NS_PER_SECOND)

/* The most keys in one request, over all rules. The rest wait for the next request. */
#define KEYS_A_REQUEST 1024

static int by_name(const void *a, const void *b)
{
	const struct watched_key *left = a, *right = b;

	return memcmp(left->key.name, right->key.name, sizeof(left->key.name));
}

static int most_used_first(const void *a, const void *b)
{
	const struct watched_key *left = a, *right = b;

	if (left->key.used != right->key.used)
		return left->key.used > right->key.used ? -1 : 1;
	return (left->until_ns < right->until_ns) - (left->until_ns > right->until_ns);
}

static void sort_watched(struct lease *lease, int (*compare)(const void *, const void *))
{
	if (lease->watched.count)
		qsort(lease->watched.items, lease->watched.count, sizeof(struct watched_key),
		      compare);
}

/* Leaves one entry for each key that is still watched, with its latest limit and all its usage. */
static void merge_watched(struct lease *lease, uint64_t now_ns)
{
	struct watched_key *items = lease->watched.items;
	size_t kept = 0;

	sort_watched(lease, by_name);
	for (size_t i = 0; i < lease->watched.count; i++) {
		if (items[i].until_ns <= now_ns)
			continue;
		if (kept && !by_name(&items[kept - 1], &items[i])) {
			uint64_t used = items[kept - 1].key.used + items[i].key.used;

			if (items[i].until_ns > items[kept - 1].until_ns)
				items[kept - 1] = items[i];
			items[kept - 1].key.used = used;
		} else {
			items[kept++] = items[i];
		}
	}
	lease->watched.count = kept;
	sort_watched(lease, most_used_first);
	lease->watched.count = MIN(kept, MAX_HEAVY_KEYS);
}

static void watch(struct lease *lease, const struct heavy_key *key, uint64_t now_ns)
{
	struct watched_key watched = {*key, now_ns + WATCH_NS};

	if (rate_equal(&key->rate, &lease->own.rate) && key->burst == lease->own.burst) {
		watched.key.rate = lease->share.rate;
		watched.key.burst = lease->share.burst;
	}
	if (lease->algorithm == ALGORITHM_LEAKY_BUCKET)
		watched.key.burst = (uint64_t)ceil(rate_a_second(&watched.key.rate) *
						   (double)lease->max_delay_ns / NS_PER_SECOND);
	if (watched.key.rate.count)
		*vector_add(&lease->watched) = watched;
}

/* Usage is sent once, so a request that is lost may count for nothing, but never twice. */
static json_t *key_row(struct heavy_key *key)
{
	json_t *row =
		json_pack("[o I I f I]",
			  json_sprintf("%016" PRIx64 "%016" PRIx64, key->name[0], key->name[1]),
			  (json_int_t)key->used, (json_int_t)key->rate.count,
			  (double)key->rate.period_ns / NS_PER_MS, (json_int_t)key->burst);

	key->used = 0;
	return row;
}

/* The algorithm's name in sources.lua, which is also part of its Redis keys. */
static const char *algorithm_name(const struct lease *lease)
{
	static const char *const names[] = {
		[ALGORITHM_TOKEN_BUCKET] = "bucket", [ALGORITHM_LEAKY_BUCKET] = "leaky",
		[ALGORITHM_FIXED_WINDOW] = "window", [ALGORITHM_SLIDING_WINDOW] = "slots",
		[ALGORITHM_SLIDING_LOG] = "log",
	};

	return lease->warm_up_ns ? "warming" : names[lease->algorithm];
}

static json_t *sources_ask(struct lease *lease, struct round *round)
{
	const char *algorithm = algorithm_name(lease);
	AUTO_FREE char *suffix = memory_format(":%s", algorithm);
	uint64_t span_ns = lease->asked_ns ? round->now_ns - lease->asked_ns : round->interval_ns;
	int key = lease_add_key(lease, "debts", suffix, round);
	json_t *rows = json_array();

	lease_add_key(lease, "expiries", suffix, round);
	for (size_t i = 0; i < round->heavy.count; i++)
		if (!strcmp(round->heavy.items[i].rule, lease->name))
			watch(lease, &round->heavy.items[i], round->now_ns);
	merge_watched(lease, round->now_ns);
	lease->asked = MIN(lease->watched.count, KEYS_A_REQUEST / round->keyed_leases);
	lease->asked_ns = round->now_ns;
	for (size_t i = 0; i < lease->asked; i++)
		json_array_append_new(rows, key_row(&lease->watched.items[i].key));
	return json_pack("{si ss sf sf sI so}", "key", key, "meter", algorithm, "span_ms",
			 (double)span_ns / NS_PER_MS, "warm_up_ms",
			 (double)lease->warm_up_ns / NS_PER_MS, "slots", (json_int_t)lease->slots,
			 "keys", rows);
}

static bool window_has_turned(const struct lease *lease, const struct heavy_key *key,
			      const struct round *round)
{
	return lease->algorithm == ALGORITHM_FIXED_WINDOW &&
	       utc_ns() % key->rate.period_ns < round->now_ns - round->sent_ns;
}

static double number_at(const json_t *array, size_t index)
{
	return json_number_value(json_array_get(array, index));
}

/*
 * take_debt() and take_steps() queue a key's debt for the kernel. They return what it owes, or 0 if
 * that will not change soon. A warm-up bucket's debt comes with its warmth.
 */
static double take_debt(const struct lease *lease, struct heavy_key key, const json_t *debt,
			struct round *round)
{
	key.debt = json_is_array(debt) ? number_at(debt, 0) : json_number_value(debt);
	key.warmth = number_at(debt, 1);
	if (lease->algorithm != ALGORITHM_FIXED_WINDOW)
		key.debt = fmax(key.debt - rate_a_second(&key.rate) *
						   (double)(round->now_ns - round->sent_ns) /
						   NS_PER_SECOND,
				0);
	if ((key.debt > 0 || key.warmth > 0) && !window_has_turned(lease, &key, round))
		*vector_add(&round->heavy) = key;
	return key.debt;
}

/* Each pair is an amount, and for how many ms at least that much counts. The largest is first. */
static double take_steps(struct watched_key *watched, const json_t *pairs, struct round *round)
{
	struct heavy_key key = watched->key;

	for (size_t i = 0; i < json_array_size(pairs); i += 2) {
		key.debt = number_at(pairs, i);
		key.until_ns = round->sent_ns + (uint64_t)fmin(number_at(pairs, i + 1) * NS_PER_MS,
							       2.0 * (double)key.rate.period_ns);
		*vector_add(&round->heavy) = key;
	}
	/* The kernel forgets within a period, so it has to be reminded of an overdraft. */
	if (number_at(pairs, 0) >= (double)key.burst / 2)
		watched->until_ns = round->now_ns + WATCH_NS;
	return number_at(pairs, 1) * NS_PER_MS < WATCH_NS ? number_at(pairs, 0) : 0;
}

static void sources_take(struct lease *lease, const struct rule_answer *answer, struct round *round)
{
	lease->is_granted = true;
	for (size_t i = 0; i < lease->asked; i++) {
		struct watched_key *watched = &lease->watched.items[i];
		const json_t *debt = json_array_get(answer->debts, i);
		double owed = lease_slides(lease) ? take_steps(watched, debt, round)
						  : take_debt(lease, watched->key, debt, round);

		/* Sync sooner while a key is near its limit, so that its rate swings less. */
		if (owed > (double)watched->key.burst / 2)
			round_hurry(round, round->interval_ns / 2);
	}
}

static json_t *sources_describe(const struct lease *lease)
{
	return json_pack("{sf sf sI}", "share", 1.0, "rate", rate_a_second(&lease->share.rate),
			 "heavy_keys", (json_int_t)lease->watched.count);
}

const struct lease_kind sources_kind = {
	.name = "sources",
	.ask = sources_ask,
	.take = sources_take,
	.describe = sources_describe,
};
