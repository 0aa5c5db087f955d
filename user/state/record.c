#include "state/record.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "policy/prefix.h"

#define FOR_EACH_FIELD(field, table)                                                               \
	for (const struct stored_field *(field) = (table); (field)->name; (field)++)

static void *field_address(const struct stored_field *field, const void *record)
{
	return (char *)record + field->offset;
}

static bool is_number(const struct stored_field *field)
{
	return field->type <= STORED_FLAG;
}

static uint64_t number_of(const struct stored_field *field, const void *record)
{
	const void *address = field_address(field, record);

	if (field->type == STORED_FLAG)
		return *(const bool *)address;
	return field->type == STORED_CHOICE ? *(const unsigned int *)address
					    : *(const uint64_t *)address;
}

static bool set_number(const struct stored_field *field, void *record, uint64_t number)
{
	void *address = field_address(field, record);

	if (field->type == STORED_CHOICE && number >= field->limit)
		return false;
	if (field->type == STORED_FLAG)
		*(bool *)address = number;
	else if (field->type == STORED_CHOICE)
		*(unsigned int *)address = (unsigned int)number;
	else
		*(uint64_t *)address = number;
	return true;
}

static const char *text_of(const struct stored_field *field, const void *record)
{
	return field->type == STORED_TEXT ? field_address(field, record)
					  : *(char **)field_address(field, record);
}

static bool set_text(const struct stored_field *field, void *record, const char *text,
		     size_t length)
{
	void *address = field_address(field, record);

	if (field->type == STORED_STRING)
		*(char **)address = memory_format("%.*s", (int)length, text);
	else if (length < field->limit)
		memcpy(memset(address, 0, field->limit), text, length);
	return field->type == STORED_STRING || length < field->limit;
}

static void put_prefix(const struct prefix *prefix, bytes *out)
{
	bytes_add_number(out, prefix->family);
	bytes_add_number(out, prefix->address.high >> (prefix->family == FAMILY_IPV4 ? 32 : 0));
	if (prefix->family == FAMILY_IPV6)
		bytes_add_number(out, prefix->address.low);
	bytes_add_number(out, prefix->length);
}

static bool take_prefix(struct prefix *prefix, struct reader *reader)
{
	uint64_t family = reader_number(reader), length;
	bool is_ipv4 = family == FAMILY_IPV4;

	prefix->family = is_ipv4 ? FAMILY_IPV4 : FAMILY_IPV6;
	prefix->address.high = reader_number(reader) << (is_ipv4 ? 32 : 0);
	prefix->address.low = is_ipv4 ? 0 : reader_number(reader);
	length = reader_number(reader);
	prefix->length = (unsigned int)length;
	return family < FAMILY_COUNT && length <= family_bits(prefix->family);
}

/* Text comes after its length. A string's length is one more, so that 0 can stand for NULL. */
static void put_text(const struct stored_field *field, const void *record, bytes *out)
{
	const char *text = text_of(field, record);

	bytes_add_number(out, text ? strlen(text) + (field->type == STORED_STRING) : 0);
	bytes_add(out, text, text ? strlen(text) : 0);
}

static bool take_text(const struct stored_field *field, void *record, struct reader *reader)
{
	uint64_t length = reader_number(reader);

	if (field->type == STORED_STRING && !length--)
		return true;
	if (length > (uint64_t)(reader->end - reader->at))
		return false;
	reader->at += length;
	return set_text(field, record, reader->at - length, length);
}

void record_put(const struct stored_field *table, const void *record, bytes *out)
{
	FOR_EACH_FIELD(field, table) {
		if (is_number(field))
			bytes_add_number(out, number_of(field, record));
		else if (field->type == STORED_PREFIX)
			put_prefix(field_address(field, record), out);
		else
			put_text(field, record, out);
	}
}

void record_take(const struct stored_field *table, void *record, struct reader *reader)
{
	FOR_EACH_FIELD(field, table) {
		if (is_number(field))
			reader->failed |= !set_number(field, record, reader_number(reader));
		else if (field->type == STORED_PREFIX)
			reader->failed |= !take_prefix(field_address(field, record), reader);
		else
			reader->failed |= !take_text(field, record, reader);
	}
}

static json_t *field_to_json(const struct stored_field *field, const void *record)
{
	if (field->type == STORED_FLAG)
		return json_boolean(number_of(field, record));
	if (is_number(field))
		return json_integer((json_int_t)number_of(field, record));
	if (field->type == STORED_PREFIX)
		return json_string(prefix_format(field_address(field, record)).text);
	return text_of(field, record) ? json_text(text_of(field, record)) : json_null();
}

void record_to_json(const struct stored_field *table, const void *record, json_t *object)
{
	FOR_EACH_FIELD(field, table)
		json_object_set_new(object, field->name, field_to_json(field, record));
}

static bool field_from_json(const struct stored_field *field, void *record, const json_t *value)
{
	const char *text = json_string_value(value);

	if (!value || json_is_null(value))
		return true;
	if (field->type == STORED_FLAG)
		return set_number(field, record, json_is_true(value));
	if (is_number(field))
		return json_is_integer(value) &&
		       set_number(field, record, (uint64_t)json_integer_value(value));
	if (field->type == STORED_PREFIX)
		return text &&
		       !prefix_parse(text, field_address(field, record), &(struct error){""});
	return text && set_text(field, record, text, strlen(text));
}

bool record_from_json(const struct stored_field *table, void *record, const json_t *json)
{
	FOR_EACH_FIELD(field, table)
		if (!field_from_json(field, record,
				     json_is_array(json)
					     ? json_array_get(json, (size_t)(field - table))
					     : json_object_get(json, field->name)))
			return false;
	return json_is_array(json) || json_is_object(json);
}

static bool field_same(const struct stored_field *field, const void *a, const void *b)
{
	const char *first, *second;

	if (is_number(field))
		return number_of(field, a) == number_of(field, b);
	if (field->type == STORED_PREFIX)
		return !prefix_compare(field_address(field, a), field_address(field, b));
	first = text_of(field, a);
	second = text_of(field, b);
	return first == second || (first && second && !strcmp(first, second));
}

bool record_same(const struct stored_field *table, const void *a, const void *b)
{
	FOR_EACH_FIELD(field, table)
		if (!field_same(field, a, b))
			return false;
	return true;
}

void record_unshare(const struct stored_field *table, void *record)
{
	FOR_EACH_FIELD(field, table)
		if (field->type == STORED_STRING && text_of(field, record))
			*(char **)field_address(field, record) =
				memory_format("%s", text_of(field, record));
}

void record_free(const struct stored_field *table, void *record)
{
	FOR_EACH_FIELD(field, table)
		if (field->type == STORED_STRING)
			free(*(char **)field_address(field, record));
}
