#include "store/incident_files.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "store/store.h"

/* Ids have a fixed width, so that the names sort as the ids do. */
#define NAME_FORMAT  "incident-%09" PRIu64
#define NAME_PATTERN "incident-[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]"

incident_id_list store_list_incidents(const char *folder)
{
	AUTO_FREE char *pattern = memory_format("%s/" NAME_PATTERN, folder);
	CLEANUP(globfree) glob_t found = {0};
	incident_id_list ids = {0};

	if (glob(pattern, 0, NULL, &found))
		return ids;
	for (size_t i = 0; i < found.gl_pathc; i++)
		*vector_add(&ids) = strtoull(strrchr(found.gl_pathv[i], '-') + 1, NULL, 10);
	return ids;
}

int store_write_incident(const char *folder, const json_t *incident, struct error *err)
{
	AUTO_FREE char *name = memory_format(NAME_FORMAT, number_at(incident, "id"));
	json_auto_t *copy = json_deep_copy(incident);
	json_t *frames = json_object_get(copy, "frames");

	for (;;) {
		AUTO_FREE char *text = json_dumps(copy, JSON_COMPACT | JSON_REAL_PRECISION(16));
		CLEANUP(bytes_free) bytes contents = store_begin();

		bytes_format(&contents, "%s", text ?: "");
		if (contents.count <= INCIDENT_FILE_BYTES)
			return store_write(folder, name, &contents, err);
		if (json_array_remove(frames, json_array_size(frames) - 1))
			return error_system(err, -EFBIG, "cannot write %s/%s", folder, name);
		json_object_set_new(copy, "samples",
				    json_integer((json_int_t)json_array_size(frames)));
	}
}

int store_read_incident(const char *folder, uint64_t id, json_t **incident, struct error *err)
{
	AUTO_FREE char *name = memory_format(NAME_FORMAT, id);
	AUTO_FREE char *path = memory_format("%s/%s", folder, name);
	CLEANUP(bytes_free) bytes contents = {0};
	json_auto_t *json = NULL;
	struct reader reader;
	struct stat about;
	int code;

	/* To read a pipe or a huge file would hold up the controller. */
	if (!stat(path, &about) && (!S_ISREG(about.st_mode) || about.st_size > INCIDENT_FILE_BYTES))
		return store_damaged(folder, name, err);
	if ((code = store_read(folder, name, &contents, &reader, err)))
		return code;
	json = json_loadb(reader.at, (size_t)(reader.end - reader.at), 0, NULL);
	if (!id || number_at(json, "id") != id)
		return store_damaged(folder, name, err);
	*incident = TAKE(json);
	return 0;
}

void store_prune_incidents(const char *folder, bool (*is_needed)(uint64_t id, const void *context),
			   const void *context)
{
	incident_id_list ids = store_list_incidents(folder);

	for (size_t i = 0; i < ids.count; i++) {
		AUTO_FREE char *path = memory_format("%s/" NAME_FORMAT, folder, ids.items[i]);

		if (!is_needed(ids.items[i], context))
			unlink(path);
	}
	free(ids.items);
}
