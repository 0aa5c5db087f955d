#include "policy/keys/keys.h"

#include <errno.h>
#include <string.h>

uint64_t keys_bit(const struct key_table *table, const struct key *key)
{
	return 1ULL << (key - table->keys);
}

const struct key *keys_find(const struct key_table *table, const char *name)
{
	for (size_t i = 0; i < table->count; i++)
		if (!strcmp(table->keys[i].name, name))
			return &table->keys[i];
	return NULL;
}

uint64_t *keys_given_bits(const struct key_table *table, const void *owner)
{
	return (uint64_t *)((char *)owner + table->given_offset);
}

void keys_forget(const struct key_table *table, void *owner, const struct key *key)
{
	*keys_given_bits(table, owner) &= ~keys_bit(table, key);
}

bool keys_given(const struct key_table *table, const void *owner, const struct key *key)
{
	return *keys_given_bits(table, owner) & keys_bit(table, key);
}

unsigned int keys_line(const struct key_table *table, const struct key_lines *lines,
		       const char *name)
{
	const struct key *key = keys_find(table, name);

	return key && lines->of[key - table->keys] ? lines->of[key - table->keys] : lines->mapping;
}

static int set_default(const struct key *key, void *owner, struct error *err)
{
	if (key->derive)
		key->derive(owner);
	else if (key->type->clear)
		key->type->clear(key, owner);
	else if (!key->required)
		return key->type->parse(key, owner, key->default_text, err);
	return 0;
}

static const char *why_pointless(const struct key *key, const void *owner)
{
	return key->pointless ? key->pointless(owner) : NULL;
}

int keys_settle(const struct key_table *table, void *owner, const struct key_lines *lines,
		struct fault *fault)
{
	const struct key *end = table->keys + table->count;

	for (const struct key *key = table->keys; key < end; key++) {
		if (keys_given(table, owner, key))
			continue;
		if (set_default(key, owner, &fault->error))
			return -EINVAL;
	}
	for (const struct key *key = table->keys; key < end; key++) {
		const char *why = why_pointless(key, owner);

		if (!why || !keys_given(table, owner, key))
			continue;
		if (lines->written & keys_bit(table, key))
			return fault_set(fault, keys_line(table, lines, key->name),
					 "%s has no effect %s; remove it", key->name, why);
		keys_forget(table, owner, key);
		if (set_default(key, owner, &fault->error))
			return -EINVAL;
	}
	for (const struct key *key = table->keys; key < end; key++)
		if (key->required && !keys_given(table, owner, key) && !why_pointless(key, owner))
			return fault_set(fault, lines->mapping, "the key \"%s\" is required%s%s",
					 key->name, key->needed_by ? " with " : "",
					 key->needed_by ? key->needed_by : "");
	return 0;
}

json_t *keys_value(const struct key_table *table, const void *owner, const struct key *key)
{
	json_t *value;

	if (why_pointless(key, owner))
		return NULL;
	value = key->type->format(key, owner);
	if (!value && key->type->clear && (key->derive || keys_given(table, owner, key)))
		return json_array();
	return value;
}

json_t *keys_to_json(const struct key_table *table, const void *owner, unsigned int choice)
{
	json_t *object = json_object();

	for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
		bool given = keys_given(table, owner, key);
		json_t *value;

		if (!(choice & (given ? KEYS_GIVEN : KEYS_DEFAULTED)))
			continue;
		value = keys_value(table, owner, key);
		if (value && (given || !json_is_false(value)))
			json_object_set_new(object, key->name, value);
	}
	return object;
}

void keys_clear(const struct key_table *table, void *owner)
{
	for (const struct key *key = table->keys; key < table->keys + table->count; key++)
		if (key->type->clear)
			key->type->clear(key, owner);
}

void keys_print(const struct key_table *table, FILE *out)
{
	for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
		fprintf(out, "  %-12s %s", key->name, key->help);
		if (key->needed_by)
			fprintf(out, " (required with %s)\n", key->needed_by);
		else if (key->required)
			fputs(" (required)\n", out);
		else
			fprintf(out, " (default: %s)\n", key->default_text);
	}
}
