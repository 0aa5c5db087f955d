#include "redis/lookup.h"

#include <stdlib.h>

#include <event2/dns.h>

#include "base/memory.h"
#include "base/timer.h"
#include "redis/flow.h"

/* The wait before the resolver is freed. evdns still uses it in callbacks queued before ours. */
#define LINGER_MS 10

/* The same limit as libc's resolver. */
#define MAX_NAME_SERVERS 3

struct redis_lookup {
	struct evdns_base *resolver;
	struct redis_hooks hooks;
	struct own_flow flows[MAX_NAME_SERVERS];
	struct event *finish;
	redis_lookup_callback *callback;
	void *context;
	struct evutil_addrinfo *addresses;
	int result;
	bool is_remote; /* the answer did not come at once */
};

static void close_flows(struct redis_lookup *lookup)
{
	for (size_t i = 0; i < MAX_NAME_SERVERS; i++)
		redis_flow_close(&lookup->hooks, &lookup->flows[i]);
}

static void on_finish(evutil_socket_t fd, short what, void *argument)
{
	AUTO_FREE struct redis_lookup *lookup = argument;

	(void)fd, (void)what;
	event_free(lookup->finish);
	evdns_base_free(lookup->resolver, 0);
	close_flows(lookup);
	if (lookup->callback)
		lookup->callback(lookup->context, lookup->addresses,
				 evutil_gai_strerror(lookup->result));
	else if (lookup->addresses)
		evutil_freeaddrinfo(lookup->addresses);
}

static void on_answer(int result, struct evutil_addrinfo *addresses, void *argument)
{
	struct redis_lookup *lookup = argument;

	lookup->result = result;
	lookup->addresses = addresses;
	timer_start(lookup->finish, lookup->is_remote ? LINGER_MS : 0);
}

static void ignore_log(int is_warning, const char *message)
{
	(void)is_warning, (void)message;
}

/* evdns hides its sockets, but can be told which port the next one is to have. */
static void add_name_server(struct redis_lookup *lookup, const struct sockaddr *server,
			    struct own_flow *flow)
{
	AUTO_FREE char *local = NULL;

	if (redis_flow_pick_port(IPPROTO_UDP, server, flow))
		redis_flow_open(&lookup->hooks, flow);
	local = memory_format(server->sa_family == AF_INET ? "0.0.0.0:%u" : "[::]:%u",
			      flow->local_port);
	evdns_base_set_option(lookup->resolver, "bind-to:", local);
	evdns_base_nameserver_sockaddr_add(lookup->resolver, server,
					   server->sa_family == AF_INET
						   ? sizeof(struct sockaddr_in)
						   : sizeof(struct sockaddr_in6),
					   0);
}

/*
 * Starts the query. The name servers are removed and, if /etc/hosts has no answer, added again with
 * sockets on known ports, whose flows can be exempted.
 */
static void ask(struct redis_lookup *lookup, const struct redis_address *address)
{
	struct evutil_addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
	AUTO_FREE char *port = memory_format("%u", address->port);
	struct sockaddr_storage servers[MAX_NAME_SERVERS];
	int count = 0;

	while (count < MAX_NAME_SERVERS &&
	       evdns_base_get_nameserver_addr(lookup->resolver, count,
					      (struct sockaddr *)&servers[count],
					      sizeof(*servers)) > 0)
		count++;
	evdns_base_clear_nameservers_and_suspend(lookup->resolver);
	lookup->is_remote =
		evdns_getaddrinfo(lookup->resolver, address->host, port, &hints, on_answer, lookup);
	for (int i = 0; lookup->is_remote && i < count; i++)
		add_name_server(lookup, (struct sockaddr *)&servers[i], &lookup->flows[i]);
	evdns_base_resume(lookup->resolver);
}

struct redis_lookup *redis_lookup_start(struct event_base *base, struct redis_hooks hooks,
					const struct redis_address *address,
					redis_lookup_callback *callback, void *context)
{
	struct redis_lookup *lookup = memory_zeroed(1, sizeof(*lookup));

	lookup->hooks = hooks;
	lookup->callback = callback;
	lookup->context = context;
	lookup->finish = evtimer_new(base, on_finish, lookup);
	lookup->resolver = evdns_base_new(base, 0);
	evdns_set_log_fn(ignore_log);
	/* Without the file it still loads /etc/hosts. */
	evdns_base_resolv_conf_parse(lookup->resolver, DNS_OPTIONS_ALL, "/etc/resolv.conf");
	evdns_base_set_option(lookup->resolver, "timeout:", "1");
	evdns_base_set_option(lookup->resolver, "getaddrinfo-allow-skew:", "0.5");
	evdns_base_set_option(lookup->resolver, "initial-probe-timeout:", "3600");
	/* Some resolvers answer in lower case, which evdns would take for a forgery. */
	evdns_base_set_option(lookup->resolver, "randomize-case:", "0");
	ask(lookup, address);
	return lookup;
}

void redis_lookup_abandon(struct redis_lookup *lookup)
{
	if (!lookup)
		return;
	lookup->callback = NULL;
	close_flows(lookup);
}
