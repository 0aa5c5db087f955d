/* Paths as a policy holds them: absolute, so that it means the same from any folder. */
#pragma once

#include <sys/stat.h>

#include "base/bytes.h"
#include "base/error.h"

/*
 * `text` starts at `folder`, which is NULL for the working directory or may itself start there.
 * Symbolic links and ".." stay, since a link may point elsewhere tomorrow. The caller frees `path`.
 */
int path_absolute(const char *folder, const char *text, char **path, struct error *err);

/* stat(), which refuses all but a regular file: a pipe or a device may never end. */
int path_stat_regular(const char *path, struct stat *status, struct error *err);

/* Reads a file, up to one byte more than `limit`, which shows the caller that it is too large. */
int path_read(const char *path, size_t limit, bytes *text, struct error *err);
