/* Rows that do not start with their entry: those of `ipset save`, Tor's exit list and p2p lists. */
#pragma once

#include "policy/lists/list_entry.h"
#include "policy/lists/list_word.h"

enum export_format {
	EXPORT_NONE,
	EXPORT_IPSET,
	EXPORT_TOR,
	EXPORT_P2P,
};

/* What the rows of one file have shown so far. */
struct list_export {
	enum export_format format;
	struct token set;     /* the last ipset that was created */
	unsigned int netmask; /* of that set: the length of each of its entries; or 0 */
	bool has_netmask;     /* in any set so far */
};

enum export_row {
	ROW_UNKNOWN, /* of none of these formats */
	ROW_NO_ENTRY,
	ROW_ENTRY,
};

/* Returns an enum export_row, or -EINVAL. */
int list_export_parse(struct list_export *export, const char *text, struct span *span,
		      struct error *err);

/* Whether the text ends as a p2p row does, with ":FIRST-LAST" in IPv4. */
bool ends_with_p2p_range(const char *text);
