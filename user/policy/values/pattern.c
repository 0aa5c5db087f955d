#include "policy/values/pattern.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/sandbox.h"
#include "policy/text.h"

#define WILDCARDS "*?["

const char *pattern_start(const char *path)
{
	for (const char *at = path; (at = strpbrk(at, WILDCARDS));) {
		const char *end = strchrnul(at, '/');
		AUTO_FREE char *literal = memory_format("%.*s", (int)(end - path), path);
		struct stat status;

		if (lstat(literal, &status)) {
			while (at > path && at[-1] != '/')
				at--;
			return at;
		}
		at = end;
	}
	return NULL;
}

/* glob() gives its callback no context, and lists are read on several threads. */
static _Thread_local struct {
	struct error *err;
	int code;
} failure;

static int on_unreadable(const char *folder, int number)
{
	failure.code = error_system(failure.err, -number, "cannot list the folder %s",
				    text_show(folder).text);
	return 1;
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

int pattern_expand(const char *path, string_list *files, struct error *err)
{
	const char *start = pattern_start(path);
	CLEANUP(bytes_free) bytes escaped = {0};
	CLEANUP(globfree) glob_t found = {0};
	int result;

	if (!start) {
		lines_add(files, "%s", path);
		return 0;
	}
	for (const char *at = path; at < start; at++)
		bytes_format(&escaped, strchr(WILDCARDS "\\", *at) ? "\\%c" : "%c", *at);
	bytes_format(&escaped, "%s", start);
	failure.err = err;
	result = glob(escaped.items, GLOB_NOSORT, on_unreadable, &found);
	failure.err = NULL;
	if (result == GLOB_NOMATCH)
		return 0;
	if (result == GLOB_ABORTED)
		return sandbox_advise_access(err, failure.code, SANDBOX_READ_ANY_FILE);
	if (result)
		return error_system(err, -ENOMEM, "%s", text_show(path).text);
	if (found.gl_pathc > PATTERN_MAX_FILES)
		return error_set(err, -E2BIG, "%s: matches more than the limit of %d files",
				 text_show(path).text, PATTERN_MAX_FILES);
	qsort(found.gl_pathv, found.gl_pathc, sizeof(*found.gl_pathv), compare_paths);
	for (size_t i = 0; i < found.gl_pathc; i++)
		lines_add(files, "%s", found.gl_pathv[i]);
	return 0;
}
