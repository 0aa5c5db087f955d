#include "daemon/telemetry/http_post.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <event2/buffer.h>
#include <event2/http.h>
#include <openssl/evp.h>

#include "base/timer.h"
#include "redis/flow.h"
#include "redis/lookup.h"
#include "redis/tls.h"

#define TIMEOUT_MS	 (HTTP_POST_TIMEOUT_S * 1000ull)
#define LOADER_POLL_MS	 10
#define MAX_HEADER_BYTES 65536

struct http_post {
	struct event_base *base;
	struct redis_hooks hooks;
	const struct webhook_url *url;
	const char *body;
	http_post_callback *callback;
	void *context;

	struct event *timer; /* ends each step: when it is done, or at its deadline */
	int status;
	struct error failure;

	/* Until it is joined, the loader thread owns `tls` and `failure`. */
	pthread_t loader;
	bool is_loading;
	struct redis_tls tls;

	struct redis_lookup *lookup;
	struct evutil_addrinfo *addresses, *untried;
	struct evhttp_connection *connection;
	struct own_flow flow; /* of the connection */
};

/* OpenSSL takes tens of milliseconds to read the system's authorities, so a thread does it. */
static void *load_authorities(void *argument)
{
	struct http_post *post = argument;

	redis_tls_load(&post->tls, &(struct redis_settings){.verify = true}, &post->failure);
	return NULL;
}

/* Only the status matters, so a final one ends the connection, however long its body would be. */
static int on_headers(struct evhttp_request *request, void *argument)
{
	struct http_post *post = argument;
	int status = evhttp_request_get_response_code(request);

	if (status < HTTP_OK)
		return 0;
	post->status = status;
	return -1;
}

/* libevent still uses the connection after this, so the timer frees it. */
static void on_request_end(struct evhttp_request *request, void *argument)
{
	struct http_post *post = argument;

	if (!redis_tls_explain(evhttp_connection_get_bufferevent(post->connection), &post->failure))
		error_set(&post->failure, 0, "%s",
			  request && !evhttp_request_get_response_code(request)
				  ? "cannot connect"
				  : "the connection failed, or gave no HTTP answer");
	timer_start(post->timer, 0);
}

static void add_authorization(struct evkeyvalq *headers, const char *login)
{
	size_t size = 0;
	AUTO_FREE char *plain = evhttp_uridecode(login, false, &size);
	AUTO_FREE unsigned char *base64 = memory_zeroed(size / 3 + 2, 4);
	AUTO_FREE char *value = NULL;

	EVP_EncodeBlock(base64, (const unsigned char *)plain, (int)size);
	value = memory_format("Basic %s", base64);
	evhttp_add_header(headers, "Authorization", value);
}

static struct evhttp_request *make_request(struct http_post *post)
{
	struct evhttp_request *request = evhttp_request_new(on_request_end, post);
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

	evhttp_request_set_header_cb(request, on_headers);
	evhttp_add_header(headers, "Host", post->url->authority);
	evhttp_add_header(headers, "User-Agent", "weir/" WEIR_VERSION);
	evhttp_add_header(headers, "Content-Type", "application/json");
	evhttp_add_header(headers, "Connection", "close");
	if (*post->url->login)
		add_authorization(headers, post->url->login);
	evbuffer_add(evhttp_request_get_output_buffer(request), post->body, strlen(post->body));
	return request;
}

