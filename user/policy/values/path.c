#include "policy/values/path.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/sandbox.h"
#include "policy/text.h"

/* Takes out each "/." and repeated "/". */
static void tidy(char *path)
{
	char *out = path;

	for (const char *at = path; *at; at++) {
		while (at[0] == '/' && (at[1] == '/' || (at[1] == '.' && at[2] == '/')))
			at += at[1] == '/' ? 1 : 2;
		*out++ = *at;
	}
	*out = '\0';
}

int path_absolute(const char *folder, const char *text, char **path, struct error *err)
{
	const char *start = *text == '/' || !folder ? "" : folder;
	AUTO_FREE char *whole = NULL;
	char here[PATH_MAX] = "";

	if (!strncasecmp(text, "http://", 7) || !strncasecmp(text, "https://", 8))
		return error_set(err, -EINVAL,
				 "takes files, not URLs; download the list and name its file");
	if (*text != '/' && *start != '/' && !getcwd(here, sizeof(here)))
		return error_system(err, -errno,
				    "cannot find the working directory, where %s starts",
				    text_quote(text).text);
	whole = memory_format("%s/%s/%s", here, start, text);
	tidy(whole);
	if (!text_is_visible(whole))
		return error_set(
			err, -EINVAL,
			"the path \"%s\" has a control or invisible character, or is not UTF-8",
			text_show(whole).text);
	if (strlen(whole) >= PATH_MAX)
		return error_set(err, -EINVAL, "the path %s is longer than the limit of %d bytes",
				 text_quote(whole).text, PATH_MAX - 1);
	*path = TAKE(whole);
	return 0;
}

int path_stat_regular(const char *path, struct stat *status, struct error *err)
{
	if (stat(path, status))
		return sandbox_advise_access(err,
					     error_system(err, -errno, "%s", text_show(path).text),
					     SANDBOX_READ_ANY_FILE);
	if (S_ISREG(status->st_mode))
		return 0;
	return error_set(err, -EINVAL, "%s: is a %s, not a regular file", text_show(path).text,
			 S_ISDIR(status->st_mode)    ? "folder"
			 : S_ISFIFO(status->st_mode) ? "pipe"
			 : S_ISSOCK(status->st_mode) ? "socket"
						     : "device");
}

int path_read(const char *path, size_t limit, bytes *text, struct error *err)
{
	int code = bytes_read_file(text, path, limit + 1);

	if (!code)
		return 0;
	error_system(err, code, "%s", text_show(path).text);
	return sandbox_advise_access(err, code, SANDBOX_READ_ANY_FILE);
}
