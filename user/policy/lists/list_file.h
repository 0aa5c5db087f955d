/* Reads list files, as they are downloaded or saved, into spans. */
#pragma once

#include "policy/lists/list.h"
#include "policy/lists/spans.h"

#define LIST_MAX_LINE 4096

/* What the files of one list have given so far. */
struct list_reading {
	struct spans spans[FAMILY_COUNT];
	prefix_list *prefixes; /* if not NULL, this gets the entries in place of `spans` */
	uint64_t entries;
	uint64_t bytes;
	uint64_t total_bytes;
	string_list *headers; /* gets the place and text of each row skipped as a header; or NULL */
	list_progress *progress;
	void *context;
};

/* Refuses all but a regular file, and adds its size to total_bytes. */
int list_file_measure(struct list_reading *reading, const char *path, struct error *err);

int list_file_read(struct list_reading *reading, const char *path, uint8_t tag, struct error *err);

/* Reads standard input in the same way. */
int list_input_read(struct list_reading *reading, struct error *err);
