#include "daemon/bans/ban_socket.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>

#include "base/json.h"
#include "base/process.h"
#include "base/timer.h"
#include "daemon/bans/group_request.h"
#include "daemon/instance.h"

#define MOST_CONNECTIONS    128
#define MOST_UNREAD_BYTES   (1u << 20) /* of answers; then a connection's requests wait */
#define MOST_ANSWERS_A_TURN 1024
#define TURN_NS		    (10 * NS_PER_MS) /* after which the rest of the controller has its turn */

struct connection {
	TAILQ_ENTRY(connection) siblings;
	struct ban_socket *server;
	struct bufferevent *stream;
	struct group_member member;
	json_t *answers;       /* that wait for the disk */
	size_t searched_bytes; /* for the end of the line */
	bool has_ended;	       /* no more will be read */
	bool is_deaf;	       /* answers cannot be sent */
	bool has_more;	       /* a whole request may be waiting */
};

struct ban_socket {
	struct event_base *base;
	struct committer *committer;
	struct sockaddr_un address;
	struct event *turn;

	char group[RULE_NAME_MAX + 1]; /* that it listens for, or "" */
	gid_t gid;
	struct evconnlistener *listener;
	TAILQ_HEAD(, connection) connections;
	size_t count;
};

static void connection_free(struct connection *connection)
{
	TAILQ_REMOVE(&connection->server->connections, connection, siblings);
	connection->server->count--;
	bufferevent_free(connection->stream);
	json_decref(connection->answers);
	free(connection->member.author);
	free(connection->member.name);
	free(connection);
}

static size_t unread_bytes(const struct connection *connection)
{
	return connection->is_deaf
		       ? 0
		       : evbuffer_get_length(bufferevent_get_output(connection->stream));
}

/* The size of the next line with its end, or 0. A last line needs no end. */
static size_t next_line(struct connection *connection, struct evbuffer *input)
{
	struct evbuffer_ptr from, end;

	evbuffer_ptr_set(input, &from, connection->searched_bytes, EVBUFFER_PTR_SET);
	end = evbuffer_search_eol(input, &from, NULL, EVBUFFER_EOL_LF);
	connection->searched_bytes = end.pos < 0 ? evbuffer_get_length(input) : 0;
	return end.pos >= 0	       ? (size_t)end.pos + 1
	       : connection->has_ended ? connection->searched_bytes
				       : 0;
}

static void refuse_long_line(struct connection *connection, struct evbuffer *input)
{
	json_array_append_new(connection->answers,
			      json_pack("{ss}", "error", "a request is at most 1 MiB"));
	evbuffer_drain(input, evbuffer_get_length(input));
	connection->searched_bytes = 0;
	connection->has_ended = true;
}

static void take_requests(struct connection *connection, uint64_t deadline_ns)
{
	struct evbuffer *input = bufferevent_get_input(connection->stream);

	while (connection->has_more && unread_bytes(connection) < MOST_UNREAD_BYTES &&
	       json_array_size(connection->answers) < MOST_ANSWERS_A_TURN &&
	       boot_ns() < deadline_ns) {
		size_t size = next_line(connection, input);
		const char *line = size ? (char *)evbuffer_pullup(input, (ssize_t)size) : NULL;

		connection->has_more = size > 0;
		if (connection->searched_bytes >= BAN_REQUEST_MAX_BYTES) {
			refuse_long_line(connection, input);
		} else if (size) {
			/* A blank line gets no answer. */
			if (size > 2 || (*line != '\n' && *line != '\r'))
				json_array_append_new(
					connection->answers,
					group_request_answer(connection->server->committer,
							     &connection->member, line, size));
			evbuffer_drain(input, size);
			connection->searched_bytes = 0;
		}
	}
}

/* Not by a watermark: libevent would call back without end while the buffer stays full. */
static void limit_input(struct connection *connection)
{
	if (connection->has_ended ||
	    evbuffer_get_length(bufferevent_get_input(connection->stream)) >= BAN_REQUEST_MAX_BYTES)
		bufferevent_disable(connection->stream, EV_READ);
	else
		bufferevent_enable(connection->stream, EV_READ);
}

static void send_answers(struct connection *connection, const char *not_stored)
{
	json_t *answer;
	size_t i;

	json_array_foreach(connection->answers, i, answer) {
		json_t *result = json_object_get(answer, "result");
		AUTO_FREE char *text = NULL;

		if (not_stored && json_object_get(result, "changes"))
			json_object_set_new(result, "not_stored", json_text(not_stored));
		text = json_dumps(answer, JSON_COMPACT);
		if (!connection->is_deaf)
			evbuffer_add_printf(bufferevent_get_output(connection->stream), "%s\n",
					    text);
	}
	json_array_clear(connection->answers);
}

static void on_turn(evutil_socket_t fd, short what, void *data)
{
	struct ban_socket *server = data;
	struct connection *connection = TAILQ_FIRST(&server->connections), *next;
	uint64_t deadline_ns = boot_ns() + TURN_NS;

	(void)fd, (void)what;
	if (!connection)
		return;
	/* Each is first in turn, so that a busy one keeps no other waiting. */
	TAILQ_REMOVE(&server->connections, connection, siblings);
	TAILQ_INSERT_TAIL(&server->connections, connection, siblings);
	TAILQ_FOREACH(connection, &server->connections, siblings)
		take_requests(connection, deadline_ns);
	manual_bans_sync(server->committer->bans);
	for (connection = TAILQ_FIRST(&server->connections); connection; connection = next) {
		next = TAILQ_NEXT(connection, siblings);
		send_answers(connection, server->committer->health->problems[PROBLEM_BAN_JOURNAL]);
		limit_input(connection);
		if (connection->has_more && unread_bytes(connection) < MOST_UNREAD_BYTES)
			timer_start(server->turn, 0);
		else if (connection->has_ended && !connection->has_more &&
			 !unread_bytes(connection))
			connection_free(connection);
	}
}

