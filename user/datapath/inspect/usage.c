#include "datapath/inspect/usage.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "weir/level.h"

/* A lock lasts microseconds, unless its core is held up. Then the copy is taken as it is. */
#define MAX_COPIES 1000

/* A copy of one slot, and the time. */
struct snapshot {
	const struct rule_config *rule;
	const struct limit *limit;
	uint64_t now_ns;
	uint64_t now_tokens;
	uint64_t tat;
	uint32_t tag;
	uint64_t extension[EXTENSION_MAX_WORDS];
};

/* What a ledger holds: amounts that each run out at once. */
struct lots {
	size_t count;
	struct lot {
		uint64_t tokens;
		uint64_t life_ns;
	} items[EXTENSION_MAX_WORDS + 1];
};

static void copy_slot(const struct rule_view *view, size_t slot, struct snapshot *seen)
{
	size_t words = view->rule->tables.extension_words, size = words * sizeof(uint64_t);
	const uint64_t *extension =
		words ? (const uint64_t *)view->extensions.data + slot * words : NULL;

	for (int i = 0; i < MAX_COPIES; i++) {
		if (extension)
			memcpy(seen->extension, extension, size);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		seen->tat = __atomic_load_n(table_value(&view->sets, slot), __ATOMIC_ACQUIRE);
		if (!extension ||
		    (!(seen->tat & TAT_LOCKED) && !memcmp(seen->extension, extension, size)))
			break;
	}
	seen->tag =
		((const struct table_set *)view->sets.data)[slot / SET_WAYS].tags[slot % SET_WAYS];
}

bool share_has_rolled_at(const struct rule_config *rule, uint64_t now_ns)
{
	return rule->share.rolls_ns && now_ns >= rule->share.rolls_ns;
}

/* Until the meter has handed out that many more. A quota's stands still until its window ends. */
static uint64_t wait_ns(const struct snapshot *seen, uint64_t tokens)
{
	const struct limit *limit = seen->limit;
	const struct share_config *share = &seen->rule->share;
	int64_t elapsed_ns = (int64_t)(seen->now_ns - limit->since_ns);
	long double ns;

	if (!tokens)
		return 0;
	if (!limit->whole && !limit->fraction)
		return seen->now_ns < share->rolls_ns ? share->rolls_ns - seen->now_ns
						      : USAGE_NEVER;
	if (limit->window_ns)
		ns = ceill((long double)tokens / limit->whole) * limit->window_ns -
		     (elapsed_ns > 0 ? elapsed_ns % (int64_t)limit->window_ns : elapsed_ns);
	else
		ns = ceill(tokens / (limit->whole + ldexpl(limit->fraction, -64)));
	return ns < USAGE_NEVER ? (uint64_t)ns : USAGE_NEVER;
}

static struct key_usage amounts(const struct snapshot *seen, uint64_t used, uint64_t withheld)
{
	int shift = -seen->rule->cost_shift;

	return (struct key_usage){
		.capacity = ldexp((double)seen->limit->burst, shift),
		.used = ldexp((double)used, shift),
		.remaining = ldexp((double)(int64_t)(seen->limit->burst - withheld), shift),
	};
}

/* The most that a key can have used, and a packet still pass. */
static uint64_t most_used(const struct snapshot *seen)
{
	uint64_t burst = seen->limit->burst;

	return seen->rule->method == METHOD_LEAKY ? burst
						  : burst - MIN(usual_cost(seen->rule), burst);
}

uint64_t warm_up_cooled(const struct rule_config *rule, const struct limit *limit, uint64_t tat,
			uint64_t now_tokens)
{
	uint64_t reading = tat & ~WARMTH_LOW_BITS, cost = usual_cost(rule);
	uint64_t floor = warmth_floor(limit, cost, warmth_of(tat)), warmth;

	if (tat_debt(limit, reading, now_tokens) > floor)
		return tat;
	warmth = warmth_after(tat, warmth_between(reading, now_tokens + floor - reading,
						  warmth_step(rule, limit)));
	return ((now_tokens + warmth_floor(limit, cost, warmth)) & ~WARMTH_LOW_BITS) |
	       warmth << WARMTH_SHIFT;
}

