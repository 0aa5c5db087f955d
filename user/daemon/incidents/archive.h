/*
 * The open incidents and the latest ended ones, as JSON, in memory and in the state folder. What
 * the disk does not take stays in memory, and is tried again.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

#include "base/memory.h"
#include "daemon/health.h"

#define ARCHIVE_INCIDENTS 50 /* besides older ones that are still open */

struct archived {
	json_t *incident; /* it has its "frames" only until it is stored */
	bool is_stored;
};

/* Start with the first two. With no folder, nothing is stored. */
struct archive {
	const char *folder;
	struct health *health;

	VECTOR(struct archived) entries; /* oldest first */
	uint64_t last_id;
	uint64_t retry_ns;
};

/* Reads the folder. A file that cannot be read is logged and passed over. */
void archive_load(struct archive *archive);

/* Stores what still waits, and frees all. */
void archive_close(struct archive *archive);

/* Adds an incident, or replaces the one that has its "id". Takes the reference. */
void archive_put(struct archive *archive, json_t *incident);

/* Writes at most one file, so that many incidents at once do not hold up the event loop. */
void archive_store_next(struct archive *archive, uint64_t now_ns);

/* A copy with its "frames", or NULL. */
json_t *archive_get(const struct archive *archive, uint64_t id);
