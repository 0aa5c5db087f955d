#include "redis/dial.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/sandbox.h"
#include "base/timer.h"
#include "redis/flow.h"

#define LOOKUP_TIMEOUT_MS    8000
#define CONNECT_TIMEOUT_MS   1500 /* lets the kernel repeat a lost SYN once */
#define HANDSHAKE_TIMEOUT_MS 1500

struct redis_dial {
	struct redis_dialer *dialer;
	struct redis_address address;
	redis_dial_callback *callback;
	void *context;
	struct event *timer;
	struct redis_lookup *lookup;
	struct evutil_addrinfo *addresses, *untried;
	struct error failure;

	/* Of the present try. */
	int fd; /* until the stream has it */
	struct event *connecting;
	struct bufferevent *stream;
	struct own_flow flow;
};

static void hang_up(struct redis_dial *dial)
{
	if (dial->connecting)
		event_free(TAKE(dial->connecting));
	if (dial->stream)
		bufferevent_free(TAKE(dial->stream));
	if (dial->fd >= 0)
		close(take_descriptor(&dial->fd));
	redis_flow_close(&dial->dialer->hooks, &dial->flow);
}

/* The owner may free the dial in here. */
static void finish(struct redis_dial *dial)
{
	struct error failure = dial->failure;

	evtimer_del(dial->timer);
	dial->callback(dial->context, dial->stream, failure.text);
}

struct error redis_stream_failure(struct bufferevent *stream, short what)
{
	int code = errno;
	struct error err;

	if (redis_tls_explain(stream, &err))
		return err;
	error_set(&err, 0, "%s",
		  what & BEV_EVENT_EOF || !code ? "it closed the connection" : strerror(code));
	return err;
}

static void try_next(struct redis_dial *dial);

static void on_handshake(struct bufferevent *stream, short what, void *argument)
{
	struct redis_dial *dial = argument;

	if (what & BEV_EVENT_CONNECTED) {
		finish(dial);
		return;
	}
	dial->failure = redis_stream_failure(stream, what);
	try_next(dial);
}

static int make_stream(struct redis_dial *dial)
{
	struct redis_dialer *dialer = dial->dialer;
	socklen_t size = sizeof(int);
	int code = 0;

	if (getsockopt(dial->fd, SOL_SOCKET, SO_ERROR, &code, &size) || code)
		return error_system(&dial->failure, code ? -code : -errno, "cannot connect");
	if (dial->address.transport != REDIS_OVER_TLS)
		dial->stream =
			bufferevent_socket_new(dialer->base, dial->fd, BEV_OPT_CLOSE_ON_FREE);
	else if (redis_tls_load(&dialer->tls, dialer->settings, &dial->failure))
		return -EINVAL;
	else
		dial->stream = redis_tls_start(&dialer->tls, dialer->base, dial->fd,
					       dial->address.host, &dialer->settings->urls);
	if (!dial->stream)
		return error_system(&dial->failure, -ENOMEM, "cannot connect");
	dial->fd = -1;
	return 0;
}

static void on_connected(evutil_socket_t fd, short what, void *argument)
{
	struct redis_dial *dial = argument;

	(void)fd, (void)what;
	if (make_stream(dial)) {
		try_next(dial);
	} else if (dial->address.transport == REDIS_OVER_TLS) {
		error_set(&dial->failure, 0, "no answer to the TLS handshake");
		bufferevent_setcb(dial->stream, NULL, NULL, on_handshake, dial);
		timer_start(dial->timer, HANDSHAKE_TIMEOUT_MS);
	} else {
		finish(dial);
	}
}

static bool prepare_tcp(struct redis_dial *dial, const struct sockaddr *remote)
{
	int on = 1;

	if (setsockopt(dial->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) ||
	    !redis_flow_bind(dial->fd, IPPROTO_TCP, remote, &dial->flow))
		return false;
	redis_flow_open(&dial->dialer->hooks, &dial->flow);
	return true;
}

static int start_connecting(struct redis_dial *dial, const struct sockaddr *remote, socklen_t size)
{
	dial->fd = socket(remote->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (dial->fd < 0 || (remote->sa_family != AF_UNIX && !prepare_tcp(dial, remote)) ||
	    (connect(dial->fd, remote, size) && errno != EINPROGRESS))
		return sandbox_advise_access(&dial->failure,
					     error_system(&dial->failure, -errno, "cannot connect"),
					     SANDBOX_JOIN_GROUP);
	dial->connecting = event_new(dial->dialer->base, dial->fd, EV_WRITE, on_connected, dial);
	event_add(dial->connecting, NULL);
	error_system(&dial->failure, -ETIMEDOUT, "cannot connect");
	timer_start(dial->timer, CONNECT_TIMEOUT_MS);
	return 0;
}

static void try_next(struct redis_dial *dial)
{
	for (hang_up(dial); dial->untried; hang_up(dial)) {
		const struct evutil_addrinfo *next = dial->untried;

		dial->untried = next->ai_next;
		if (!start_connecting(dial, next->ai_addr, next->ai_addrlen))
			return;
	}
	finish(dial);
}

static void on_timeout(evutil_socket_t fd, short what, void *argument)
{
	struct redis_dial *dial = argument;

	(void)fd, (void)what;
	redis_lookup_abandon(TAKE(dial->lookup));
	try_next(dial);
}

static void on_addresses(void *context, struct evutil_addrinfo *addresses, const char *failure)
{
	struct redis_dial *dial = context;

	dial->lookup = NULL;
	dial->addresses = dial->untried = addresses;
	error_set(&dial->failure, 0, "cannot resolve the name: %s", failure);
	try_next(dial);
}

struct redis_dial *redis_dial_start(struct redis_dialer *dialer,
				    const struct redis_address *address,
				    redis_dial_callback *callback, void *context)
{
	struct redis_dial *dial = memory_zeroed(1, sizeof(*dial));
	struct sockaddr_un path = {.sun_family = AF_UNIX};

	dial->dialer = dialer;
	dial->address = *address;
	dial->callback = callback;
	dial->context = context;
	dial->fd = -1;
	dial->timer = evtimer_new(dialer->base, on_timeout, dial);
	if (address->transport == REDIS_OVER_UNIX) {
		memcpy(path.sun_path, address->host, sizeof(path.sun_path) - 1);
		if (start_connecting(dial, (const struct sockaddr *)&path, sizeof(path)))
			timer_start(dial->timer, 0);
		return dial;
	}
	error_set(&dial->failure, 0, "cannot resolve the name: no answer from DNS");
	timer_start(dial->timer, LOOKUP_TIMEOUT_MS);
	dial->lookup = redis_lookup_start(dialer->base, dialer->hooks, address, on_addresses, dial);
	return dial;
}

void redis_dial_free(struct redis_dial *dial)
{
	hang_up(dial);
	redis_lookup_abandon(dial->lookup);
	if (dial->addresses)
		evutil_freeaddrinfo(dial->addresses);
	event_free(dial->timer);
	free(dial);
}
