/* Paths with the shell's wildcards *, ? and [...], and the files that they stand for. */
#pragma once

#include "policy/string_list.h"

#define PATTERN_MAX_FILES 10000

/*
 * The part of an absolute path from its first name with a wildcard on, or NULL if it has none.
 * A file or folder that exists under that very name, such as "lists [old]", is no pattern.
 */
const char *pattern_start(const char *path);

/*
 * Appends the matches in byte order, whatever the locale; there may be none. A path that is no
 * pattern is appended as it is. A folder that is missing or cannot be read is an error.
 */
int pattern_expand(const char *path, string_list *files, struct error *err);
