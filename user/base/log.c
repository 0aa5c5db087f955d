#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/bytes.h"

/* Holds the lines of a change of 10,000 bans, for a reader that is only slow. */
#define MAX_BACKLOG_BYTES (1 << 20)

static struct {
	bytes text;
	size_t sent;
	uint64_t dropped;
	uint64_t unreported;
	void (*on_blocked)(void *context);
	void *context;
} backlog;

char *text_defuse(char *text)
{
	for (unsigned char *at = (unsigned char *)text; *at; at++) {
		if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
			at[0] = at[1] = '?';
		else if (*at < ' ' || *at == 0x7f)
			*at = '?';
	}
	return text;
}

static bool has_room(int wait_ms)
{
	return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, wait_ms) > 0;
}

/* A descriptor that polls as writable takes PIPE_BUF bytes without blocking. */
bool log_flush(int wait_ms)
{
	while (backlog.sent < backlog.text.count && has_room(wait_ms)) {
		const char *start = backlog.text.items + backlog.sent;
		size_t size = MIN(backlog.text.count - backlog.sent, PIPE_BUF);
		/* Whole lines, so that those of other writers cannot come in between. */
		ssize_t sent =
			write(STDERR_FILENO, start,
			      (size_t)((const char *)memrchr(start, '\n', size) - start) + 1);

		if (sent < 0 && errno == EAGAIN)
			break;
		backlog.sent = sent < 0 ? backlog.text.count : backlog.sent + (size_t)sent;
		if (backlog.sent == backlog.text.count && backlog.unreported) {
			bytes_format(&backlog.text,
				     "weir: %" PRIu64
				     " lines were dropped, since nobody read the log\n",
				     backlog.unreported);
			backlog.unreported = 0;
		}
	}
	if (backlog.sent < backlog.text.count)
		return false;
	bytes_free(&backlog.text);
	backlog.sent = 0;
	return true;
}

void log_line(const char *format, ...)
{
	char line[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	if (backlog.text.count < MAX_BACKLOG_BYTES) {
		bytes_format(&backlog.text, "weir: %s\n", text_defuse(line));
	} else {
		backlog.dropped++;
		backlog.unreported++;
	}
	if (!log_flush(backlog.on_blocked ? 0 : -1) && backlog.on_blocked)
		backlog.on_blocked(backlog.context);
}

void log_never_block(void (*on_blocked)(void *context), void *context)
{
	backlog.on_blocked = on_blocked;
	backlog.context = context;
}

uint64_t log_dropped_lines(void)
{
	return backlog.dropped;
}
