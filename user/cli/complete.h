/* Shell completion, from the tables of commands, options and keys. packaging/ has the rest. */
#pragma once

#include <stddef.h>

/*
 * `words` are those after "weir", up to the one being typed. Prints a line for each way to finish
 * that word, or its part after "=", with a tab before any description; or only COMPLETE_FILES.
 */
void complete_print(char *const *words, size_t count);

#define COMPLETE_FILES ":files"
