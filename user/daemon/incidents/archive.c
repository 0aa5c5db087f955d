#include "daemon/incidents/archive.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "store/incident_files.h"

#define RETRY_NS (10 * NS_PER_SECOND)

static struct archived *find(const struct archive *archive, uint64_t id)
{
	for (size_t i = 0; i < archive->entries.count; i++)
		if (number_at(archive->entries.items[i].incident, "id") == id)
			return &archive->entries.items[i];
	return NULL;
}

static bool is_recent(const struct archive *archive, uint64_t id)
{
	return id + ARCHIVE_INCIDENTS > archive->last_id;
}

/* The archive does not list a recent file that is damaged or from a newer weir, but leaves it. */
static bool is_needed(uint64_t id, const void *archive)
{
	return is_recent(archive, id) || find(archive, id);
}

static void forget_old(struct archive *archive)
{
	size_t kept = 0;

	for (size_t i = 0; i < archive->entries.count; i++) {
		struct archived entry = archive->entries.items[i];

		if (is_recent(archive, number_at(entry.incident, "id")) ||
		    json_is_null(json_object_get(entry.incident, "end")))
			archive->entries.items[kept++] = entry;
		else
			json_decref(entry.incident);
	}
	archive->entries.count = kept;
}

void archive_load(struct archive *archive)
{
	incident_id_list ids = {0};

	if (archive->folder)
		ids = store_list_incidents(archive->folder);
	for (size_t i = 0; i < ids.count; i++) {
		json_t *incident;
		struct error err;

		archive->last_id = ids.items[i];
		if (store_read_incident(archive->folder, ids.items[i], &incident, &err)) {
			log_line("%s; that incident is not listed", err.text);
			continue;
		}
		json_object_del(incident, "frames");
		*vector_add(&archive->entries) = (struct archived){incident, true};
		forget_old(archive);
	}
	free(ids.items);
}

void archive_put(struct archive *archive, json_t *incident)
{
	struct archived *entry = find(archive, number_at(incident, "id"));

	if (entry)
		json_decref(entry->incident);
	else
		entry = vector_add(&archive->entries);
	*entry = (struct archived){incident, false};
	forget_old(archive);
}

/* Whether it has written a file. */
static bool store_one(struct archive *archive, uint64_t now_ns)
{
	struct archived *entry = NULL;
	struct error err;
	int code;

	for (size_t i = 0; archive->folder && !entry && i < archive->entries.count; i++)
		if (!archive->entries.items[i].is_stored)
			entry = &archive->entries.items[i];
	if (!entry)
		return false;
	store_prune_incidents(archive->folder, is_needed, archive);
	code = store_write_incident(archive->folder, entry->incident, &err);
	health_set(archive->health, PROBLEM_INCIDENTS, code ? err.text : NULL);
	if (code) {
		archive->retry_ns = now_ns + RETRY_NS;
		return false;
	}
	entry->is_stored = true;
	json_object_del(entry->incident, "frames");
	return true;
}

void archive_store_next(struct archive *archive, uint64_t now_ns)
{
	if (now_ns >= archive->retry_ns)
		store_one(archive, now_ns);
}

void archive_close(struct archive *archive)
{
	while (store_one(archive, 0))
		;
	for (size_t i = 0; i < archive->entries.count; i++)
		json_decref(archive->entries.items[i].incident);
	free(archive->entries.items);
}

json_t *archive_get(const struct archive *archive, uint64_t id)
{
	const struct archived *entry = find(archive, id);
	json_t *incident;
	struct error err;

	if (!entry)
		return NULL;
	if (!entry->is_stored)
		return json_copy(entry->incident);
	if (!store_read_incident(archive->folder, id, &incident, &err))
		return incident;
	log_line("%s; its samples are lost", err.text);
	return json_copy(entry->incident);
}
