/*
 * An instance's state folder. Every file in it has a version and a checksum. All but the journals
 * are replaced in one step. docs/state.md describes the formats.
 *
 * Readers return -ENOENT if there is no such file; any other error names the file.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define STORE_MAGIC   "weir"
#define STORE_VERSION 2
#define STAGED_SUFFIX ".new"

/* Puts the contents on the disk under a temporary name, for store_publish() or store_discard(). */
int store_stage(const char *folder, const char *name, const bytes *contents, struct error *err);
int store_publish(const char *folder, const char *name, struct error *err);
void store_discard(const char *folder, const char *name);

/* It is gone from the disk when this returns. That there was none is no error. */
int store_remove(const char *folder, const char *name, struct error *err);

/* Removes the files that fit a glob, unless `is_needed`, which may be NULL, says otherwise. */
void store_remove_unneeded(const char *folder, const char *pattern,
			   bool (*is_needed)(const char *name, const void *context),
			   const void *context);

/* For binary files: `contents` starts as store_begin() made it, and `reader` points into it. */
bytes store_begin(void);
int store_write(const char *folder, const char *name, bytes *contents, struct error *err);
int store_read(const char *folder, const char *name, bytes *contents, struct reader *reader,
	       struct error *err);
int store_damaged(const char *folder, const char *name, struct error *err);
int store_check_version(const char *folder, const char *name, uint64_t version, struct error *err);
