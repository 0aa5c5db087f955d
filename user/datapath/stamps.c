#include "datapath/stamps.h"

#include "datapath/tables.h"
#include "weir/level.h"
#include "weir/stamp.h"

#define ASKED_PERIOD_NS (20 * 86400 * NS_PER_SECOND)

struct stamp_field {
	unsigned int shift;
	uint64_t mask;
	uint64_t margin_ticks; /* more than it lives, and than a sweep lasts */
};

static const struct stamp_field asked_field = {2 * ASKED_BITS, UINT64_MAX >> 2 * ASKED_BITS, 8};
static const struct stamp_field fragment_field = {FRAGMENT_TIME_SHIFT,
						  UINT64_MAX >> FRAGMENT_TIME_SHIFT, 1 << 14};
static const struct stamp_field cell_field = {CELL_TICK_SHIFT, CELL_TICKS, 1024};
static const struct stamp_field place_field = {0, CELL_TICKS, 1024};

static __u64 read_word(const __u64 *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

/* What a packet has written meanwhile stays. */
static void replace(__u64 *word, __u64 seen, __u64 next)
{
	__atomic_compare_exchange_n(word, &seen, next, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}

static void move_up(__u64 *word, __u64 seen, const struct stamp_field *field, uint64_t now_ticks)
{
	uint64_t age = (now_ticks - (seen >> field->shift)) & field->mask;

	if (seen && age > field->margin_ticks && age < field->mask - field->margin_ticks)
		replace(word, seen,
			(seen & ~(field->mask << field->shift)) |
				((now_ticks - field->margin_ticks) & field->mask) << field->shift);
}

static void sweep_word(__u64 *word, const struct stamp_field *field, uint64_t now_ticks)
{
	move_up(word, read_word(word), field, now_ticks);
}

static void sweep_asked(struct shared *shared, uint64_t now_ns)
{
	for (size_t i = 0; i < ARRAY_SIZE(shared->asked); i++)
		for (size_t port = 0; port < PORT_COUNT; port++)
			sweep_word(&shared->asked[i][port], &asked_field,
				   now_ns >> ASKED_EPOCH_SHIFT);
}

/* No table holds this level, so no chore moves it up. */
static void sweep_rejections(struct datapath *datapath)
{
	const struct limit *limit = &datapath->config->rules[RULE_REJECTIONS].limit;
	__u64 *level = &datapath->maps.shared->rejections;
	__u64 seen = read_word(level);
	__u64 meter = limit_meter(limit, datapath_now_ns(datapath));

	if (!level_debt(limit, seen, meter))
		replace(level, seen, meter);
}

static size_t slots_of(const struct table_ref *table)
{
	return (size_t)TABLE_LINES(table->sets) * SET_WAYS;
}

int stamps_sweep(struct datapath *datapath, struct error *err)
{
	const struct table_ref *table = &datapath->config->notes[NOTES_FRAGMENTS];
	CLEANUP(view_close) struct view fragments = {0};
	uint64_t now_ns = datapath_now_ns(datapath);
	int code = view_table(&datapath->maps, table, TABLE_LINES(table->sets), &fragments, err);

	if (code)
		return code;
	for (size_t slot = 0; slot < slots_of(table); slot++)
		sweep_word(table_value(&fragments, slot), &fragment_field,
			   now_ns >> FRAGMENT_TICK_SHIFT);
	if (now_ns / ASKED_PERIOD_NS != datapath->stamps_swept_ns / ASKED_PERIOD_NS)
		sweep_asked(datapath->maps.shared, now_ns);
	sweep_rejections(datapath);
	datapath->stamps_swept_ns = now_ns;
	return 0;
}

int stamps_sweep_cells(struct datapath *datapath, const struct rule_config *rule, struct error *err)
{
	const uint64_t now_ns = datapath_now_ns(datapath);
	const uint32_t ticks[] = {cell_now(rule, false, now_ns), cell_now(rule, true, now_ns)};
	const struct store *store = &rule->store;
	CLEANUP(view_close) struct view ledgers = {0};
	CLEANUP(view_close) struct view places = {0};
	int code;

	if ((code = view_table(&datapath->maps, &store->ledgers, store->ledgers.sets, &ledgers,
			       err)) ||
	    (code = view_table(&datapath->maps, &rule->places, TABLE_LINES(rule->places.sets),
			       &places, err)))
		return code;
	for (size_t i = 0; i < store->ledgers.sets * sizeof(struct set) / sizeof(__u64); i++)
		sweep_word((__u64 *)ledgers.data + i, &cell_field,
			   ticks[i % (OPENING_CELLS + OPEN_CELLS) >= OPENING_CELLS]);
	for (size_t slot = 0; slot < slots_of(&rule->places); slot++) {
		__u64 *word = table_value(&places, slot), seen = read_word(word);

		move_up(word, seen, &place_field, ticks[!!(seen & CELL_OPEN)]);
	}
	return 0;
}
