/* One line of a list file, in any of the forms that publishers and spreadsheets write. */
#pragma once

#include "policy/lists/list_columns.h"
#include "policy/lists/list_exports.h"

enum line_kind {
	LINE_BLANK,
	LINE_COMMENT,  /* or a row of a known format that holds no entry */
	LINE_WORDS,    /* nothing like an address or a host name, so it may be a header row */
	LINE_ENTRY,    /* span */
	LINE_RECORD,   /* span, from a JSON line */
	LINE_METADATA, /* the JSON line that ends the records */
};

struct list_line {
	enum line_kind kind;
	struct span span;
	int64_t records; /* as the metadata counts them; -1 if it does not */
};

/* What earlier lines of a file say about later ones. All zeroes before the first. */
struct list_layout {
	struct list_columns columns;
	struct list_export export;
};

/* `text` has no line break. For LINE_WORDS, `err` says why the line is no entry. */
int list_line_parse(struct list_layout *layout, const char *text, struct list_line *line,
		    struct error *err);
