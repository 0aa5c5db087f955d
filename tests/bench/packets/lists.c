#include "lists.h"

#include <arpa/inet.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "datapath/maps/ban_table.h"
#include "load.h"

static struct listed_key entry(uint32_t number)
{
	uint32_t address = (uint32_t)(hash_finish(number + 1) >> 32);

	if (number % 16)
		return (struct listed_key){32, htonl(address)};
	return (struct listed_key){24, htonl(address & ~0xffu)};
}

char *listed_policy(void)
{
	int fd = memfd_create("list", 0);
	AUTO_FCLOSE FILE *file = fdopen(dup(fd), "w");

	for (uint32_t i = 0; i < LISTED_ENTRIES; i++)
		fprintf(file, "%s/%u\n", inet_ntoa((struct in_addr){entry(i).address}),
			entry(i).length);
	return memory_format("deny-files: /proc/self/fd/%d", fd);
}

void listed_ban_all(struct bpf_object *rivals, struct datapath *datapath)
{
	struct error err;
	CLEANUP(ban_table_free)
	struct ban_table *table = ban_table_new(datapath, LISTED_ENTRIES, &err);

	for (uint32_t i = 0; table && i < LISTED_ENTRIES; i++) {
		const struct listed_key key = entry(i);
		const struct prefix prefix =
			prefix_from_bytes(FAMILY_IPV4, &key.address, key.length);

		if (!ban_table_set(table, &prefix, FOREVER_NS))
			harness_die("a ban found no slot");
	}
	if (!table || ban_table_install(table, &err))
		harness_die(err.text);
}

void listed_fill_trie(struct bpf_object *rivals, struct datapath *datapath)
{
	int fd = bpf_object__find_map_fd_by_name(rivals, "listed");

	for (uint32_t i = 0; i < LISTED_ENTRIES; i++) {
		struct listed_key key = entry(i);

		if (bpf_map_update_elem(fd, &key, &(uint8_t){1}, BPF_ANY))
			harness_die("cannot fill the trie");
	}
}
