#include "cli/client.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/process.h"
#include "base/progress.h"
#include "daemon/control/control.h"
#include "daemon/instance.h"

#define PATIENCE_S 120

/* A request that is sent now would be carried out whenever it runs again. */
static int check_running(int fd, struct error *err)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) || !process_is_stopped(peer.pid))
		return 0;
	return error_set(err, ERROR_SILENT,
			 "the controller is stopped; `kill -CONT %d` lets it go on", peer.pid);
}

/* Those who are not root can still reach the socket of `ban-group`, if there is one. */
static struct sockaddr_un choose_socket(const struct invocation *call)
{
	struct sockaddr_un bans = instance_ban_socket(call->instance);
	bool is_about_bans = !strncmp(call->command, "ban", 3) || !strcmp(call->command, "unban");

	return is_about_bans && geteuid() && !access(bans.sun_path, F_OK)
		       ? bans
		       : instance_socket(call->instance);
}

static int connect_to(const struct invocation *call, struct error *err)
{
	const struct timeval patience = {.tv_sec = call->patience_s ?: PATIENCE_S};
	const char *instance = call->instance;
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = choose_socket(call);

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (!connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return check_running(fd, err) ?: take_descriptor(&fd);
	if (errno == ENOENT || errno == ECONNREFUSED)
		return error_set(err, ERROR_NO_CONTROLLER,
				 "no controller is running for the instance \"%s\"; start one with "
				 "`weir run`",
				 instance);
	if (errno == EACCES)
		return error_set(err, -EACCES,
				 "no permission to reach the controller: run as root");
	return error_system(err, -errno, "cannot reach the controller at %s", address.sun_path);
}

static int read_answer(FILE *stream, json_t **result, struct error *err)
{
	CLEANUP(progress_finish) struct progress progress = progress_start("list entries");
	AUTO_FREE char *line = NULL;
	size_t room = 0;

	while (getline(&line, &room, stream) > 0) {
		json_auto_t *answer = json_loads(line, 0, NULL);
		json_int_t entries;
		const char *text;
		double fraction;

		if (!json_unpack(answer, "{s{sIsF}}", "progress", "entries", &entries, "fraction",
				 &fraction))
			progress_update(&progress, (uint64_t)entries, fraction);
		if (!json_unpack(answer, "{sO}", "result", result))
			return 0;
		if (!json_unpack(answer, "{ss}", "error", &text))
			return error_set(err, -EINVAL, "%s", text);
	}
	if (ferror(stream) && errno == EAGAIN)
		return error_set(err, ERROR_SILENT, "the controller does not answer");
	return error_set(
		err, ERROR_NO_ANSWER,
		"the controller ended before it answered; `weir status` shows what is in force");
}

/* A controller that refuses a request stops reading it, and its answer says why. */
static void send_all(int fd, const bytes *data)
{
	ssize_t sent = 0;

	for (size_t done = 0; sent >= 0 && done < data->count; done += (size_t)sent)
		sent = send(fd, data->items + done, data->count - done, MSG_NOSIGNAL);
}

static int send_request(const struct invocation *call, json_t *request, const bytes *text,
			FILE **stream, struct error *err)
{
	CLEANUP(bytes_free) bytes line = {0};
	json_auto_t *owned = request;
	AUTO_FREE char *json = NULL;
	int fd;

	if (json_object_set_new(owned, "command", json_string(call->command)))
		return error_set(err, -EINVAL, "arguments must be UTF-8 text");
	if (text)
		json_object_set_new(owned, "text_bytes", json_integer((json_int_t)text->count));
	json = json_dumps(owned, JSON_COMPACT);
	bytes_format(&line, "%s\n", json);
	if (line.count > CONTROL_MAX_REQUEST_BYTES)
		return error_set(err, -E2BIG,
				 "the request is over 4 MiB; use a file and `weir apply`");
	if ((fd = connect_to(call, err)) < 0)
		return fd;
	*stream = fdopen(fd, "r");
	send_all(fd, &line);
	if (text)
		send_all(fd, text);
	return 0;
}

int client_send(const struct invocation *call, json_t *request, const bytes *text, json_t **result,
		struct error *err)
{
	AUTO_FCLOSE FILE *stream = NULL;
	int code = send_request(call, request, text, &stream, err);

	return code ? code : read_answer(stream, result, err);
}

int client_follow(const struct invocation *call, json_t *request, FILE **stream, struct error *err)
{
	json_auto_t *result = NULL;
	int code = send_request(call, request, NULL, stream, err);

	if (code || (code = read_answer(*stream, &result, err)))
		return code;
	setsockopt(fileno(*stream), SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0},
		   sizeof(struct timeval));
	return 0;
}

int client_ask(const struct invocation *call, json_t *request, json_t **result, struct error *err)
{
	return client_send(call, request, NULL, result, err);
}
