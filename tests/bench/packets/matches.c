#include "matches.h"

#include <sys/mman.h>

#include "harness.h"

static int file_of(const char *text)
{
	int fd = memfd_create("list", 0);

	if (dprintf(fd, "%s", text) < 0)
		harness_die("cannot write a list");
	return fd;
}

char *matches_policy(void)
{
	return memory_format("rules: {name: client, rate: 1000/s, burst: 100, proto: udp, "
			     "port: 9000-9999, source-port: 1024-65535, except-port: 9500, "
			     "from: 128.0.0.0/1, to: 198.18.0.0/24, except: 192.0.2.0/24, "
			     "from-files: /proc/self/fd/%d, except-files: /proc/self/fd/%d, "
			     "ttl: 1-200, except-proto: gre, "
			     "length: 0-100, fragment: false, payload: {offset: 4, hex: 00000000}}",
			     file_of("0.0.0.0/1\n"), file_of("198.51.100.0/24\n203.0.113.7\n"));
}

char *ports_policy(void)
{
	char *text = NULL;
	size_t size;
	FILE *file = open_memstream(&text, &size);

	fputs("rules:\n", file);
	for (int port = SERVER_PORT - MAX_RULES + 1; port <= SERVER_PORT; port++)
		fprintf(file, "- {name: port-%d, proto: udp, port: %d, rate: 1000/s, burst: 100}\n",
			port, port);
	fclose(file);
	return text;
}
