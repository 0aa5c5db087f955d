/*
 * Records: structs that are stored. A table has one row for each stored field, and the functions
 * here write, read, compare and copy any struct by its table. To store another field, add a row at
 * the end, and raise STORE_VERSION.
 */
#pragma once

#include <jansson.h>

#include "base/bytes.h"

enum stored_type {
	STORED_NUMBER, /* uint64_t */
	STORED_CHOICE, /* an enum or unsigned int, below `limit` */
	STORED_FLAG,   /* bool */
	STORED_TEXT,   /* char[limit] */
	STORED_STRING, /* a char * that the record owns, or NULL */
	STORED_PREFIX, /* struct prefix */
};

/* A table ends with a row of zeroes. */
struct stored_field {
	const char *name;
	enum stored_type type;
	size_t offset;
	size_t limit;
};

#define STORED(record, member, name, type)                                                         \
	{                                                                                          \
		name, type, offsetof(record, member), sizeof(((record *)0)->member)                \
	}

/* Write and read a record in binary. A field that cannot be read sets reader->failed. */
void record_put(const struct stored_field *table, const void *record, bytes *out);
void record_take(const struct stored_field *table, void *record, struct reader *reader);

/* Adds a member to `object` for each field. */
void record_to_json(const struct stored_field *table, const void *record, json_t *object);

/* From an object, or an array in the table's order. Missing fields stay as they are. */
bool record_from_json(const struct stored_field *table, void *record, const json_t *json);

bool record_same(const struct stored_field *table, const void *a, const void *b);

/* Gives a record that was copied by assignment strings of its own. */
void record_unshare(const struct stored_field *table, void *record);
void record_free(const struct stored_field *table, void *record);
