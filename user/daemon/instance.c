#include "daemon/instance.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

#define RUN_FOLDER   "/run/weir"
#define STATE_FOLDER "/var/lib/weir"

int instance_check_name(const char *name, struct error *err)
{
	size_t length =
		strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");

	if (!length || name[length] || length > INSTANCE_NAME_MAX)
		return error_set(err, -EINVAL,
				 "an instance's name is 1 to %d letters, digits, - or _",
				 INSTANCE_NAME_MAX);
	return 0;
}

struct sockaddr_un instance_socket(const char *name)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path, sizeof(address.sun_path), RUN_FOLDER "/%s/control", name);
	return address;
}

/* Beside the instance's folder, which only root may enter. No instance has a dot in its name. */
struct sockaddr_un instance_ban_socket(const char *name)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path, sizeof(address.sun_path), RUN_FOLDER "/%s.bans", name);
	return address;
}

char *instance_state_folder(const char *name)
{
	return memory_format(STATE_FOLDER "/%s", name);
}

int instance_lock(const char *name, struct error *err)
{
	AUTO_FREE char *folder = memory_format(RUN_FOLDER "/%s", name);

	/* The holder before may remove the folder between our opening and our locking it. */
	for (;;) {
		AUTO_CLOSE int fd = -1;
		struct stat info;

		if ((mkdir(RUN_FOLDER, 0755) && errno != EEXIST) ||
		    (mkdir(folder, 0700) && errno != EEXIST) ||
		    (fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
			if (errno == EACCES)
				return error_set(err, -EACCES,
						 "no permission to use %s: run as root", folder);
			return error_system(err, -errno, "cannot make %s", folder);
		}
		if (flock(fd, LOCK_EX | LOCK_NB))
			return error_set(err, -EBUSY,
					 "a controller for the instance \"%s\" is already running",
					 name);
		if (fstat(fd, &info) || info.st_nlink)
			return take_descriptor(&fd);
	}
}

void instance_tidy(const char *name)
{
	AUTO_FREE char *folder = memory_format(RUN_FOLDER "/%s", name);

	unlink(instance_socket(name).sun_path);
	unlink(instance_ban_socket(name).sun_path);
	rmdir(folder);
}
