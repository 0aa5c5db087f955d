/* state.json and its parts: a history on the disk. */
#pragma once

#include "state/history.h"
#include "store/clock_anchor.h"

#define STATE_NAME "state.json"

/* What has been written, and is not yet the stored state. staged_history_free() follows anyhow. */
struct staged_history {
	const char *folder;
	string_list parts;
};

int store_stage_history(const char *folder, const struct history *history,
			const struct clock_anchor *now, struct staged_history *staged,
			struct error *err);

/* Makes it the stored state, in one step. */
int store_publish_history(const struct staged_history *staged, struct error *err);

/* Discards it, unless it was published. */
void staged_history_free(struct staged_history *staged);

/* Both steps at once. */
int store_write_history(const char *folder, const struct history *history,
			const struct clock_anchor *now, struct error *err);

/* Reads any version up to STORE_VERSION. Times come out on the boot clock of `now`. */
int store_read_history(const char *folder, const struct clock_anchor *now, struct history *history,
		       struct error *err);

/* Renames a state that cannot be used, with its parts. Returns its path, which the caller frees. */
char *store_set_aside(const char *folder);

/* The rest is for state_write.c and state_read.c. */
extern const char *const state_names[STATE_COUNT];
extern const struct stored_field history_fields[], rule_undo_fields[];
