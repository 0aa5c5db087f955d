#include "base/process.h"

#include <dirent.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/bytes.h"

bool proc_field(const char *path, const char *name, char *value, size_t size)
{
	AUTO_FCLOSE FILE *file = fopen(path, "re");
	char line[PATH_MAX];

	while (file && fgets(line, sizeof(line), file)) {
		const char *rest = line + strlen(name);

		if (strncmp(line, name, strlen(name)) != 0)
			continue;
		rest += strspn(rest, " \t");
		snprintf(value, size, "%.*s", (int)strcspn(rest, "\n"), rest);
		return true;
	}
	return false;
}

pid_t process_parent(pid_t pid)
{
	AUTO_FREE char *path = memory_format("/proc/%d/status", pid);
	char value[16];

	return proc_field(path, "PPid:", value, sizeof(value)) ? (pid_t)strtol(value, NULL, 10) : 0;
}

bool process_is_stopped(pid_t pid)
{
	AUTO_FREE char *path = memory_format("/proc/%d/status", pid);
	char value[16];

	return proc_field(path, "State:", value, sizeof(value)) && *value == 'T';
}

static void read_entry(bytes *out, pid_t pid, const char *name)
{
	AUTO_FREE char *path = memory_format("/proc/%d/%s", pid, name);

	if (bytes_read_file(out, path, SIZE_MAX))
		bytes_free(out);
}

char *process_describe_user(pid_t pid, uid_t uid)
{
	CLEANUP(bytes_free) bytes text = {0};
	uid_t login;

	read_entry(&text, pid, "loginuid");
	login = text.count ? (uid_t)strtoul(text.items, NULL, 10) : (uid_t)-1;
	if (login == (uid_t)-1)
		return memory_format("uid %u (no login uid)", uid);
	return memory_format("login uid %u", login);
}

char *process_inherited_variable(pid_t pid, const char *name)
{
	AUTO_FREE char *start = memory_format("%s=", name);

	for (; pid > 1; pid = process_parent(pid)) {
		CLEANUP(bytes_free) bytes all = {0};

		read_entry(&all, pid, "environ");
		for (size_t at = 0; at < all.count; at += strlen(all.items + at) + 1)
			if (!strncmp(all.items + at, start, strlen(start)))
				return memory_format("%s", all.items + at + strlen(start));
	}
	return NULL;
}

pid_t process_find(const char *program, const char *word)
{
	DIR *all = opendir("/proc");
	const struct dirent *entry;
	pid_t found = 0;

	while (all && !found && (entry = readdir(all))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		CLEANUP(bytes_free) bytes line = {0};

		read_entry(&line, pid, "cmdline");
		if (line.count && !strcmp(basename(line.items), program) &&
		    memmem(line.items, line.count, word, strlen(word)))
			found = pid;
	}
	if (all)
		closedir(all);
	return found;
}

void process_on_ending(void (*handler)(int number))
{
	static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		sigaction(numbers[i], &(struct sigaction){.sa_handler = handler}, NULL);
}
