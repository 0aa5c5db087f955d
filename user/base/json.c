#include "base/json.h"

#include "base/memory.h"

json_t *json_text(const char *text)
{
	json_t *string = json_string(text);
	AUTO_FREE char *copy = NULL;

	if (string)
		return string;
	copy = memory_format("%s", text);
	for (char *at = copy; *at; at++)
		if (*at & 0x80)
			*at = '?';
	return json_string(copy);
}

const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

uint64_t number_at(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

double real_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}
