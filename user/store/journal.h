/*
 * A file of the state folder that grows by appending, so that storing a change costs the same
 * however much is stored. When it has grown to several times what it holds, it is written afresh.
 *
 * After "weir" and a 32-bit version come blocks: a 32-bit size, a 32-bit checksum of that size, a
 * 64-bit checksum of the contents, and the contents. Each sync appends one block.
 */
#pragma once

#include "store/store.h"

/* Start with the first two. With no folder, nothing is stored. */
struct journal {
	const char *folder;
	const char *name;

	bytes pending;	    /* the next block, to which the owner adds its records */
	bool is_appendable; /* the file has all that came before `pending` */
	bool is_stale;	    /* it must be written afresh, even if nothing is pending */
	size_t first_bytes; /* of its first block */
	size_t file_bytes;
};

/*
 * Calls `take` for each block, which sets reader->failed if it makes no sense. A last block that a
 * crash cut short was never acknowledged, and is no error. Nor is a missing file.
 */
int journal_read(struct journal *journal, void (*take)(void *context, struct reader *block),
		 void *context, struct error *err);

/* Keeps a file that cannot be read under another name. */
void journal_set_aside(struct journal *journal);

/*
 * Makes what is pending durable. To write the file afresh it calls `put_all`, which adds the
 * records for all that is held. After an error the next call tries again.
 */
int journal_sync(struct journal *journal, void (*put_all)(void *context, bytes *out), void *context,
		 struct error *err);
