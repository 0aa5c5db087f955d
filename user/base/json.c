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