/* libevent is given the address in digits, since it would block to resolve a name. */
static int send_to(struct http_post *post, const struct evutil_addrinfo *address)
{
	static string_list no_other_names;
	const struct redis_address *server = &post->url->address;
	struct bufferevent *stream;
	char digits[NI_MAXHOST];

	if (!redis_flow_pick_port(IPPROTO_TCP, address->ai_addr, &post->flow) ||
	    getnameinfo(address->ai_addr, address->ai_addrlen, digits, sizeof(digits), NULL, 0,
			NI_NUMERICHOST))
		return -EINVAL;
	stream =
		server->transport == REDIS_OVER_TLS
			? redis_tls_start(&post->tls, post->base, -1, server->host, &no_other_names)
			: bufferevent_socket_new(post->base, -1, BEV_OPT_CLOSE_ON_FREE);
	if (!stream)
		return -ENOMEM;
	post->connection = evhttp_connection_base_bufferevent_new(post->base, NULL, stream, digits,
								  server->port);
	/* The flow is exempted before its first packet, so its port must be known by then. */
	evhttp_connection_set_local_address(post->connection,
					    address->ai_family == AF_INET ? "0.0.0.0" : "::");
	evhttp_connection_set_local_port(post->connection, post->flow.local_port);
	redis_flow_open(&post->hooks, &post->flow);
	evhttp_connection_set_max_headers_size(post->connection, MAX_HEADER_BYTES);
	return evhttp_make_request(post->connection, make_request(post), EVHTTP_REQ_POST,
				   post->url->target);
}

static void try_next_address(struct http_post *post)
{
	const struct evutil_addrinfo *address = post->untried;

	post->untried = address->ai_next;
	error_set(&post->failure, 0, "no answer in %d s", HTTP_POST_TIMEOUT_S);
	timer_start(post->timer, TIMEOUT_MS);
	if (!send_to(post, address))
		return;
	error_set(&post->failure, 0, "cannot connect");
	timer_start(post->timer, 0);
}

static void on_addresses(void *context, struct evutil_addrinfo *addresses, const char *failure)
{
	struct http_post *post = context;

	post->lookup = NULL;
	post->addresses = post->untried = addresses;
	error_set(&post->failure, 0, "cannot resolve the name: %s", failure);
	timer_start(post->timer, 0);
}

static void start_lookup(struct http_post *post)
{
	error_set(&post->failure, 0, "cannot resolve the name: no answer from DNS");
	timer_start(post->timer, TIMEOUT_MS);
	post->lookup = redis_lookup_start(post->base, post->hooks, &post->url->address,
					  on_addresses, post);
}

static void poll_loader(struct http_post *post)
{
	post->is_loading = pthread_tryjoin_np(post->loader, NULL) != 0;
	if (post->is_loading)
		timer_start(post->timer, LOADER_POLL_MS);
	else if (post->tls.context)
		start_lookup(post);
	else
		timer_start(post->timer, 0);
}

static void end_step(struct http_post *post)
{
	redis_lookup_abandon(TAKE(post->lookup));
	if (post->connection)
		evhttp_connection_free(TAKE(post->connection));
	redis_flow_close(&post->hooks, &post->flow);
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct http_post *post = argument;

	(void)fd, (void)what;
	end_step(post);
	if (post->is_loading)
		poll_loader(post);
	else if (!post->status && post->untried)
		try_next_address(post);
	else
		post->callback(post->context, post->status, post->failure.text);
}

struct http_post *http_post_start(struct event_base *base, struct redis_hooks hooks,
				  const struct webhook_url *url, const char *body,
				  http_post_callback *callback, void *context)
{
	struct http_post *post = memory_zeroed(1, sizeof(*post));
	int code;

	*post = (struct http_post){
		.base = base,
		.hooks = hooks,
		.url = url,
		.body = body,
		.callback = callback,
		.context = context,
		.timer = evtimer_new(base, on_timer, post),
	};
	if (url->address.transport != REDIS_OVER_TLS) {
		start_lookup(post);
		return post;
	}
	code = pthread_create(&post->loader, NULL, load_authorities, post);
	if (code)
		error_system(&post->failure, -code, "cannot start a thread");
	post->is_loading = !code;
	timer_start(post->timer, 0);
	return post;
}

void http_post_free(struct http_post *post)
{
	if (!post)
		return;
	if (post->is_loading)
		pthread_join(post->loader, NULL);
	end_step(post);
	if (post->addresses)
		evutil_freeaddrinfo(post->addresses);
	redis_tls_free(&post->tls);
	event_free(post->timer);
	free(post);
}
