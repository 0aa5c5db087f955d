#include "store/parts.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "state/replica/replica.h"
#include "store/store.h"

#define OF_OVERRIDE(member, name, type) STORED(struct override, member, name, type)

static const struct stored_field timed_fields[] = {
	STORED(struct timed_prefix, prefix, "prefix", STORED_PREFIX),
	STORED(struct timed_prefix, until_ns, "until_ns", STORED_NUMBER),
	{0},
};

#define OVERRIDE_FIELDS                                                                            \
	OF_OVERRIDE(prefix, "prefix", STORED_PREFIX), OF_OVERRIDE(given, "given", STORED_NUMBER),  \
		OF_OVERRIDE(unlimited, "unlimited", STORED_FLAG),                                  \
		{"unit", STORED_CHOICE, offsetof(struct override, rate.unit), UNIT_BYTES + 1},     \
		OF_OVERRIDE(rate.count, "count", STORED_NUMBER),                                   \
		OF_OVERRIDE(rate.period_ns, "period_ns", STORED_NUMBER),                           \
		OF_OVERRIDE(rate.stretch, "stretch", STORED_NUMBER),                               \
		OF_OVERRIDE(rate.in_bits, "in_bits", STORED_FLAG),                                 \
		OF_OVERRIDE(burst, "burst", STORED_NUMBER),                                        \
		{"burst_unit", STORED_CHOICE, offsetof(struct override, burst_unit),               \
		 UNIT_BYTES + 1},                                                                  \
		OF_OVERRIDE(group, "group", STORED_TEXT)

static const struct stored_field override_fields[] = {OVERRIDE_FIELDS, {0}};

_Static_assert(offsetof(struct timed_override, override) == 0, "it shares the rows of an override");

static const struct stored_field timed_override_fields[] = {
	OVERRIDE_FIELDS,
	STORED(struct timed_override, rule, "rule", STORED_TEXT),
	STORED(struct timed_override, until_ns, "until_ns", STORED_NUMBER),
	{0},
};

const struct part_kind timed_part = {timed_fields, sizeof(struct timed_prefix)};
const struct part_kind override_part = {override_fields, sizeof(struct override)};
const struct part_kind timed_override_part = {timed_override_fields, sizeof(struct timed_override)};
const struct part_kind replica_part = {replica_entry_fields, sizeof(struct replica_entry)};

static bytes encode(const struct part_kind *kind, const char *records, size_t count)
{
	bytes out = store_begin();

	for (size_t i = 0; i < count; i++)
		record_put(kind->fields, records + i * kind->record_bytes, &out);
	return out;
}

json_t *part_write(struct part_writer *writer, const struct part_kind *kind, const void *records,
		   size_t count, uint64_t digest)
{
	CLEANUP(bytes_free) bytes contents = {0};
	AUTO_FREE char *path = NULL;
	char name[32];

	if (!count || writer->code)
		return json_null();
	if (!digest) {
		contents = encode(kind, records, count);
		digest = checksum_of(contents.items, contents.count);
	}
	snprintf(name, sizeof(name), "part-%016" PRIx64, digest);
	/* The states of a history have most of their parts in common. */
	if (strings_have(&writer->names, name))
		return json_string(name);
	lines_add(&writer->names, "%s", name);
	path = memory_format("%s/%s", writer->folder, name);
	if (!access(path, F_OK))
		return json_string(name);
	if (!contents.count)
		contents = encode(kind, records, count);
	writer->code = store_write(writer->folder, name, &contents, &writer->error);
	return json_string(name);
}

int part_read_array(const char *folder, const struct part_kind *kind, const json_t *name,
		    void **records, size_t *count, struct error *err)
{
	CLEANUP(bytes_free) bytes contents = {0};
	const char *file = json_string_value(name);
	struct reader reader;
	size_t room = 0;
	int code;

	if (json_is_null(name))
		return 0;
	if (!file || file[strspn(file, "part-0123456789abcdef")])
		return -EBADMSG;
	if ((code = store_read(folder, file, &contents, &reader, err)))
		return code;
	while (reader_has_more(&reader)) {
		*records = memory_grow(*records, *count, &room, kind->record_bytes);
		record_take(kind->fields, (char *)*records + (*count)++ * kind->record_bytes,
			    &reader);
	}
	return reader.failed ? store_damaged(folder, file, err) : 0;
}

uint64_t part_digest(const json_t *name)
{
	return json_is_string(name) ? strtoull(json_string_value(name) + strlen("part-"), NULL, 16)
				    : 0;
}
