#include "algo/algorithm.h"

#define ROW(NAME, name, word) [ALGORITHM_##NAME] = &name##_ops,

static const struct algorithm_ops *const algorithms[ALGORITHM_COUNT] = {ALGORITHMS(ROW)};

enum algorithm algorithm_of(const struct rule *rule)
{
	return rule->algorithm == ALGORITHM_TOKEN_BUCKET && rule->warm_up_ns ? ALGORITHM_WARM_UP
									     : rule->algorithm;
}

const struct algorithm_ops *algorithm_ops(enum algorithm algorithm)
{
	return algorithms[algorithm];
}

const struct algorithm_ops *rule_ops(const struct rule *rule)
{
	return algorithm_ops(algorithm_of(rule));
}

unsigned int algorithm_cost_shift(const struct rule *rule)
{
	return rule_ops(rule)->extension_words ? COUNT_SHIFT : unit_shift(rule->rate.unit);
}

uint32_t algorithm_extension_words(const struct rule *rule)
{
	return rule_ops(rule)->extension_words ? rule_ops(rule)->extension_words(rule) : 0;
}