static struct key_usage read_bucket(const struct snapshot *seen)
{
	const struct limit *limit = seen->limit;
	uint64_t low_bits = method_low_bits(seen->rule->method);
	uint64_t debt = tat_debt(limit, seen->tat & ~low_bits, seen->now_tokens), withheld = debt;
	struct key_usage reading;

	if (seen->rule->method == METHOD_WARMING)
		withheld = tat_debt(limit,
				    warm_up_cooled(seen->rule, limit, seen->tat, seen->now_tokens) &
					    ~low_bits,
				    seen->now_tokens);
	reading = amounts(seen, debt, withheld);
	reading.retry_after_ns = wait_ns(seen, debt - MIN(debt, most_used(seen)));
	reading.reset_after_ns = wait_ns(seen, debt);
	return reading;
}

static void add_lot(struct lots *lots, uint64_t tokens, uint64_t life_ns)
{
	if (tokens && life_ns)
		lots->items[lots->count++] = (struct lot){tokens, life_ns};
}

static void list_window(const struct snapshot *seen, struct lots *lots)
{
	uint64_t debt = tat_debt(seen->limit, seen->tat & ~TAT_LOCKED, seen->now_tokens);
	uint64_t jumps = debt / WINDOW_JUMP, newest = window_sum(debt);
	size_t words = seen->tat & WINDOW_FRESH ? 0 : seen->rule->tables.extension_words;

	for (size_t word = 0; word < words; word++) {
		newest -= MIN(seen->extension[word], newest);
		if (word < jumps)
			add_lot(lots, seen->extension[word],
				wait_ns(seen, (jumps - word) * WINDOW_JUMP));
	}
	add_lot(lots, newest, wait_ns(seen, debt));
}

static void list_log(const struct snapshot *seen, struct lots *lots)
{
	uint64_t elapsed = log_elapsed(seen->limit, seen->tat, seen->now_tokens);
	uint64_t fresh = log_fresh_packets(seen->tat);

	add_lot(lots, MAX(fresh, 1) << COUNT_SHIFT, wait_ns(seen, LOG_SPAN - elapsed));
	for (size_t word = 0; !fresh && word < seen->rule->tables.extension_words; word++)
		if (seen->extension[word] > elapsed)
			add_lot(lots, 1 << COUNT_SHIFT,
				wait_ns(seen, seen->extension[word] - elapsed));
}

static void list_connections(const struct snapshot *seen, struct lots *lots)
{
	for (size_t i = 0; i < OPENING_CELLS + OPEN_CELLS; i++) {
		bool open = i >= OPENING_CELLS;
		uint64_t word = seen->extension[i], cells = open ? OPEN_CELLS : OPENING_CELLS;
		uint64_t tick_ns = open ? open_tick_ns(seen->rule) : 1ull << OPENING_TICK_SHIFT;
		uint64_t age = cell_age((uint32_t)(word >> CELL_TICK_SHIFT),
					cell_now(seen->rule, open, seen->now_ns));

		if (age <= cells && word >> CELL_TAG_SHIFT == (uint16_t)seen->tag)
			add_lot(lots, (word & CELL_COUNT) << COUNT_SHIFT,
				(cells + 1 - age) * tick_ns - seen->now_ns % tick_ns);
	}
}

static uint64_t used_after(const struct lots *lots, uint64_t delay_ns)
{
	uint64_t used = 0;

	for (size_t i = 0; i < lots->count; i++)
		used += lots->items[i].life_ns > delay_ns ? lots->items[i].tokens : 0;
	return used;
}

static struct key_usage read_ledger(const struct snapshot *seen)
{
	static void (*const list[])(const struct snapshot *, struct lots *) = {
		[METHOD_WINDOW] = list_window,
		[METHOD_LOG] = list_log,
		[METHOD_CONNECTIONS] = list_connections,
	};
	struct key_usage reading;
	struct lots lots = {0};
	uint64_t used, most = most_used(seen);

	list[seen->rule->method](seen, &lots);
	used = used_after(&lots, 0);
	reading = amounts(seen, used, used);
	reading.retry_after_ns = used > most ? USAGE_NEVER : 0;
	for (size_t i = 0; i < lots.count; i++) {
		uint64_t life_ns = lots.items[i].life_ns;

		reading.reset_after_ns = MAX(reading.reset_after_ns, life_ns);
		if (life_ns < reading.retry_after_ns && used_after(&lots, life_ns) <= most)
			reading.retry_after_ns = life_ns;
	}
	return reading;
}

