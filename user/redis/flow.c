#include "redis/flow.h"

#include <netinet/in.h>
#include <string.h>

#include "base/memory.h"

union endpoint {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

bool redis_flow_bind(int fd, int proto, const struct sockaddr *remote, struct own_flow *flow)
{
	union endpoint near = {.ipv6.sin6_family = remote->sa_family}, far;
	bool is_ipv4 = remote->sa_family == AF_INET;
	socklen_t size = is_ipv4 ? sizeof(near.ipv4) : sizeof(near.ipv6);
	struct prefix host;

	memcpy(&far, remote, size);
	if (bind(fd, &near.any, size) || getsockname(fd, &near.any, &size))
		return false;
	host = is_ipv4 ? prefix_from_bytes(FAMILY_IPV4, &far.ipv4.sin_addr, 32)
		       : prefix_from_bytes(FAMILY_IPV6, &far.ipv6.sin6_addr, 128);
	*flow = (struct own_flow){
		.remote = host.address,
		.remote_port = ntohs(is_ipv4 ? far.ipv4.sin_port : far.ipv6.sin6_port),
		.local_port = ntohs(is_ipv4 ? near.ipv4.sin_port : near.ipv6.sin6_port),
		.proto = (uint32_t)proto,
	};
	return true;
}

bool redis_flow_pick_port(int proto, const struct sockaddr *remote, struct own_flow *flow)
{
	int type = proto == IPPROTO_TCP ? SOCK_STREAM : SOCK_DGRAM;
	AUTO_CLOSE int fd = socket(remote->sa_family, type | SOCK_CLOEXEC, 0);

	return fd >= 0 && redis_flow_bind(fd, proto, remote, flow);
}

void redis_flow_open(const struct redis_hooks *hooks, const struct own_flow *flow)
{
	if (hooks->socket)
		hooks->socket(hooks->context, flow, true);
}

void redis_flow_close(const struct redis_hooks *hooks, struct own_flow *flow)
{
	if (hooks->socket && flow->proto)
		hooks->socket(hooks->context, flow, false);
	*flow = (struct own_flow){0};
}
