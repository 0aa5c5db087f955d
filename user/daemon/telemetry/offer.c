#include "daemon/telemetry/offer.h"

#include <math.h>
#include <string.h>

#include "base/bytes.h"
#include "base/ssh.h"

#define DNS_PORT  53
#define LEAST_PPS 500
#define MOST	  (2.0 / 3) /* so two traits that most packets have are shared by many */

static double pps_of(const json_t *row)
{
	return json_number_value(json_object_get(row, "pps"));
}

static const char *proto_of(const json_t *row)
{
	return json_string_value(json_object_get(row, "proto"));
}

/* The value that most of the protocol's packets have, or -1. */
static int common_value(const json_t *report, const char *ranking, const char *key,
			const json_t *protocol)
{
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(report, ranking), i, row)
		if (!strcmp(proto_of(row), proto_of(protocol)) &&
		    pps_of(row) >= MOST * pps_of(protocol))
			return (int)json_integer_value(json_object_get(row, key));
	return -1;
}

static bool has_rule(const json_t *report, const char *name)
{
	const json_t *rule;
	size_t i;

	json_array_foreach(json_object_get(report, "rules"), i, rule)
		if (!strcmp(json_string_value(json_object_get(rule, "name")), name))
			return true;
	return false;
}

/* A tenth of what comes, to one figure. */
static double cap_for(double pps)
{
	double unit = pow(10, floor(log10(pps / 10)));

	return round(pps / 10 / unit) * unit;
}

/* A total cap on SSH's own port needs an address to spare; without one, each source has its own. */
static void add_limit(bytes *keys, bool is_tcp, int port, double pps, const struct login *login)
{
	bool is_ssh = is_tcp && (port == SSH_PORT || port == (int)login->port);

	if (is_tcp && port < 0) {
		bytes_format(keys, " except-port=%d", SSH_PORT);
		if (login->port != SSH_PORT)
			bytes_format(keys, ",%u", login->port);
	}
	if (is_ssh && login->peer)
		bytes_format(keys, " except=%s", login->peer);
	bytes_format(keys, " per=%s rate=%.0f/s", is_ssh && !login->peer ? "source" : "total",
		     cap_for(pps));
	if (is_tcp)
		bytes_format(keys, " exempt=replies,established,known");
}

char *offer_make(const json_t *report, const struct login *login)
{
	const json_t *protocol = json_array_get(json_object_get(report, "protocols"), 0);
	CLEANUP(bytes_free) bytes name = {0}, keys = {0};
	bool syn = json_is_true(json_object_get(protocol, "syn"));
	int port, source_port, length;
	bool is_tcp;

	if (pps_of(protocol) < LEAST_PPS)
		return NULL;
	is_tcp = !strcmp(proto_of(protocol), "tcp");
	port = common_value(report, "ports", "port", protocol);
	source_port = common_value(report, "source_ports", "source_port", protocol);
	length = common_value(report, "lengths", "length", protocol);

	bytes_format(&name, "cap-%s", syn ? "syn" : proto_of(protocol));
	bytes_format(&keys, "proto=%s%s", proto_of(protocol),
		     syn      ? " syn=true"
		     : is_tcp ? " tcp-flags=no-syn"
			      : "");
	if (port >= 0) {
		bytes_format(&name, "-%d", port);
		bytes_format(&keys, " port=%d", port);
	}
	if (source_port >= 0) {
		bytes_format(&name, "-from-%d", source_port);
		bytes_format(&keys, " source-port=%d", source_port);
	}
	if (port < 0 && source_port < 0 && length >= 0) {
		bytes_format(&name, "-length-%d", length);
		bytes_format(&keys, " length=%d", length);
	}
	add_limit(&keys, is_tcp, port, pps_of(protocol), login);
	if (syn)
		bytes_format(&keys, " action=challenge");
	else if (port == DNS_PORT && !strcmp(proto_of(protocol), "udp"))
		bytes_format(&keys, " exempt=replies,known action=challenge");
	return has_rule(report, name.items) ? NULL : memory_format("%s %s", name.items, keys.items);
}
