#include "datapath/challenge/proofs.h"

#include <stdlib.h>
#include <string.h>

#include "datapath/private.h"

#define HIDDEN_TAG "the driver hides VLAN tags from XDP; `ethtool -K IFACE rxvlan off` shows them"

static const char *const obstacles[OBSTACLE_COUNT] = {
	[OBSTACLE_UNCHECKED] = "the firewall could not be read",
	[OBSTACLE_KERNEL] = "this kernel cannot take a cookie; that needs Linux 6.9, with BTF",
	[OBSTACLE_SYNCOOKIES_OFF] = "net.ipv4.tcp_syncookies is 0",
	[OBSTACLE_STRICT_CONNTRACK] = "net.netfilter.nf_conntrack_tcp_loose is 0",
	[OBSTACLE_FIREWALL_FLAGS] = "a firewall rule goes by TCP flags, and would see no SYN",
	[OBSTACLE_LEGACY_FIREWALL] = "iptables-legacy has rules, which may go by TCP flags",
};

const char *proof_name(enum challenge proof)
{
	static const char *const names[] = {[CHALLENGE_NONE] = "none",
					    [CHALLENGE_COOKIE] = "cookie",
					    [CHALLENGE_RETRANSMISSION] = "retransmission",
					    [CHALLENGE_TRUNCATION] = "truncation"};

	return names[proof];
}

/* NULL if it gives cookies. `service` is NULL for a port that has none. */
static const char *why_no_cookie(const struct datapath *datapath,
				 const struct seen_service *service)
{
	const char *obstacle =
		obstacles[datapath->maps.global->challenge.obstacle % OBSTACLE_COUNT];

	if (service && service->kind != SERVICE_LOCAL)
		return "it is forwarded, translated or bound to a device";
	if (obstacle || !service)
		return obstacle ?: "no server has answered there in the last 10 minutes";
	if (port_is_in(datapath->maps.global->challenge.mptcp_ports, service->port))
		return "its listener is MPTCP, for which the kernel takes no cookie";
	if (service_is_resting(service, datapath_now_ns(datapath)))
		return "a valid cookie made no connection; cookies are tried again after 30 s";
	return service->hides_tag ? HIDDEN_TAG : NULL;
}

static struct port_proof proof_of(const struct datapath *datapath, bool is_udp,
				  const struct seen_service *service)
{
	struct port_proof row = {.is_udp = is_udp};

	if (service) {
		row.address = (struct prefix){service->address, service->family,
					      family_bits(service->family)};
		row.port = service->port;
	}
	if (!is_udp) {
		row.why = why_no_cookie(datapath, service);
		row.proof = row.why ? CHALLENGE_RETRANSMISSION : CHALLENGE_COOKIE;
		row.why = row.why ?: "a listener of this host";
	} else if (service && service->hides_tag) {
		row.why = HIDDEN_TAG;
	} else {
		row.proof = CHALLENGE_TRUNCATION;
		row.why = service ? "a server answers there" : "only where a socket holds the port";
	}
	return row;
}

static int compare_rows(const void *a, const void *b)
{
	const struct port_proof *first = a, *second = b;

	return first->port != second->port ? first->port - second->port
					   : prefix_compare(&first->address, &second->address);
}

static void add_protocol(const struct datapath *datapath, bool is_udp, port_proof_list *rows)
{
	static const __u64 no_ports[PORT_COUNT / 64];
	const struct seen_service *services = datapath->maps.global->challenge.services[is_udp];
	const __u64 *ports = datapath->config->challenged_ports[is_udp];
	uint64_t now_ns = datapath_now_ns(datapath);
	size_t first = rows->count;

	if (!memcmp(ports, no_ports, sizeof(no_ports)))
		return;
	for (size_t i = 0; i < SERVICE_SLOTS; i++)
		if (service_is_live(&services[i], now_ns) && port_is_in(ports, services[i].port))
			*vector_add(rows) = proof_of(datapath, is_udp, &services[i]);
	if (rows->count > first)
		qsort(rows->items + first, rows->count - first, sizeof(*rows->items), compare_rows);
	*vector_add(rows) = proof_of(datapath, is_udp, NULL);
}

port_proof_list proofs_list(const struct datapath *datapath)
{
	port_proof_list rows = {0};

	add_protocol(datapath, false, &rows);
	add_protocol(datapath, true, &rows);
	return rows;
}
