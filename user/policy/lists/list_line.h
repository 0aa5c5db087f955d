/* One line of a list file, in any of the forms that publishers and spreadsheets write. */
#pragma once

#include <stdint.h>

#include "policy/prefix.h"

/* Both ends are included. As with prefix_last(), an IPv4 `last` has its low 96 bits set. */
struct span {
	enum family family;
	struct address first;
	struct address last;
};

enum line_kind {
	LINE_BLANK,
	LINE_COMMENT,
	LINE_WORDS,    /* nothing like an address, so it may be a header row */
	LINE_ENTRY,    /* span */
	LINE_RECORD,   /* span, from a JSON line */
	LINE_METADATA, /* the JSON line that ends the records */
};

struct list_line {
	enum line_kind kind;
	struct span span;
	int64_t records; /* as the metadata counts them; -1 if it does not */
};

/* `text` has no line break. For LINE_WORDS, `err` says why the line is no entry. */
int list_line_parse(const char *text, struct list_line *line, struct error *err);
