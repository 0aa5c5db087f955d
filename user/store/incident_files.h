/* Each incident is a file of JSON, so damage to one loses no other. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"
#include "base/error.h"

#define INCIDENT_FILE_BYTES (64u << 10) /* at most */

typedef VECTOR(uint64_t) incident_id_list;

/* Those that have a file, in ascending order. Free `items`. */
incident_id_list store_list_incidents(const char *folder);

/* The file is named for the incident's "id". It leaves out the "frames" that it has no room for. */
int store_write_incident(const char *folder, const json_t *incident, struct error *err);

/* The caller owns `incident`, which is an object with that "id". */
int store_read_incident(const char *folder, uint64_t id, json_t **incident, struct error *err);

void store_prune_incidents(const char *folder, bool (*is_needed)(uint64_t id, const void *context),
			   const void *context);
