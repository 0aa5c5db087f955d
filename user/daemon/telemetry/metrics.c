/*
 * libevent 2.1 neither counts its HTTP connections nor limits their lives. So each gets one of a
 * few slots, which holds a reference to its stream and ends it: after a time, or to make room.
 */
#include "daemon/telemetry/metrics.h"

#include <endian.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>

#include "base/clock.h"
#include "base/sandbox.h"

#define MAX_CONNECTIONS	     32
#define MAX_HEADER_BYTES     8192
#define MAX_CONNECTION_BYTES (4ul * MAX_HEADER_BYTES)
#define BACKLOG		     256

/* A page is served for this long, or for this many times what it took to make. */
#define PAGE_LIFE_NS	NS_PER_SECOND
#define PAGE_LIFE_COSTS 20

static const struct timeval connection_life = {.tv_sec = 10};
static const struct timeval breather = {.tv_usec = 20000}; /* after each ACCEPTS_IN_A_ROW */
#define ACCEPTS_IN_A_ROW 8

struct connection {
	struct bufferevent *stream; /* NULL if it is free */
	struct event *timer;
	uint64_t number; /* of its connection */
	size_t received_bytes;
};

struct metrics {
	struct event_base *base;
	metrics_source *source;
	void *context;
	struct listen_address address;
	struct evhttp *http;		 /* NULL while it listens nowhere */
	struct evconnlistener *listener; /* which `http` owns */
	struct event *wake;
	uint64_t connections;
	struct connection slots[MAX_CONNECTIONS];
	char *page;
	uint64_t page_until_ns;
};

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *info, void *data)
{
	struct connection *connection = data;

	(void)input;
	connection->received_bytes += info->n_added;
	if (connection->received_bytes > MAX_CONNECTION_BYTES)
		event_active(connection->timer, EV_TIMEOUT, 0);
}

/* The server drops a connection that times out. If it is done with it, nobody hears this. */
static void connection_end(struct connection *connection)
{
	struct bufferevent *stream = TAKE(connection->stream);

	if (!stream)
		return;
	event_del(connection->timer);
	evbuffer_remove_cb(bufferevent_get_input(stream), on_input, connection);
	bufferevent_trigger_event(stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
	bufferevent_decref(stream);
}

static void on_connection_timer(evutil_socket_t fd, short what, void *data)
{
	(void)fd, (void)what;
	connection_end(data);
}

/* One that the server is done with, else the oldest. */
static struct connection *free_slot(struct metrics *metrics)
{
	struct connection *oldest = metrics->slots;

	for (struct connection *connection = metrics->slots;
	     connection < metrics->slots + MAX_CONNECTIONS; connection++) {
		bufferevent_event_cb on_event = NULL;

		if (connection->stream)
			bufferevent_getcb(connection->stream, NULL, NULL, &on_event, NULL);
		if (!on_event)
			return connection;
		if (connection->number < oldest->number)
			oldest = connection;
	}
	return oldest;
}

static struct bufferevent *on_connection(struct event_base *base, void *data)
{
	struct metrics *metrics = data;
	struct connection *connection = free_slot(metrics);

	connection_end(connection);
	connection->stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
	connection->number = ++metrics->connections;
	connection->received_bytes = 0;
	bufferevent_incref(connection->stream);
	evbuffer_add_cb(bufferevent_get_input(connection->stream), on_input, connection);
	event_add(connection->timer, &connection_life);
	if (connection->number % ACCEPTS_IN_A_ROW == 0) {
		evconnlistener_disable(metrics->listener);
		event_add(metrics->wake, &breather);
	}
	return connection->stream;
}

static void on_wake(evutil_socket_t fd, short what, void *data)
{
	struct metrics *metrics = data;

	(void)fd, (void)what;
	evconnlistener_enable(metrics->listener);
}

static const char *current_page(struct metrics *metrics)
{
	uint64_t start_ns = boot_ns(), end_ns;
	json_auto_t *status = NULL;

	if (start_ns < metrics->page_until_ns)
		return metrics->page;
	status = metrics->source(metrics->context);
	free(metrics->page);
	metrics->page = metrics_text(status);
	end_ns = boot_ns();
	metrics->page_until_ns = end_ns + MAX(PAGE_LIFE_NS, PAGE_LIFE_COSTS * (end_ns - start_ns));
	return metrics->page;
}

static void on_scrape(struct evhttp_request *request, void *data)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	const char *page = current_page(data);

	evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
	evhttp_add_header(headers, "Connection", "close");
	evbuffer_add(evhttp_request_get_output_buffer(request), page, strlen(page));
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static struct evconnlistener *bind_to(struct event_base *base, const struct listen_address *address)
{
	const uint64_t words[] = {htobe64(address->host.address.high),
				  htobe64(address->host.address.low)};
	struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
	struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(address->port)};
	bool is_ipv4 = address->host.family == FAMILY_IPV4;

	memcpy(&ipv4.sin_addr, words, sizeof(ipv4.sin_addr));
	memcpy(&ipv6.sin6_addr, words, sizeof(ipv6.sin6_addr));
	return evconnlistener_new_bind(
		base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
		BACKLOG, is_ipv4 ? (struct sockaddr *)&ipv4 : (struct sockaddr *)&ipv6,
		is_ipv4 ? sizeof(ipv4) : sizeof(ipv6));
}

static void serve(struct metrics *metrics, struct evconnlistener *listener)
{
	struct event_base *base = metrics->base;

	metrics->listener = listener;
	metrics->wake = evtimer_new(base, on_wake, metrics);
	for (size_t i = 0; i < MAX_CONNECTIONS; i++)
		metrics->slots[i].timer =
			evtimer_new(base, on_connection_timer, &metrics->slots[i]);
	metrics->http = evhttp_new(base);
	evhttp_set_allowed_methods(metrics->http, EVHTTP_REQ_GET);
	evhttp_set_max_headers_size(metrics->http, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(metrics->http, 0);
	evhttp_set_bevcb(metrics->http, on_connection, metrics);
	evhttp_set_cb(metrics->http, "/metrics", on_scrape, metrics);
	evhttp_bind_listener(metrics->http, listener);
}

static void stop_serving(struct metrics *metrics)
{
	if (!metrics->http)
		return;
	for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
		connection_end(&metrics->slots[i]);
		event_free(metrics->slots[i].timer);
	}
	evhttp_free(TAKE(metrics->http));
	event_free(metrics->wake);
}

struct metrics *metrics_open(struct event_base *base, metrics_source *source, void *context)
{
	return memory_copy(&(struct metrics){.base = base, .source = source, .context = context}, 1,
			   sizeof(struct metrics));
}

int metrics_listen(struct metrics *metrics, const struct listen_address *address, struct error *err)
{
	struct evconnlistener *listener;

	if (metrics->http && listen_equal(&metrics->address, address))
		return 0;
	stop_serving(metrics);
	if (!address->port)
		return 0;
	if (!(listener = bind_to(metrics->base, address)))
		return sandbox_advise_access(err,
					     error_system(err, -errno,
							  "metrics: cannot listen on %s",
							  listen_format(address).text),
					     SANDBOX_BIND_LOW_PORT);
	serve(metrics, listener);
	metrics->address = *address;
	return 0;
}

void metrics_expire(struct metrics *metrics)
{
	metrics->page_until_ns = 0;
}

void metrics_close(struct metrics *metrics)
{
	stop_serving(metrics);
	free(metrics->page);
	free(metrics);
}
