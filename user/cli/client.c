#include "cli/client.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/control.h"
#include "daemon/instance.h"

static const struct timeval patience = {.tv_sec = 120};

static int connect_to(const char *instance, struct error *err)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = instance_socket(instance);

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (!connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return take_descriptor(&fd);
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
	AUTO_FREE char *line = NULL;
	size_t room = 0;

	while (getline(&line, &room, stream) > 0) {
		json_auto_t *answer = json_loads(line, 0, NULL);
		const char *text;

		if (!json_unpack(answer, "{sO}", "result", result))
			return 0;
		if (!json_unpack(answer, "{ss}", "error", &text))
			return error_set(err, -EINVAL, "%s", text);
	}
	if (ferror(stream) && errno == EAGAIN)
		return error_set(err, -ETIMEDOUT, "the controller does not answer");
	return error_set(
		err, ERROR_NO_ANSWER,
		"the controller ended before it answered; `weir status` shows what is in force");
}

int client_ask(const struct invocation *call, json_t *request, json_t **result, struct error *err)
{
	json_auto_t *owned = request;
	AUTO_FREE char *text = NULL;
	AUTO_FREE char *line = NULL;
	AUTO_FCLOSE FILE *stream = NULL;
	int fd;

	if (json_object_set_new(owned, "command", json_string(call->command)))
		return error_set(err, -EINVAL, "arguments must be UTF-8 text");
	text = json_dumps(owned, JSON_COMPACT);
	line = memory_format("%s\n", text);
	if (strlen(line) > CONTROL_MAX_REQUEST_BYTES)
		return error_set(err, -E2BIG,
				 "the request is over 1 MiB; use a file and `weir apply`");
	if ((fd = connect_to(call->instance, err)) < 0)
		return fd;
	stream = fdopen(fd, "r");
	send(fd, line, strlen(line), MSG_NOSIGNAL);
	return read_answer(stream, result, err);
}
