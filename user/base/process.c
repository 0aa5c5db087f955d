#include "base/process.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

pid_t process_parent(pid_t pid)
{
	AUTO_FREE char *path = memory_format("/proc/%d/status", pid);
	AUTO_FCLOSE FILE *file = fopen(path, "re");
	char line[256];

	while (file && fgets(line, sizeof(line), file))
		if (!strncmp(line, "PPid:", 5))
			return (pid_t)strtol(line + 5, NULL, 10);
	return 0;
}
