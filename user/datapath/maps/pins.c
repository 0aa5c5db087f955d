#include "datapath/maps/pins.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/memory.h"
#include "base/process.h"

#define BPFFS "/sys/fs/bpf"

static bool is_bpffs(const char *path)
{
	struct statfs info;

	return !statfs(path, &info) && (uint32_t)info.f_type == BPF_FS_MAGIC;
}

/*
 * `ip netns exec` gives each command a mount namespace with a new, empty /sys. Pins made there
 * would end with the controller, so they go where the command was started from: to the nearest
 * ancestor that sees other mounts. Returns that process, or this one.
 */
static pid_t mounts_owner(void)
{
	struct stat own, other;

	if (is_bpffs(BPFFS) || stat("/proc/self/ns/mnt", &own))
		return getpid();
	for (pid_t pid = getppid(); pid > 1; pid = process_parent(pid)) {
		AUTO_FREE char *path = memory_format("/proc/%d/ns/mnt", pid);

		if (stat(path, &other))
			break;
		if (other.st_ino != own.st_ino)
			return pid;
	}
	return getpid();
}

static int mount_bpffs(pid_t owner)
{
	AUTO_FREE char *path = memory_format("/proc/%d/ns/mnt", owner);
	AUTO_CLOSE int mounts = open(path, O_RDONLY | O_CLOEXEC);
	bool own = owner == getpid();
	pid_t child = fork();
	int status;

	if (!child) {
		if (!own && setns(mounts, CLONE_NEWNS))
			_exit(errno);
		/* Else two instances that start at once would hide each other's pins. */
		flock(open(BPFFS, O_RDONLY), LOCK_EX);
		_exit(is_bpffs(BPFFS) || !mount("bpf", BPFFS, "bpf", 0, "mode=0700") ? 0 : errno);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return -errno;
	return -WEXITSTATUS(status);
}

int pins_locate(const char *instance, bool create, char **folder, struct error *err)
{
	pid_t owner = mounts_owner();
	AUTO_FREE char *root = owner == getpid() ? memory_format(BPFFS)
						 : memory_format("/proc/%d/root" BPFFS, owner);
	AUTO_FREE char *all = NULL;
	AUTO_FREE char *own = NULL;
	int code;

	if (create && !is_bpffs(root) && (code = mount_bpffs(owner)))
		return error_system(err, code, "cannot mount " BPFFS);
	/* The descriptor stays open, and holds the path good when the ancestor has gone. */
	if (owner != getpid())
		all = memory_format("/proc/self/fd/%d/weir", open(root, O_PATH | O_CLOEXEC));
	else
		all = memory_format(BPFFS "/weir");
	own = memory_format("%s/%s", all, instance);

	if (create && pins_make_folder(own))
		return error_system(err, -errno, "cannot make " BPFFS "/weir/%s", instance);
	if (access(own, F_OK))
		return error_system(err, -errno, "cannot open " BPFFS "/weir/%s", instance);
	*folder = TAKE(own);
	return 0;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *where)
{
	(void)info, (void)kind, (void)where;
	remove(path);
	return 0;
}

void pins_remove(const char *folder)
{
	nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int pins_make_folder(const char *folder)
{
	AUTO_FREE char *copy = memory_format("%s", folder);

	if (!mkdir(folder, 0700) || errno == EEXIST)
		return 0;
	if (errno != ENOENT || pins_make_folder(dirname(copy)))
		return -errno;
	return mkdir(folder, 0700) && errno != EEXIST ? -errno : 0;
}

int pins_put(const char *folder, const char *name, int fd, struct error *err)
{
	AUTO_FREE char *path = memory_format("%s/%s", folder, name);

	if (access(path, F_OK) && (pins_make_folder(folder) || bpf_obj_pin(fd, path)))
		return error_system(err, -errno, "cannot pin %s", path);
	return 0;
}
