#include "daemon/control/control.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>

#include "base/memory.h"
#include "base/process.h"
#include "daemon/instance.h"

/* Past this many that have not yet asked anything, the one that has waited longest goes. */
#define MAX_SILENT_CLIENTS 256

/* Of the requests of all clients together. Past it, the largest that is still arriving goes. */
#define MAX_HELD_BYTES (64u << 20)

static const struct timeval patience = {.tv_sec = 10};

struct client {
	TAILQ_ENTRY(client) siblings;
	struct control *control;
	struct bufferevent *stream; /* NULL once the other side has gone */
	char *author;
	json_t *request;
	size_t searched_bytes; /* for the end of the line */
	size_t held_bytes;
	bool asked; /* the whole request has come */
	bool answered;
};

struct control {
	struct evconnlistener *listener;
	TAILQ_HEAD(, client) clients;
	control_handler *handler;
	void *context;
	size_t held_bytes;
};

static void client_free(struct client *client)
{
	TAILQ_REMOVE(&client->control->clients, client, siblings);
	if (client->stream)
		bufferevent_free(client->stream);
	client->control->held_bytes -= client->held_bytes;
	json_decref(client->request);
	free(client->author);
	free(client);
}

static void on_closed(struct bufferevent *stream, short what, void *data)
{
	struct client *client = data;

	(void)what;
	if (!client->asked || client->answered) {
		client_free(client);
		return;
	}
	bufferevent_free(stream);
	client->stream = NULL;
}

static void on_drained(struct bufferevent *stream, void *data)
{
	struct client *client = data;

	(void)stream;
	if (client->answered)
		client_free(client);
}

/* Writes at once what the socket takes, since the loop may be about to end or to be busy. */
static void send_line(struct client *client, json_t *line)
{
	AUTO_FREE char *text = json_dumps(line, JSON_COMPACT);
	AUTO_FREE char *whole = memory_format("%s\n", text ? text : "{}");
	size_t size = strlen(whole);
	ssize_t sent = 0;

	json_decref(line);
	if (!client->stream)
		return;
	if (!evbuffer_get_length(bufferevent_get_output(client->stream)))
		sent = send(bufferevent_getfd(client->stream), whole, size, MSG_NOSIGNAL);
	sent = sent < 0 ? 0 : sent;
	bufferevent_write(client->stream, whole + sent, size - (size_t)sent);
}

static void finish(struct client *client, json_t *line)
{
	send_line(client, line);
	client->answered = true;
	if (!client->stream || !evbuffer_get_length(bufferevent_get_output(client->stream)))
		client_free(client);
}

void client_answer(struct client *client, json_t *result)
{
	finish(client, json_pack("{so}", "result", result));
}

void client_fail(struct client *client, const struct error *err)
{
	finish(client, json_pack("{so}", "error", json_text(err->text)));
}

struct bufferevent *client_take_stream(struct client *client)
{
	struct bufferevent *stream = TAKE(client->stream);

	client_free(client);
	return stream;
}

void client_progress(struct client *client, uint64_t entries, double fraction)
{
	if (client->stream && !evbuffer_get_length(bufferevent_get_output(client->stream)))
		send_line(client, json_pack("{s{sIsf}}", "progress", "entries", (json_int_t)entries,
					    "fraction", fraction));
}

const char *client_author(const struct client *client)
{
	return client->author;
}

/* Both readers return -EAGAIN while there is more to come. */
static int read_line(struct client *client, struct evbuffer *input, struct error *err)
{
	struct evbuffer_ptr from, end;

	evbuffer_ptr_set(input, &from, client->searched_bytes, EVBUFFER_PTR_SET);
	end = evbuffer_search_eol(input, &from, NULL, EVBUFFER_EOL_LF);
	client->searched_bytes = end.pos < 0 ? evbuffer_get_length(input) : (size_t)end.pos + 1;
	if (client->searched_bytes > CONTROL_MAX_REQUEST_BYTES)
		return error_set(err, -E2BIG, "the request is too large");
	if (end.pos < 0)
		return -EAGAIN;
	client->request = json_loadb((char *)evbuffer_pullup(input, end.pos + 1), (size_t)end.pos,
				     JSON_REJECT_DUPLICATES, NULL);
	evbuffer_drain(input, client->searched_bytes);
	if (!json_is_string(json_object_get(client->request, "command")))
		return error_set(err, -EINVAL, "a request is one line of JSON, with a \"command\"");
	return 0;
}

