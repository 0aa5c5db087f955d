/*
 * `weir monitor`: prints the controller's stream of drops, bans and incidents, across its restarts.
 */
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "capture/writer.h"
#include "cli/client.h"
#include "cli/cmd/inputs.h"
#include "cli/output/figure.h"
#include "cli/output/print.h"
#include "daemon/telemetry/monitors.h"
#include "policy/values/units.h"

#define READABLE_RATE 10
#define RETRY_US      200000

static volatile sig_atomic_t ending, socket_fd = -1;

/* The shutdown ends a read that has not yet begun, too. */
static void on_signal(int number)
{
	int saved = errno;

	(void)number;
	ending = true;
	shutdown(socket_fd, SHUT_RDWR);
	errno = saved;
}

static void add_end(bytes *line, const json_t *event, const char *address, const char *port)
{
	const char *text = text_at(event, address);

	if (!json_object_get(event, port))
		bytes_format(line, "%s", text);
	else
		bytes_format(line, strchr(text, ':') ? "[%s]:%d" : "%s:%d", text,
			     (int)number_at(event, port));
}

static void describe_drop(bytes *line, const json_t *event)
{
	if (json_object_get(event, "source")) {
		bytes_format(line, "%s ", text_at(event, "proto"));
		add_end(line, event, "source", "source_port");
		bytes_format(line, " > ");
		add_end(line, event, "destination", "port");
		bytes_format(line, ", ");
	}
	bytes_format(line, "%s bytes %s, %s", figure_count(number_at(event, "length")).text,
		     text_at(event, "direction"), text_at(event, "cause"));
}

static void describe_ban(bytes *line, const json_t *event)
{
	bytes_format(line, "%s for %s, %s", text_at(event, "prefix"),
		     json_is_integer(json_object_get(event, "expires_in"))
			     ? figure_seconds(number_at(event, "expires_in")).text
			     : "ever",
		     text_at(event, "kind"));
}

static void print_event(const json_t *event)
{
	CLEANUP(bytes_free) bytes line = {0};
	const char *kind = text_at(event, "event");
	const json_t *incident = json_object_get(event, "incident");
	long long time_ms = (long long)(real_at(event, "time") * 1000);
	struct tm local = {0};

	localtime_r(&(time_t){time_ms / 1000}, &local);
	bytes_format(&line, "%02d:%02d:%02d.%03lld ", local.tm_hour, local.tm_min, local.tm_sec,
		     time_ms % 1000);
	/* An incident's own text starts with the word. */
	bytes_format(&line, incident ? "%s" : "%-4s ", incident ? text_at(incident, "text") : kind);
	if (!strcmp(kind, "drop"))
		describe_drop(&line, event);
	else if (!strcmp(kind, "ban"))
		describe_ban(&line, event);
	else if (!strcmp(kind, "lost"))
		bytes_format(&line, "%s samples and %s bans, which came faster than they were read",
			     figure_count(number_at(event, "samples")).text,
			     figure_count(number_at(event, "bans")).text);
	if (*text_at(event, "rule"))
		bytes_format(&line, " by rule %s", text_at(event, "rule"));
	puts(text_defuse(line.items));
}

/* Until the stream ends. A last line that is cut short is no event. */
static int follow(const struct invocation *call, FILE *stream, struct dump *dump, struct error *err)
{
	AUTO_FREE char *line = NULL;
	size_t room = 0;

	while (!ending && getline(&line, &room, stream) > 0) {
		json_auto_t *event = json_loads(line, 0, NULL);
		const json_t *frame = json_object_get(event, "frame");
		int code = frame ? dump_add(dump, frame, real_at(event, "time"), err) : 0;

		if (code || !event)
			return code;
		json_object_del(event, "frame");
		if (call->json) {
			json_dumpf(event, stdout, JSON_COMPACT | JSON_REAL_PRECISION(16));
			putchar('\n');
		} else {
			print_event(event);
		}
		if (fflush(stdout) && !ending)
			return error_system(err, -errno, "cannot write the output");
	}
	clearerr(stdout);
	return 0;
}

static int attend(const struct invocation *call, uint64_t rate, struct dump *dump, bool *attended,
		  struct error *err)
{
	json_t *request = json_pack("{sI sb}", "rate", (json_int_t)rate, "frames", !!call->pcap);
	AUTO_FCLOSE FILE *stream = NULL;
	int code = client_follow(call, request, &stream, err);

	if (code || (call->pcap && !dump->dumper && (code = dump_open(dump, call->pcap, err))))
		return code;
	if (*attended)
		log_line("the controller is back");
	else
		log_line("showing every ban, and at most %s drops a second",
			 figure_count(rate).text);
	*attended = true;
	socket_fd = fileno(stream);
	code = follow(call, stream, dump, err);
	socket_fd = -1;
	if (!code && !ending)
		log_line("the controller has ended; waiting for the next");
	return code;
}

int command_monitor(const struct invocation *call, struct error *err)
{
	CLEANUP(dump_close) struct dump dump = {0};
	uint64_t rate = READABLE_RATE, duration_ns = 0;
	struct itimerval timer = {0};
	bool attended = false;
	int code;

	if (call->rate && count_parse(call->rate, 1, MONITOR_MAX_RATE, &rate, err))
		return error_wrap(err, ERROR_USAGE, "--rate");
	if (call->pcap && !strcmp(call->pcap, "-"))
		return error_set(err, ERROR_USAGE,
				 "--pcap takes a file, since events go to standard output");
	if ((code = read_for(call, &duration_ns, err)))
		return code;
	process_on_ending(on_signal);
	timer.it_value = (struct timeval){(time_t)(duration_ns / NS_PER_SECOND),
					  (suseconds_t)(duration_ns % NS_PER_SECOND / 1000)};
	setitimer(ITIMER_REAL, &timer, NULL);
	while (!ending) {
		code = attend(call, rate, &dump, &attended, err);
		if (ending && attended)
			break;
		if (code && !(attended && (code == ERROR_NO_CONTROLLER || code == ERROR_NO_ANSWER)))
			return code;
		usleep(RETRY_US);
	}
	return 0;
}
