#include "datapath/maps/sockets.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/bpf.h>

#include "udp_sockets.skel.h"
#include "weir/config.h"

/* The kernel prints an address as 32-bit words in the host's order. */
static struct endpoint parse_endpoint(const char *address, const char *port)
{
	size_t count = strlen(address) / 8;
	uint32_t words[4] = {0};

	for (size_t i = 0; i < count; i++) {
		char digits[9] = "";

		memcpy(digits, address + 8 * i, 8);
		words[i] = (uint32_t)strtoul(digits, NULL, 16);
	}
	return (struct endpoint){prefix_from_bytes(count == 1 ? FAMILY_IPV4 : FAMILY_IPV6, words,
						   32 * (unsigned int)count),
				 (uint16_t)strtoul(port, NULL, 16)};
}

/* A row is "  12: 00000000:CA6C 00000000:0000 07 ...". */
static void add_rows(socket_list *sockets, const char *path)
{
	char line[512], addresses[2][33], ports[2][5], state[3];
	AUTO_FCLOSE FILE *file = fopen(path, "re");

	while (file && fgets(line, sizeof(line), file))
		if (sscanf(line, " %*[0-9]: %32[0-9A-F]:%4s %32[0-9A-F]:%4s %2s", addresses[0],
			   ports[0], addresses[1], ports[1], state) == 5)
			*vector_add(sockets) = (struct socket_row){
				parse_endpoint(addresses[0], ports[0]),
				parse_endpoint(addresses[1], ports[1]),
				(unsigned int)strtoul(state, NULL, 16) % 32,
			};
}

socket_list sockets_list(int proto)
{
	socket_list sockets = {0};

	add_rows(&sockets, proto == IPPROTO_TCP ? "/proc/self/net/tcp" : "/proc/self/net/udp");
	add_rows(&sockets, proto == IPPROTO_TCP ? "/proc/self/net/tcp6" : "/proc/self/net/udp6");
	return sockets;
}

static void read_ports(int fd, __u64 *ports)
{
	AUTO_FCLOSE FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	uint16_t port;

	while (file && fread(&port, sizeof(port), 1, file))
		port_add(ports, port);
}

void sockets_find_unbound(__u64 *ports)
{
	struct udp_sockets_bpf *skeleton = udp_sockets_bpf__open_and_load();

	if (skeleton && !udp_sockets_bpf__attach(skeleton))
		read_ports(bpf_iter_create(bpf_link__fd(skeleton->links.weir_unbound)), ports);
	udp_sockets_bpf__destroy(skeleton);
}
