/*
 * A list that is one JSON document, as cloud providers publish theirs. Its entries are the
 * addresses in its arrays, at any depth, whatever their members are named.
 */
#pragma once

#include <stdio.h>

#include "policy/lists/list_entry.h"

#define LIST_JSON_MAX_BYTES (16u << 20)
#define LIST_JSON_MAX_DEPTH 32

typedef VECTOR(struct span) span_list;

/* Whether a file that starts with this text is a document. JSON lines are read as lines. */
bool list_json_is_document(const char *start);

/*
 * Appends the entries of the document in a regular file. An error starts with `name` and the place:
 * a line, or a path such as prefixes[3]. The caller frees spans->items.
 */
int list_json_read(FILE *stream, const char *name, span_list *spans, struct error *err);