static int read_text(struct client *client, struct evbuffer *input, struct error *err)
{
	const json_t *announced = json_object_get(client->request, "text_bytes");
	size_t size = (size_t)json_integer_value(announced);
	const char *text;

	if (!announced)
		return 0;
	if (!json_is_integer(announced) || size > CONTROL_MAX_TEXT_BYTES)
		return error_set(err, -E2BIG, "\"text_bytes\" is a number, at most 56 MiB");
	if (evbuffer_get_length(input) < size)
		return -EAGAIN;
	text = size ? (char *)evbuffer_pullup(input, (ssize_t)size) : "";
	json_object_set_new(client->request, "text", json_stringn_nocheck(text, size));
	json_object_del(client->request, "text_bytes");
	return 0;
}

static void hold(struct client *client, size_t size)
{
	client->control->held_bytes += size - client->held_bytes;
	client->held_bytes = size;
}

static void stop_reading(struct client *client)
{
	struct evbuffer *input = bufferevent_get_input(client->stream);

	bufferevent_disable(client->stream, EV_READ);
	evbuffer_drain(input, evbuffer_get_length(input));
	client->asked = true;
}

static void shed_largest(struct control *control)
{
	struct client *client, *largest = NULL;
	struct error err;

	TAILQ_FOREACH(client, &control->clients, siblings)
		if (!client->asked && (!largest || client->held_bytes > largest->held_bytes))
			largest = client;
	if (!largest)
		return;
	error_set(&err, -EBUSY, "the controller has too many large requests; try again");
	stop_reading(largest);
	client_fail(largest, &err);
}

static void on_readable(struct bufferevent *stream, void *data)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	struct client *client = data;
	struct error err;
	int code;

	hold(client, evbuffer_get_length(input) + (client->request ? client->searched_bytes : 0));
	code = client->request ? 0 : read_line(client, input, &err);
	if (!code)
		code = read_text(client, input, &err);
	if (code == -EAGAIN) {
		if (client->control->held_bytes > MAX_HELD_BYTES)
			shed_largest(client->control);
		return;
	}
	stop_reading(client);
	if (code)
		client_fail(client, &err);
	else
		client->control->handler(client->control->context, client, client->request);
}

static void make_room(struct control *control)
{
	struct client *client, *oldest = NULL;
	size_t silent = 0;

	TAILQ_FOREACH(client, &control->clients, siblings)
		if (!client->asked && !silent++)
			oldest = client;
	if (silent >= MAX_SILENT_CLIENTS)
		client_free(oldest);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
		      int length, void *data)
{
	struct control *control = data;
	struct client *client;
	struct ucred peer;
	socklen_t size = sizeof(peer);

	(void)address, (void)length;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
	    (peer.uid && peer.uid != geteuid())) {
		close(fd);
		return;
	}
	make_room(control);
	client = memory_zeroed(1, sizeof(*client));
	*client = (struct client){
		.control = control,
		.author = process_describe_user(peer.pid, peer.uid),
		.stream = bufferevent_socket_new(evconnlistener_get_base(listener), fd,
						 BEV_OPT_CLOSE_ON_FREE),
	};
	TAILQ_INSERT_TAIL(&control->clients, client, siblings);
	bufferevent_setcb(client->stream, on_readable, on_drained, on_closed, client);
	bufferevent_set_timeouts(client->stream, &patience, &patience);
	bufferevent_enable(client->stream, EV_READ);
}

int control_open(struct event_base *base, const char *instance, control_handler *handler,
		 void *context, struct control **result, struct error *err)
{
	AUTO_FREE struct control *control = memory_zeroed(1, sizeof(*control));
	struct sockaddr_un address = instance_socket(instance);

	TAILQ_INIT(&control->clients);
	control->handler = handler;
	control->context = context;
	unlink(address.sun_path);
	control->listener = evconnlistener_new_bind(
		base, on_accept, control, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, SOMAXCONN,
		(struct sockaddr *)&address, sizeof(address));
	if (!control->listener)
		return error_system(err, -errno, "cannot listen on %s", address.sun_path);
	chmod(address.sun_path, 0600);
	*result = TAKE(control);
	return 0;
}

void control_close(struct control *control)
{
	if (!control)
		return;
	for (struct client *client = TAILQ_FIRST(&control->clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, siblings);
		client_free(client);
	}
	evconnlistener_free(control->listener);
	free(control);
}
