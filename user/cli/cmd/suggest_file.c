/* weir suggest CAPTURE. */
#include <stdlib.h>
#include <string.h>

#include <linux/if_ether.h>

#include "base/progress.h"
#include "capture/capture.h"
#include "cli/cmd/suggest.h"

/* What cannot be read twice is held back for so many packets, and they decide on the host. */
#define HELD_PACKETS 50000

struct held_packet {
	struct parsed_frame headers;
	uint64_t time_ns;
};

struct reading {
	struct capture *capture;
	struct progress progress;
	VECTOR(struct held_packet) held;
};

static void reading_close(struct reading *reading)
{
	progress_finish(&reading->progress);
	capture_close(&reading->capture);
	free(reading->held.items);
}

/* Returns as capture_read() does. */
static int read_next(struct reading *reading, struct held_packet *next, struct error *err)
{
	struct capture_packet packet;
	int code = capture_read(reading->capture, &packet, err);

	if (code <= 0)
		return code;

	/* A file does not tell the MTU. On a link of jumbo frames this errs to looser limits. */
	next->headers = capture_parse(reading->capture, &packet, ETH_DATA_LEN);
	next->time_ns = packet.time_ns;
	if (progress_due(&reading->progress))
		progress_draw(&reading->progress, packet.number,
			      capture_fraction(reading->capture));
	return code;
}

static int find_host(struct reading *reading, bool entry, struct suggestion *suggestion,
		     struct error *err)
{
	AUTO_FREE struct busiest *busiest = memory_zeroed(1, sizeof(*busiest));
	const struct prefix *host;
	struct held_packet next;
	int code = 0;

	reading->progress = progress_start("packets searched for the host");
	while (reading->held.count < HELD_PACKETS && (code = read_next(reading, &next, err)) > 0) {
		/* The destination first: of two equals, the server is the one that was called. */
		busiest_add(busiest, &next.headers.destination);
		busiest_add(busiest, &next.headers.source);
		if (entry)
			*vector_add(&reading->held) = next;
	}
	progress_finish(&reading->progress);
	host = busiest_find(busiest);
	if (host)
		*vector_add(&suggestion->hosts) = *host;
	suggestion->advice.host_guessed = host != NULL;
	return code < 0 ? code : 0;
}

int suggest_from_file(const char *path, struct suggestion *suggestion, struct error *err)
{
	CLEANUP(reading_close) struct reading reading = {0};
	struct held_packet next;
	int code = capture_open(path, &reading.capture, err);

	if (!code && !suggestion->hosts.count) {
		bool once = !strcmp(path, "-") || capture_fraction(reading.capture) < 0;

		code = find_host(&reading, once, suggestion, err);
		if (!code && !once) {
			capture_close(&reading.capture);
			code = capture_open(path, &reading.capture, err);
		}
	}
	if (code)
		return code;

	for (size_t i = 0; i < reading.held.count; i++)
		survey_add(suggestion->survey, &reading.held.items[i].headers,
			   reading.held.items[i].time_ns);
	reading.progress = progress_start("packets");
	while ((code = read_next(&reading, &next, err)) > 0)
		survey_add(suggestion->survey, &next.headers, next.time_ns);
	return code ? code : capture_check_snap_length(reading.capture, true, err);
}
