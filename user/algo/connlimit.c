/* `algorithm: connections`: limits how many TCP connections a key has open at once. */
#include "algo/connlimit.h"

#include "algo/usage.h"
#include "policy/values/units.h"

static char *describe(const struct allowance *allowance)
{
	return memory_format("%s connection%s", size_format(UNIT_PACKETS, allowance->burst).text,
			     allowance->burst > 1 ? "s" : "");
}

static uint32_t extension_words(const struct rule *rule)
{
	(void)rule;
	return OPENING_CELLS + OPEN_CELLS;
}

static void compile(const struct rule *rule, struct rule_config *target)
{
	target->span_ns = rule->idle_timeout_ns;
	target->proof_tokens =
		((OPENING_CELLS + 1ull) << OPENING_TICK_SHIFT) * CONNECTION_TOKENS_A_NS;
}

/* Nothing refills here. The token clock runs only so that a TAT can say when a key expires. */
static void start(struct limit *limit, const struct allowance *allowance, struct moment now)
{
	(void)now;
	clock_run_evenly(limit, CONNECTION_TOKENS_A_NS, 1);
	limit->max_debt = (2 * allowance->rule->idle_timeout_ns + 60 * NS_PER_SECOND) *
			  CONNECTION_TOKENS_A_NS;
}

static struct key_usage read_key(const struct request *key)
{
	struct batches batches = {0};

	for (uint64_t i = 0; i < OPENING_CELLS + OPEN_CELLS; i++) {
		bool open = i >= OPENING_CELLS;
		uint64_t word = extension_read(key, i);
		uint64_t tick_ns = open ? open_tick_ns(key->rule) : 1ull << OPENING_TICK_SHIFT;
		uint64_t ticks =
			cell_ticks_left(word, key->tag, cell_now(key->rule, open, key->now_ns),
					open ? OPEN_CELLS : OPENING_CELLS);

		if (ticks)
			batches_add(&batches, (word & CELL_COUNT) << COUNT_SHIFT,
				    ticks * tick_ns - key->now_ns % tick_ns);
	}
	return usage_of_batches(key, &batches);
}

const struct algorithm_ops connlimit_ops = {
	.without_burst = "with connections, which has only a limit",
	.describe = describe,
	.tat_bits = TAT_FLAGS | TAT_LOCKED,
	.extension_words = extension_words,
	.compile = compile,
	.start = start,
	.read = read_key,
};
