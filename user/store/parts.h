/*
 * The large arrays of a state, such as a rule's overrides. Each is a file of records, named for its
 * contents, so a change writes only the parts that it has touched.
 */
#pragma once

#include "policy/string_list.h"
#include "state/record.h"

#define PART_PATTERN "part-*"

struct part_kind {
	const struct stored_field *fields;
	size_t record_bytes;
};

extern const struct part_kind timed_part, override_part, timed_override_part, replica_part;

/* The parts that one state file names. After a failure, no more are written. */
struct part_writer {
	const char *folder;
	string_list names;
	int code;
	struct error error;
};

/*
 * Writes the part unless the folder has it, and returns its name, or null for no records. `digest`
 * stands for the records, and saves encoding them; 0 if there is none.
 */
json_t *part_write(struct part_writer *writer, const struct part_kind *kind, const void *records,
		   size_t count, uint64_t digest);

/* Fills an empty VECTOR from the part that `name` names. The caller frees the records anyhow. */
#define part_read(folder, kind, name, vector, err)                                                 \
	({                                                                                         \
		void *records = NULL;                                                              \
		int result = part_read_array(folder, kind, name, &records, &(vector)->count, err); \
		(vector)->items = records;                                                         \
		(vector)->room = (vector)->count;                                                  \
		result;                                                                            \
	})

int part_read_array(const char *folder, const struct part_kind *kind, const json_t *name,
		    void **records, size_t *count, struct error *err);

/* Of a name that part_write() returned; 0 for an empty part. */
uint64_t part_digest(const json_t *name);
