/*
 * What a program of `ban-group` sends, to a real socket and a real table of bans. Each line gets
 * one answer, root's bans stay as they are, and the journal reads back as the list.
 */
#include "support/fuzz.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/bans/ban_socket.h"
#include "daemon/instance.h"

#define FOLDER "/run/state"

static struct health health;
static struct manual_bans bans = {.journal.file.folder = FOLDER, .health = &health};
static struct committer committer = {.health = &health, .bans = &bans};
static struct event_base *base;
static struct ban_socket *server;
static struct ban_label *roots;
static struct prefix kept;

/* The socket and the journal are in mounts of this process's own, and end with it. */
static void start_controller(void)
{
	struct error err;

	require(!unshare(CLONE_NEWNS | CLONE_NEWNET) &&
			!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
			!mount("none", "/run", "tmpfs", 0, NULL),
		strerror(errno));
	signal(SIGPIPE, SIG_IGN);
	base = event_base_new();
	committer.history =
		fuzz_history_of("{interfaces: lo, ban-group: root, rules: {name: a, rate: 1/s}}");
	require(instance_lock("fuzz", &err) >= 0 &&
			!datapath_open(NULL, &committer.datapath, &err) &&
			!manual_bans_read(&bans, &err) &&
			!manual_bans_install(&bans, committer.datapath, &err) &&
			!manual_bans_reserve(&bans, 1, MAX_BANS, &err) &&
			!prefix_parse("10.0.0.1", &kept, &err),
		err.text);
	roots = ban_label_new(ORIGIN_ROOT, "x", NULL);
	manual_bans_set(&bans, &kept, roots, FOREVER_NS, NULL);
	server = ban_socket_open(base, "fuzz", &committer);
}

/* The input comes in two parts. */
static bytes converse(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = instance_ban_socket("fuzz");
	size_t cut = checksum_of(data, size) % (size + 1);
	bytes received = {0};
	char part[4096];
	ssize_t count;

	require(!connect(fd, (struct sockaddr *)&address, sizeof(address)), strerror(errno));
	send(fd, data, cut, 0);
	event_base_loop(base, EVLOOP_NONBLOCK);
	send(fd, data + cut, size - cut, 0);
	shutdown(fd, SHUT_WR);
	do {
		event_base_loop(base, EVLOOP_NONBLOCK);
		count = recv(fd, part, sizeof(part), 0);
		bytes_add(&received, part, count > 0 ? (size_t)count : 0);
	} while (count > 0 || (count < 0 && errno == EAGAIN));
	return received;
}

static size_t count_requests(const uint8_t *data, size_t size)
{
	size_t count = 0;

	for (size_t start = 0, end = 0; start < size; start = end) {
		while (end < size && data[end++] != '\n')
			;
		count += end - start > 2 || (data[start] != '\n' && data[start] != '\r');
	}
	return count;
}

static void check_journal(void)
{
	struct ban_journal journal = {.file.folder = FOLDER};
	CLEANUP(ban_list_free) struct ban_list read = {0};
	const struct clock_anchor now = anchor_now();
	struct error err;

	require(!ban_journal_read(&journal, &now, &read, &err), err.text);
	require(read.count <= bans.list.count, "the journal has a lifted ban");
	for (size_t i = 0; i < bans.list.bans.count; i++) {
		const struct manual_ban *ban = &bans.list.bans.items[i];
		const struct manual_ban *twin =
			ban->label ? ban_list_find(&read, &ban->prefix, ban->label) : NULL;

		require(ban->until_ns <= now.boot_ns || (twin && twin->until_ns == ban->until_ns),
			"a ban is not stored");
	}
}

static void lift_those_of_group(void)
{
	for (size_t i = 0; i < bans.list.bans.count; i++) {
		const struct manual_ban ban = bans.list.bans.items[i];

		if (ban.label && ban.label->origin == ORIGIN_GROUP)
			manual_bans_set(&bans, &ban.prefix, ban.label, 0, NULL);
	}
	bans.journal.file.is_stale = true;
	manual_bans_sync(&bans);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(bytes_free) bytes received = {0};
	size_t answers = 0;
	char *rest;

	if (!base)
		start_controller();
	received = converse(data, size);
	for (char *line = strtok_r(received.items, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest), answers++) {
		json_auto_t *answer = json_loads(line, 0, NULL);

		require(json_is_string(json_object_get(answer, "error")) ||
				json_object_get(answer, "result"),
			line);
	}
	require(answers == count_requests(data, size), "a request without its answer");
	check_journal();
	lift_those_of_group();
	require(bans.list.count == 1 && ban_list_find(&bans.list, &kept, roots),
		"root's bans changed");
	return 0;
}
