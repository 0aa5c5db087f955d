#include "policy/string_list.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/text.h"

string_list strings_copy(const string_list *strings)
{
	string_list copy = {0};

	for (size_t i = 0; i < strings->count; i++)
		*vector_add(&copy) = memory_format("%s", strings->items[i]);
	return copy;
}

bool strings_have(const string_list *strings, const char *text)
{
	for (size_t i = 0; i < strings->count; i++)
		if (!strcmp(strings->items[i], text))
			return true;
	return false;
}

bool strings_have_all(const string_list *strings, const string_list *wanted)
{
	for (size_t i = 0; i < wanted->count; i++)
		if (!strings_have(strings, wanted->items[i]))
			return false;
	return true;
}

void strings_free(string_list *strings)
{
	while (strings->count)
		free(strings->items[--strings->count]);
	free(strings->items);
	*strings = (string_list){0};
}

int strings_add_new(string_list *list, const char *text, size_t most, struct error *err)
{
	if (strings_have(list, text))
		return error_set(err, -EINVAL, "\"%s\" is listed twice", text_show(text).text);
	if (list->count == most)
		return error_set(err, -EINVAL, "there are more than the limit of %zu", most);
	*vector_add(list) = memory_format("%s", text);
	return 0;
}

int strings_merge(string_list *list, const string_list *more, size_t most, struct error *err)
{
	for (size_t i = 0; i < more->count; i++)
		if (!strings_have(list, more->items[i]) &&
		    strings_add_new(list, more->items[i], most, err))
			return -EINVAL;
	return 0;
}
