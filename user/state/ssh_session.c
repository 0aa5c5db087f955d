#include "state/ssh_session.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "base/ssh.h"
#include "policy/match.h"

/* A link-local address ends in %INTERFACE. */
static int read_endpoint(char **rest, struct prefix *address, uint16_t *port, struct error *err)
{
	char *text = strsep(rest, " ");
	const char *number = strsep(rest, " ");

	if (number)
		*port = (uint16_t)strtoul(number, NULL, 10) ?: *port;
	return text ? prefix_parse(strsep(&text, "%"), address, err) : 0;
}

int ssh_session_parse(const char *text, struct ssh_session *session, struct error *err)
{
	AUTO_FREE char *copy = memory_format("%s", text);
	struct ssh_session read = {.server_port = SSH_PORT};
	char *rest = copy;
	int code = read_endpoint(&rest, &read.client, &read.client_port, err);

	if (!code && !(code = read_endpoint(&rest, &read.server, &read.server_port, err)))
		*session = read;
	return code;
}

/* Whether the client's rate is 0: that of the narrowest override that covers it, or the rule's. */
static bool admits_nothing(const struct rule *rule, const struct prefix *client)
{
	const struct override *best = NULL;

	for (size_t i = 0; i < rule->overrides.count; i++)
		if (prefix_contains(&rule->overrides.items[i].prefix, client) &&
		    (!best || prefix_contains(&best->prefix, &rule->overrides.items[i].prefix)))
			best = &rule->overrides.items[i];
	return best ? !best->unlimited && !best->rate.count : !rule->rate.count;
}

static bool matches_session(const struct rule *rule, const struct ssh_session *session)
{
	bool inbound = rule->direction == INBOUND;
	const prefix_list *clients = inbound ? &rule->from : &rule->to;
	const prefix_list *servers = inbound ? &rule->to : &rule->from;
	uint16_t port = inbound ? session->server_port : session->client_port;
	uint16_t source_port = inbound ? session->client_port : session->server_port;

	return (!clients->count || prefixes_covering(clients, &session->client)) &&
	       (!servers->count || prefixes_covering(servers, &session->server)) &&
	       !prefixes_covering(&rule->except, &session->client) &&
	       (!rule->ports.count || ports_have(&rule->ports, IPPROTO_TCP, port)) &&
	       !ports_have(&rule->except_ports, IPPROTO_TCP, port) &&
	       (!rule->source_ports.count || ranges_have(&rule->source_ports, source_port));
}

/* Keys that pick some of a connection's packets, or go by files, are taken to leave a way in. */
static bool is_selective(const struct rule *rule)
{
	return rule->lengths.count || rule->ttls.count || rule->tcp_windows.count ||
	       rule->fragment == FRAGMENT_ONLY || rule->from_files.count ||
	       rule->except_files.count;
}

bool rule_shuts_out(const struct rule *rule, const struct ssh_session *session)
{
	bool drops_data = !rule->syn && rule_takes_tcp_flags(rule, TH_ACK) &&
			  !(rule->exempt & EXEMPT_ESTABLISHED);
	bool drops_logins = rule->direction == INBOUND && rule_takes_tcp_flags(rule, TH_SYN);

	return (rule->action == ACTION_DROP || rule->action == ACTION_REJECT) &&
	       admits_nothing(rule, &session->client) && !(rule->exempt & EXEMPT_KNOWN) &&
	       rule_takes_proto(rule, IPPROTO_TCP) && !is_selective(rule) &&
	       matches_session(rule, session) && (drops_data || drops_logins);
}
