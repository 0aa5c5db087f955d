#include "fleet/redis_lookup.h"

#include <stdlib.h>

#include <event2/dns.h>

#include "base/memory.h"
#include "fleet/timer.h"

/* evdns goes on using its base in callbacks that it has queued before ours. */
#define LINGER_MS 10

struct redis_lookup {
	struct evdns_base *resolver;
	struct event *finish;
	redis_lookup_callback *callback;
	void *context;
	struct evutil_addrinfo *addresses;
	int result;
	bool is_remote; /* the answer did not come at once */
};

static void on_finish(evutil_socket_t fd, short what, void *argument)
{
	AUTO_FREE struct redis_lookup *lookup = argument;

	(void)fd, (void)what;
	event_free(lookup->finish);
	evdns_base_free(lookup->resolver, 0);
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

struct redis_lookup *redis_lookup_start(struct event_base *base,
					const struct redis_address *address,
					redis_lookup_callback *callback, void *context)
{
	struct evutil_addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
	struct redis_lookup *lookup = memory_zeroed(1, sizeof(*lookup));
	AUTO_FREE char *port = memory_format("%u", address->port);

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
	lookup->is_remote =
		evdns_getaddrinfo(lookup->resolver, address->host, port, &hints, on_answer, lookup);
	return lookup;
}

void redis_lookup_abandon(struct redis_lookup *lookup)
{
	if (lookup)
		lookup->callback = NULL;
}
