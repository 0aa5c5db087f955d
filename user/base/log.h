/* The log: one line for each event, on standard error. For the main thread only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Control characters come out as '?', so that a name cannot forge a line or steer a terminal. */
__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);

/*
 * From now on, lines that standard error has no room for wait in memory, and past 1 MiB are
 * dropped. `on_blocked` is then called; call log_flush() once there is room. NULL makes the log
 * block again.
 */
void log_never_block(void (*on_blocked)(void *context), void *context);

/* Writes the lines that wait, and returns whether that was all. It waits so long for each write. */
bool log_flush(int wait_ms);

uint64_t log_dropped_lines(void);

/* Replaces control characters, those of C1 too, with '?' in place. */
char *text_defuse(char *text);
