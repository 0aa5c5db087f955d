/* One entry of a list, in whatever format it stands: an address, a prefix or a range. */
#pragma once

#include "policy/prefix.h"

/* Both ends are included. As with prefix_last(), an IPv4 `last` has its low 96 bits set. */
struct span {
	enum family family;
	struct address first;
	struct address last;
};

struct span span_of(const struct prefix *prefix);

/* As prefix_parse(), but refuses a prefix whose length looks cut off, as /17 is to /1. */
int list_prefix_parse(const char *text, struct prefix *prefix, struct error *err);

/* From `first` to `last`, which must be addresses in order. `text` is for messages. */
int span_of_range(const char *text, const struct prefix *first, const struct prefix *last,
		  struct span *span, struct error *err);

/* A text that is a prefix or FIRST-LAST, and nothing more. */
int list_entry_parse(const char *text, struct span *span, struct error *err);
