/* The controller's log: one line for each event, on standard error. */
#pragma once

/* Control characters come out as '?', so that a name cannot forge a line or steer a terminal. */
__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);

/* Replaces control characters, those of C1 too, with '?' in place. */
char *text_defuse(char *text);
