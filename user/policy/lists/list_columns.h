/*
 * The columns that follow an entry. They are notes, unless leaving them out would change what the
 * row means: then they are read, or the row is refused.
 */
#pragma once

#include <stdint.h>

#include "policy/lists/list_entry.h"

/* What the rows of one file have shown so far. Bit 0 is the column after the entry. */
struct list_columns {
	uint32_t lengths;   /* the header names it as the prefix length */
	uint32_t notes;	    /* the header names it as a count, a port or the like */
	uint32_t sizes;	    /* in some row, it would fit as the size of a network */
	uint32_t not_sizes; /* in some row, it would not */
};

void list_columns_read_header(struct list_columns *columns, const char *text);

/*
 * Reads `rest`, which follows the entry `span` in the line `text`. `address` is that entry if it
 * was written without a length, and else NULL. A length in a column widens `span`.
 */
int list_columns_read(struct list_columns *columns, const char *text, const char *rest,
		      const struct prefix *address, struct span *span, struct error *err);

/* After the last row: refuses a column that, in every row, fits as the size of a network. */
int list_columns_check(const struct list_columns *columns, struct error *err);

/* Whether the name of a column, or of a JSON member, says "prefix length". */
bool names_prefix_length(const char *name);

/* Refuses an entry that ipset marks as an exception. `rest` follows the entry. */
int refuse_nomatch(const char *text, const char *rest, struct error *err);