static struct key_usage read_snapshot(const struct snapshot *seen)
{
	struct key_usage reading =
		seen->rule->method >= METHOD_WINDOW ? read_ledger(seen) : read_bucket(seen);

	if (!limit_admits(seen->limit, 0, usual_cost(seen->rule)))
		reading.retry_after_ns = USAGE_NEVER;
	return reading;
}

struct key_usage usage_read(const struct rule_view *view, size_t slot, uint64_t now_ns)
{
	const struct rule_config *rule = view->rule;
	struct snapshot seen = {
		.rule = rule,
		.limit = share_has_rolled_at(rule, now_ns) ? &rule->share.next
							   : rule_view_limit(view, slot),
		.now_ns = now_ns,
	};

	seen.now_tokens = token_clock(seen.limit, now_ns);
	copy_slot(view, slot, &seen);
	return read_snapshot(&seen);
}

/* As a key's next packet settles it: under its present override, and paying for a rough charge. */
static void settle(struct snapshot *seen, const struct limit *from)
{
	const struct limit *to = seen->limit;
	uint64_t low_bits = method_low_bits(seen->rule->method);
	uint64_t debt = tat_debt(from, seen->tat, token_clock(from, seen->now_ns));
	bool is_rough = seen->tat & TAT_ESTIMATED && to->flags & LIMIT_ADMITS_ON_CACHED_CLOCK;
	uint64_t most = most_used(seen) + usual_cost(seen->rule);

	if (from == to && !is_rough)
		return;
	if (from == to)
		debt += usual_cost(seen->rule);
	else if (!(to->flags & LIMIT_COUNTS_SLOTS))
		debt = MIN(debt, seen->rule->method == METHOD_LEAKY ? most : to->burst);
	seen->tat = ((seen->now_tokens + debt) & ~low_bits & ~TAT_FLAGS) |
		    (debt ? seen->tat & low_bits : 0);
}

/* A queue takes one more packet than it holds, and a cold bucket's packets cost more. */
static void count_whole(const struct snapshot *seen, struct key_usage *reading)
{
	const struct rule_config *rule = seen->rule;
	double packet = ldexp((double)usual_cost(rule), -rule->cost_shift), price = 1;
	bool is_queue = rule->method == METHOD_LEAKY && seen->limit->burst;

	if (rule->method == METHOD_WARMING) {
		uint64_t warmth =
			warmth_of(warm_up_cooled(rule, seen->limit, seen->tat, seen->now_tokens));

		price = 3.0 * WARM / (double)(WARM + 2 * warmth);
	}
	reading->capacity = floor(reading->capacity) + (is_queue ? packet : 0);
	if (is_queue && reading->remaining >= 0)
		reading->remaining += packet;
	if (reading->remaining > packet)
		reading->remaining = (reading->remaining - packet) / price + packet;
	reading->remaining = floor(MAX(reading->remaining, 0));
	if (!rule->counts_bytes && !reading->retry_after_ns) {
		reading->remaining = MAX(reading->remaining, 1);
		reading->capacity = MAX(reading->capacity, 1);
	}
}

struct key_usage usage_outlook(const struct rule_view *view, ssize_t slot, uint32_t id,
			       uint64_t now_ns)
{
	const struct rule_config *rule = view->rule;
	bool has_rolled = share_has_rolled_at(rule, now_ns);
	struct snapshot seen = {.rule = rule, .limit = &rule->limit, .now_ns = now_ns};
	struct key_usage reading;

	if (has_rolled)
		seen.limit = &rule->share.next;
	else if (id && view->limits.data && id < rule->limit_count)
		seen.limit = (const struct limit *)view->limits.data + id;
	seen.now_tokens = token_clock(seen.limit, now_ns);
	seen.tat = seen.now_tokens & ~method_low_bits(rule->method);
	if (slot >= 0) {
		copy_slot(view, (size_t)slot, &seen);
		settle(&seen, has_rolled ? seen.limit : rule_view_limit(view, (size_t)slot));
	}
	reading = read_snapshot(&seen);
	count_whole(&seen, &reading);
	return reading;
}
