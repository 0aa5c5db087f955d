/*
 * What clients send to the control socket: from each line on, the input goes to a new connection.
 * Changes are made to a history alone, and whatever they lead to can be stored. Other requests go
 * to a controller with a real datapath, on no interface.
 */
#include "support/fuzz.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/control/requests.h"
#include "daemon/instance.h"

#define PINS		"/run/pins"
#define MAX_CONNECTIONS 16

#define POLICY                                                                                     \
	"{allow: 192.0.2.0/28, deny: '2001:db8::/32', rules: ["                                    \
	"{name: a, proto: tcp, port: 22, rate: 10/s, max-sources: 1000},"                          \
	"{name: b, rate: 1MB/s, per: total, direction: out}]}"

static struct health health;
static struct manual_bans bans = {.health = &health};
static struct committer committer = {.health = &health, .bans = &bans};
static struct status_sources status = {.instance = "fuzz", .committer = &committer};
static struct requests requests = {.status = &status, .committer = &committer};
static struct control *control;
static struct adaptive *adaptive;
static struct history history;

/* As the loader does, but the list files that the text names are not opened. */
static int read_snapshot(struct change *change, struct error *err)
{
	CLEANUP(policy_free) struct policy policy = {0};
	int code = policy_parse(change->text, change->text_bytes, change->path, &policy, err);

	return code ? code : snapshot_make(&policy, NULL, &change->snapshot, err);
}

static void on_request(void *context, struct client *client, const json_t *request)
{
	CLEANUP(change_free) struct change change = {0};
	struct error err = {""};
	int code = change_read(request, &change, &err);

	if (code) {
		requests_handle(context, client, request);
		return;
	}
	if (change.kind == CHANGE_APPLY)
		code = read_snapshot(&change, &err);
	else if (change.kind == CHANGE_RELOAD)
		change.snapshot = snapshot_hold(history.states[STATE_FILE].snapshot);
	if (!fuzz_check_error(code, &err) && !change.fleet)
		fuzz_step(&history, &change);
	client_answer(client, json_object());
}

/* The socket and the pins are in mounts of this process's own, and end with it. */
static void start_controller(void)
{
	const struct state *now = &committer.history.states[STATE_NOW];
	struct incidents *incidents;
	struct error err;

	require(!unshare(CLONE_NEWNS | CLONE_NEWNET) &&
			!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
			!mount("none", "/run", "tmpfs", 0, NULL) && !mkdir(PINS, 0700) &&
			!mount("none", PINS, "bpf", 0, NULL),
		strerror(errno));
	signal(SIGPIPE, SIG_IGN);
	requests.base = event_base_new();
	committer.history = fuzz_history_of(POLICY);
	require(instance_lock(status.instance, &err) >= 0 &&
			!datapath_open(PINS, &committer.datapath, &err) &&
			!datapath_apply(committer.datapath, &now->snapshot->policy,
					&now->runtime->entries, &err) &&
			!control_open(requests.base, status.instance, on_request, &requests,
				      &control, &err),
		err.text);
	committer.fleet = fleet_open(requests.base, committer.datapath, status.instance, NULL);
	requests.gatherer = gatherer_open(requests.base, committer.fleet);
	status.replicator = replicator_open(requests.base, &committer);
	adaptive = adaptive_open(committer.datapath, &(baseline_list){0}, NULL, NULL);
	status.adaptive = adaptive;
	incidents = incidents_open(&committer, adaptive, status.instance, NULL, NULL);
	status.incidents = incidents;
	requests.watch = watch_open(requests.base, committer.datapath, adaptive, incidents);
}

static void check_answer(const bytes *received)
{
	json_auto_t *answer =
		json_loadb(received->items, received->count, JSON_DISABLE_EOF_CHECK, NULL);
	const char *failure = json_string_value(json_object_get(answer, "error"));
	struct error err;

	require(failure || json_object_get(answer, "result"), "an answer with neither");
	if (failure) {
		snprintf(err.text, sizeof(err.text), "%s", failure);
		fuzz_check_error(-1, &err);
	}
}

/* The request comes in two parts, the first of `cut` bytes. */
static void converse(const uint8_t *data, size_t size, size_t cut)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = instance_socket(status.instance);
	CLEANUP(bytes_free) bytes received = {0};
	char part[4096];
	ssize_t count;

	require(!connect(fd, (struct sockaddr *)&address, sizeof(address)), strerror(errno));
	send(fd, data, cut, 0);
	event_base_loop(requests.base, EVLOOP_NONBLOCK);
	send(fd, data + cut, size - cut, 0);
	shutdown(fd, SHUT_WR);
	do {
		event_base_loop(requests.base, EVLOOP_NONBLOCK);
		if ((count = recv(fd, part, sizeof(part), 0)) > 0)
			bytes_add(&received, part, (size_t)count);
	} while (count > 0 || (count < 0 && errno == EAGAIN && !requests.wants_detach));
	if (received.count)
		check_answer(&received);
	/* `detach` is answered by the end of the socket. */
	if (requests.wants_detach) {
		struct error err;

		requests.wants_detach = false;
		control_close(control);
		require(!control_open(requests.base, status.instance, on_request, &requests,
				      &control, &err),
			err.text);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(history_free) struct history first = fuzz_history();
	CLEANUP(bytes_free) bytes input = {0};
	size_t at = 0;

	if (!requests.base)
		start_controller();
	history_free(&history);
	history = fuzz_history();
	bytes_add(&input, data, size);
	bytes_add(&input, "\n", 1);
	for (int i = 0; i < MAX_CONNECTIONS && at < size; i++) {
		const char *rest = input.items + at;
		size_t left = input.count - at;

		converse((const uint8_t *)rest, left, checksum_of(rest, left) % left);
		at += (size_t)((const char *)memchr(rest, '\n', left) - rest) + 1;
	}
	if (history_same(&history, &first))
		return 0;
	if (history.states[STATE_NOW].snapshot != first.states[STATE_NOW].snapshot)
		fuzz_check_policy(&history.states[STATE_NOW].snapshot->policy);
	if (history_is_pending(&history)) {
		fuzz_check_history(&history);
		fuzz_step(&history, &(struct change){.kind = CHANGE_REVERT});
	}
	fuzz_check_history(&history);
	return 0;
}
