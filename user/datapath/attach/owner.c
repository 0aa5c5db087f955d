#include "datapath/attach/owner.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "datapath/maps/pins.h"

/* Unlike the namespace's inode, its cookie is never used again. */
static char *namespace_cookie(void)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	uint64_t cookie = 0;
	socklen_t size = sizeof(cookie);

	getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size);
	return memory_format("%" PRIu64, cookie);
}

hook_list owner_hooks(const char *folder)
{
	DIR *entries = opendir(folder);
	const struct dirent *entry;
	hook_list hooks = {0};
	struct hook hook;

	while (entries && (entry = readdir(entries)))
		if (hook_from_name(folder, entry->d_name, &hook))
			*vector_add(&hooks) = hook;
	if (entries)
		closedir(entries);
	return hooks;
}

bool owner_is_here(const char *folder)
{
	AUTO_FREE char *path = memory_format("%s/namespace", folder);
	AUTO_FREE char *cookie = namespace_cookie();
	char target[32] = "";

	return readlink(path, target, sizeof(target) - 1) > 0 && !strcmp(target, cookie);
}

int owner_mark(const char *folder, struct error *err)
{
	AUTO_FREE char *path = memory_format("%s/namespace", folder);
	AUTO_FREE char *cookie = namespace_cookie();

	if (pins_make_folder(folder) || (symlink(cookie, path) && errno != EEXIST))
		return error_system(err, -errno, "cannot make %s", folder);
	return 0;
}

int owner_claim(const char *folder, struct error *err)
{
	hook_list hooks;
	bool live = false;

	if (owner_is_here(folder))
		return 0;
	hooks = owner_hooks(folder);
	for (size_t i = 0; i < hooks.count; i++)
		live |= !hook_is_clsact(hooks.items[i]) && hook_is_live(hooks.items[i]);
	free(hooks.items);
	if (live)
		return error_set(
			err, -EBUSY,
			"this instance is attached in another network namespace; detach it, "
			"or choose another with --instance");
	pins_remove(folder);
	return owner_mark(folder, err);
}

int owner_lock(const char *folder)
{
	AUTO_FREE char *instances = memory_format("%s/../..", folder);
	int fd = open(instances, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0)
		flock(fd, LOCK_EX);
	return fd;
}

int owner_check_free(const char *folder, uint32_t ifindex, struct error *err)
{
	AUTO_FREE char *pattern = memory_format("%s/../../*/hooks", folder);
	struct stat own, other;
	glob_t found;
	int code = 0;

	if (stat(folder, &own) || glob(pattern, 0, NULL, &found))
		return 0;
	for (size_t i = 0; i < found.gl_pathc && !code; i++) {
		char *path = found.gl_pathv[i];

		if (!stat(path, &other) && other.st_ino != own.st_ino && owner_is_here(path) &&
		    hook_is_live((struct hook){path, ifindex, HOOK_EGRESS}))
			code = error_set(err, -EBUSY, "the weir instance \"%s\" is attached to it",
					 basename(dirname(path)));
	}
	globfree(&found);
	return code;
}