static void on_ready(struct bufferevent *stream, void *data)
{
	struct connection *connection = data;

	(void)stream;
	connection->has_more = true;
	limit_input(connection);
	if (!evtimer_pending(connection->server->turn, NULL))
		timer_start(connection->server->turn, 0);
}

/*
 * A program may send its requests and go, without reading the answers. They are still carried out.
 */
static void on_closed(struct bufferevent *stream, short what, void *data)
{
	struct connection *connection = data;

	connection->has_ended |= (what & BEV_EVENT_READING) != 0;
	connection->is_deaf |= (what & BEV_EVENT_WRITING) != 0;
	on_ready(stream, data);
}

static bool is_member(const struct ban_socket *server, int fd, const struct ucred *peer)
{
	AUTO_FREE gid_t *groups = memory_zeroed(NGROUPS_MAX, sizeof(*groups));
	socklen_t size = NGROUPS_MAX * sizeof(*groups);
	bool found = !peer->uid || peer->gid == server->gid;

	if (!found && !getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size))
		for (size_t i = 0; i < size / sizeof(*groups); i++)
			found |= groups[i] == server->gid;
	return found;
}

static char *name_of_user(uid_t uid)
{
	const struct passwd *user = getpwuid(uid);

	return user && !ban_name_check(user->pw_name, &(struct error){""})
		       ? memory_format("%s", user->pw_name)
		       : memory_format("uid-%u", uid);
}

static void turn_away(int fd, json_t *why)
{
	json_auto_t *answer = json_pack("{so}", "error", why);
	AUTO_FREE char *text = json_dumps(answer, JSON_COMPACT);

	dprintf(fd, "%s\n", text);
	close(fd);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
		      int length, void *data)
{
	struct ban_socket *server = data;
	struct connection *connection;
	struct ucred peer;
	socklen_t size = sizeof(peer);

	(void)listener, (void)address, (void)length;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
	    !is_member(server, fd, &peer)) {
		turn_away(fd, json_sprintf("no permission: run as root, or in the group %s",
					   server->group));
		return;
	}
	if (server->count == MOST_CONNECTIONS) {
		turn_away(fd, json_sprintf("there are %d connections already", MOST_CONNECTIONS));
		return;
	}
	connection = memory_zeroed(1, sizeof(*connection));
	*connection = (struct connection){
		.server = server,
		.stream = bufferevent_socket_new(server->base, fd, BEV_OPT_CLOSE_ON_FREE),
		.member = {process_describe_user(peer.pid, peer.uid), name_of_user(peer.uid)},
		.answers = json_array(),
	};
	TAILQ_INSERT_TAIL(&server->connections, connection, siblings);
	server->count++;
	bufferevent_setcb(connection->stream, on_ready, on_ready, on_closed, connection);
	bufferevent_enable(connection->stream, EV_READ);
}

static void stop_listening(struct ban_socket *server)
{
	for (struct connection *connection = TAILQ_FIRST(&server->connections), *next; connection;
	     connection = next) {
		next = TAILQ_NEXT(connection, siblings);
		connection_free(connection);
	}
	if (server->listener)
		evconnlistener_free(TAKE(server->listener));
	unlink(server->address.sun_path);
	*server->group = '\0';
}

/*
 * Anyone may connect, and is then asked for their groups. To give the file away would need
 * CAP_CHOWN.
 */
static int start_listening(struct ban_socket *server, const char *name, struct error *err)
{
	const struct group *group = getgrnam(name);

	if (!group)
		return error_set(err, -ENOENT, "ban-group: there is no group \"%s\"", name);
	server->gid = group->gr_gid;
	server->listener = evconnlistener_new_bind(
		server->base, on_accept, server, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
		SOMAXCONN, (struct sockaddr *)&server->address, sizeof(server->address));
	if (!server->listener)
		return error_system(err, -errno, "ban-group: cannot listen on %s",
				    server->address.sun_path);
	chmod(server->address.sun_path, 0666);
	snprintf(server->group, sizeof(server->group), "%s", name);
	return 0;
}

void ban_socket_follow(struct ban_socket *server)
{
	const char *wanted = state_in_force(server->committer)->snapshot->policy.ban_group;
	struct error err;
	int code = 0;

	if (strcmp(wanted, server->group) != 0) {
		stop_listening(server);
		code = *wanted ? start_listening(server, wanted, &err) : 0;
	}
	health_set(server->committer->health, PROBLEM_BAN_SOCKET, code ? err.text : NULL);
}

struct ban_socket *ban_socket_open(struct event_base *base, const char *instance,
				   struct committer *committer)
{
	struct ban_socket *server = memory_zeroed(1, sizeof(*server));

	*server = (struct ban_socket){.base = base,
				      .committer = committer,
				      .address = instance_ban_socket(instance),
				      .turn = evtimer_new(base, on_turn, server)};
	TAILQ_INIT(&server->connections);
	ban_socket_follow(server);
	return server;
}

void ban_socket_close(struct ban_socket *server)
{
	stop_listening(server);
	event_free(server->turn);
	free(server);
}
