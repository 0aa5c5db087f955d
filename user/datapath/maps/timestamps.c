#include "datapath/maps/timestamps.h"

#include "algo/connlimit.h"
#include "datapath/maps/tables.h"
#include "weir/timestamp.h"

#define UNSOLICITED_PERIOD_NS (20 * 86400 * NS_PER_SECOND)

struct timestamp_field {
	unsigned int shift;
	uint64_t mask;
	uint64_t margin_ticks; /* more than it lives, and than a sweep lasts */
};

static const struct timestamp_field unsolicited_field = {2 * UNSOLICITED_BITS,
							 UINT64_MAX >> 2 * UNSOLICITED_BITS, 8};
static const struct timestamp_field fragment_field = {FRAGMENT_TIME_SHIFT,
						      UINT64_MAX >> FRAGMENT_TIME_SHIFT, 1 << 11};
static const struct timestamp_field cell_field = {CELL_TICK_SHIFT, CELL_TICKS, 1024};
static const struct timestamp_field connection_field = {0, CELL_TICKS, 1024};

static __u64 read_word(const __u64 *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

/* Compare and swap, so that a value that a packet has written meanwhile is kept. */
static void replace(__u64 *word, __u64 seen, __u64 next)
{
	__atomic_compare_exchange_n(word, &seen, next, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}

static void move_up(__u64 *word, __u64 seen, const struct timestamp_field *field,
		    uint64_t now_ticks)
{
	uint64_t age = (now_ticks - (seen >> field->shift)) & field->mask;

	if (seen && age > field->margin_ticks && age < field->mask - field->margin_ticks)
		replace(word, seen,
			(seen & ~(field->mask << field->shift)) |
				((now_ticks - field->margin_ticks) & field->mask) << field->shift);
}

static void sweep_word(__u64 *word, const struct timestamp_field *field, uint64_t now_ticks)
{
	move_up(word, read_word(word), field, now_ticks);
}

static void sweep_unsolicited(struct global_state *global, uint64_t now_ns)
{
	for (size_t i = 0; i < ARRAY_SIZE(global->unsolicited); i++)
		for (size_t port = 0; port < PORT_COUNT; port++)
			sweep_word(&global->unsolicited[i][port], &unsolicited_field,
				   now_ns >> UNSOLICITED_EPOCH_SHIFT);
}

static size_t slots_of(const struct table_ref *table)
{
	return (size_t)TABLE_LINES(table->sets) * SET_WAYS;
}

int timestamps_sweep(struct datapath *datapath, struct error *err)
{
	const struct table_ref *table = &datapath->config->fragments;
	CLEANUP(view_close) struct view fragments = {0};
	uint64_t now_ns = datapath_now_ns(datapath);
	int code = view_table(&datapath->maps, table, TABLE_LINES(table->sets), &fragments, err);

	if (code)
		return code;
	for (size_t slot = 0; slot < slots_of(table); slot++)
		sweep_word(table_value(&fragments, slot), &fragment_field,
			   now_ns >> FRAGMENT_TICK_SHIFT);
	if (now_ns / UNSOLICITED_PERIOD_NS != datapath->timestamps_swept_ns / UNSOLICITED_PERIOD_NS)
		sweep_unsolicited(datapath->maps.global, now_ns);

	datapath->timestamps_swept_ns = now_ns;
	return 0;
}

int timestamps_sweep_cells(struct datapath *datapath, const struct rule_config *rule,
			   struct error *err)
{
	const uint64_t now_ns = datapath_now_ns(datapath);
	const uint32_t ticks[] = {cell_now(rule, false, now_ns), cell_now(rule, true, now_ns)};
	CLEANUP(rule_view_close) struct rule_view view = {0};
	CLEANUP(view_close) struct view connections = {0};
	int code;

	if ((code = rule_view_open(&datapath->maps, rule, &view, err)) ||
	    (code = view_table(&datapath->maps, &rule->connections,
			       TABLE_LINES(rule->connections.sets), &connections, err)))
		return code;
	for (size_t slot = 0; slot < slots_of(&rule->tables.table); slot++) {
		struct request key = {.extension = rule_view_extension(&view, slot)};

		for (size_t i = 0; i < OPENING_CELLS + OPEN_CELLS; i++)
			sweep_word(extension_word(&key, i), &cell_field, ticks[i >= OPENING_CELLS]);
	}
	for (size_t slot = 0; slot < slots_of(&rule->connections); slot++) {
		__u64 *word = table_value(&connections, slot), seen = read_word(word);

		move_up(word, seen, &connection_field, ticks[!!(seen & CELL_OPEN)]);
	}
	return 0;
}
