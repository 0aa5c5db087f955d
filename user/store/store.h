/*
 * An instance's state folder. Every file in it has a version and a checksum, and is replaced in one
 * step. docs/operating.md describes the formats.
 *
 * Readers return -ENOENT if there is no such file; any other error names the file.
 */
#pragma once

#include "base/bytes.h"
#include "datapath/maps/bans.h"
#include "datapath/maps/known.h"
#include "state/history.h"
#include "store/clock_anchor.h"

#define STORE_VERSION 1
#define STATE_NAME    "state.json"

/* Puts the contents on the disk under a temporary name, for store_publish() or store_discard(). */
int store_stage(const char *folder, const char *name, const bytes *contents, struct error *err);
int store_publish(const char *folder, const char *name, struct error *err);
void store_discard(const char *folder, const char *name);

/* It is gone from the disk when this returns. That there was none is no error. */
int store_remove(const char *folder, const char *name, struct error *err);

/* Gives a file that cannot be used another name, and returns its path. The caller frees it. */
char *store_set_aside(const char *folder, const char *name);

/* Removes temporary files, and the copies of lists that no state has. */
void store_tidy(const char *folder, const struct history *history);

/* For binary files: `contents` starts as store_begin() made it, and `reader` points into it. */
bytes store_begin(void);
int store_write(const char *folder, const char *name, bytes *contents, struct error *err);
int store_read(const char *folder, const char *name, bytes *contents, struct reader *reader,
	       struct error *err);
int store_damaged(const char *folder, const char *name, struct error *err);
int store_check_version(const char *folder, const char *name, uint64_t version, struct error *err);

/* store_state.c */
int store_stage_history(const char *folder, const struct history *history,
			const struct clock_anchor *now, struct error *err);
int store_read_history(const char *folder, const struct clock_anchor *now, struct history *history,
		       struct error *err);

/* store_copies.c. A list is found by its digest, and may be written on any thread. */
char *store_list_name(const struct list *list);
int store_write_list(const char *folder, const struct list *list, struct error *err);
int store_read_list(const char *folder, struct list *list, struct error *err);
int store_write_bans(const char *folder, const earned_ban_list *bans,
		     const struct clock_anchor *now, struct error *err);
int store_read_bans(const char *folder, const struct clock_anchor *now, earned_ban_list *bans,
		    struct error *err);
int store_write_known(const char *folder, const struct known_sources *known,
		      const struct clock_anchor *now, struct error *err);
int store_read_known(const char *folder, const struct clock_anchor *now,
		     struct known_sources *known, struct error *err);
int store_write_shares(const char *folder, const char *json, struct error *err);
int store_read_shares(const char *folder, json_t **json, struct error *err);
