/* An error is 0 or -errno plus one sentence. It gains context on the way up and is printed once. */
#pragma once

struct error {
	char text[768];
};

/* Each returns `code`, so that a caller can `return error_set(...)`. */
__attribute__((format(printf, 3, 4))) int error_set(struct error *err, int code, const char *format,
						    ...);

/* As error_set(), with ": " and the text of the negative errno `code` appended. */
__attribute__((format(printf, 3, 4))) int error_system(struct error *err, int code,
						       const char *format, ...);

/* Puts the formatted text and ": " in front of what `err` already says. */
__attribute__((format(printf, 3, 4))) int error_wrap(struct error *err, int code,
						     const char *format, ...);
