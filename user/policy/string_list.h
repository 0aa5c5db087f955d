/* A short list of strings, which it owns. All zeroes is an empty one. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/memory.h"

typedef VECTOR(char *) string_list;

string_list strings_copy(const string_list *strings);
bool strings_have(const string_list *strings, const char *text);
bool strings_have_all(const string_list *strings, const string_list *wanted);
void strings_free(string_list *strings);

/* Appends a copy, unless the list has it already or is full. */
int strings_add_new(string_list *list, const char *text, size_t most, struct error *err);

/* Appends copies of those in `more` that the list lacks, unless it is full. */
int strings_merge(string_list *list, const string_list *more, size_t most, struct error *err);

/* Appends a formatted string. */
#define lines_add(lines, ...) (*vector_add(lines) = memory_format(__VA_ARGS__))
