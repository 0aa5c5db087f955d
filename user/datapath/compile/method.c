#include "datapath/compile/method.h"

#include <sys/param.h>

static const struct {
	uint64_t features;
	size_t span_offset; /* of the rule's field that is rule_config.span_ns, or 0 */
} methods[] = {
	[METHOD_BUCKET] = {0, 0},
	[METHOD_WARMING] = {FEATURE_WARM_UP, offsetof(struct rule, warm_up_ns)},
	[METHOD_LEAKY] = {FEATURE_PACING, offsetof(struct rule, max_delay_ns)},
	[METHOD_WINDOW] = {FEATURE_WINDOWS, 0},
	[METHOD_LOG] = {FEATURE_LOGS, 0},
	[METHOD_CONNECTIONS] = {FEATURE_CONNECTIONS | FEATURE_ESTABLISHED,
				offsetof(struct rule, idle_timeout_ns)},
};

enum method method_of(const struct rule *rule)
{
	static const enum method by_algorithm[] = {
		[ALGORITHM_SLIDING_WINDOW] = METHOD_WINDOW,
		[ALGORITHM_SLIDING_LOG] = METHOD_LOG,
		[ALGORITHM_LEAKY_BUCKET] = METHOD_LEAKY,
		[ALGORITHM_CONNECTIONS] = METHOD_CONNECTIONS,
	};

	return rule->algorithm == ALGORITHM_TOKEN_BUCKET && rule->warm_up_ns
		       ? METHOD_WARMING
		       : by_algorithm[rule->algorithm];
}

unsigned int method_shift(const struct rule *rule)
{
	if (method_of(rule) >= METHOD_WINDOW)
		return COUNT_SHIFT;
	return rule->rate.unit == UNIT_BYTES ? BYTE_SHIFT : PACKET_SHIFT;
}

/* With room to spare, since a longer ledger needs a new table, which a total cannot move to. */
static uint32_t log_words(const struct rule *rule)
{
	uint64_t most = rule->per ? rule->rate.count : LOG_MAX_PACKETS;

	for (size_t i = 0; i < rule->overrides.count; i++)
		most = MAX(most, rule->overrides.items[i].rate.count);
	return (uint32_t)MIN(howmany(MAX(most, 2) - 1, 4) * 4, EXTENSION_MAX_WORDS);
}

uint32_t method_ledger_words(const struct rule *rule)
{
	switch (method_of(rule)) {
	case METHOD_WINDOW:
		return rule->slots - 1;
	case METHOD_LOG:
		return log_words(rule);
	case METHOD_CONNECTIONS:
		return OPENING_CELLS + OPEN_CELLS;
	default:
		return 0;
	}
}

uint64_t method_compile(const struct rule *rule, struct rule_config *target)
{
	enum method method = method_of(rule);

	target->method = (uint8_t)method;
	target->cost_shift = (uint8_t)method_shift(rule);
	target->slots = (uint16_t)rule->slots;
	if (methods[method].span_offset)
		target->span_ns =
			*(const uint64_t *)((const char *)rule + methods[method].span_offset);
	if (method != METHOD_BUCKET)
		target->flags |= EXTRA_METHOD;
	return methods[method].features;
}
