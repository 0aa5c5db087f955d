#include "base/memory_room.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/process.h"

/* UINT64_MAX if there is no such file or line, or it says "max". */
static uint64_t number_in(const char *folder, const char *file, const char *name)
{
	AUTO_FREE char *path = memory_format("%s/%s", folder, file);
	char value[32];

	return proc_field(path, name, value, sizeof(value)) && *value != 'm'
		       ? strtoull(value, NULL, 10)
		       : UINT64_MAX;
}

/* The least that this process's cgroup, or one above it, has left. Cached files make way. */
static uint64_t cgroup_room(void)
{
	uint64_t room = UINT64_MAX;
	char group[PATH_MAX] = "";

	proc_field("/proc/self/cgroup", "0::", group, sizeof(group));
	for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
		AUTO_FREE char *folder =
			memory_format("/sys/fs/cgroup%.*s", (int)(end - group), group);
		uint64_t most = number_in(folder, "memory.max", ""), used;

		*end = '\0';
		if (most == UINT64_MAX)
			continue;
		used = number_in(folder, "memory.current", "");
		used -= MIN(used, number_in(folder, "memory.stat", "inactive_file "));
		room = MIN(room, most - MIN(used, most));
	}
	return room;
}

static bool can_be_mapped(uint64_t size)
{
	void *trial = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return trial != MAP_FAILED && !munmap(trial, size);
}

int memory_check_room(uint64_t size, struct error *err)
{
	const char *limit = size / 1024 > number_in("/proc", "meminfo", "MemAvailable:")
				    ? "the machine"
			    : size > cgroup_room() ? "its cgroup, as by MemoryMax=,"
			    : !can_be_mapped(size) ? "its address space"
						   : NULL;

	if (!limit)
		return 0;
	return error_set(err, -ENOMEM,
			 "weir needs at least %" PRIu64
			 " MB more memory than it has now, and %s has not that much free",
			 size / 1000000 + 1, limit);
}
