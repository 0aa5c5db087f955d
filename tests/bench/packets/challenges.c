#include "challenges.h"

#include <netinet/in.h>
#include <sched.h>

void challenges_listen(struct bpf_object *rivals, struct datapath *datapath)
{
	const struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(SERVER_PORT)};
	struct challenge_state *state = &datapath->maps.global->challenge;
	struct prefix host;
	struct error err;
	int fd = -1;

	if (unshare(CLONE_NEWNET) || (fd = socket(AF_INET, SOCK_STREAM, 0)) < 0 ||
	    bind(fd, (const struct sockaddr *)&any, sizeof(any)) || listen(fd, 1) ||
	    prefix_parse(HOST_IPV4, &host, &err))
		harness_die("cannot listen");
	state->obstacle = OBSTACLE_NONE;
	for (size_t i = 0; i < SERVICE_SLOTS; i++)
		state->services[0][i] = (struct seen_service){.address = host.address,
							      .port = SERVER_PORT,
							      .family = FAMILY_IPV4,
							      .kind = SERVICE_LOCAL,
							      .until_ns = FOREVER_NS};
}
