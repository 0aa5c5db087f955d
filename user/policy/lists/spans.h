/* Millions of address ranges of one family: gathered in little memory, then turned into steps. */
#pragma once

#include <stdint.h>

#include "policy/lists/list_entry.h"
#include "policy/lists/steps.h"

/* All zeroes, with the family set, is an empty one. */
struct spans {
	enum family family;
	unsigned char *records;
	size_t count;
	size_t room;
};

/* Appends the fewest prefixes that make up the span. */
void span_to_prefixes(const struct span *span, prefix_list *prefixes);

void spans_add(struct spans *spans, const struct span *span, uint8_t tag);

/* Linear time. A value is 1 + the tag of a span that has the address. The caller frees them. */
step_list spans_to_steps(struct spans *spans);

void spans_free(struct spans *spans);
