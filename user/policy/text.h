/* The operator's own words: trimmed, shown safely in a message, and matched against known ones. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct shown {
	char text[280];
};

/* Control, invisible and malformed characters become escapes, and long text is cut. */
struct shown text_show(const char *text);

/* As text_show(), shorter, in double quotes, and cut off where a password may start. */
struct shown text_quote(const char *text);

/* Whether a key of this name would have a secret for its value. */
bool text_names_secret(const char *name);

/* Whether it is UTF-8 in which every character can be seen. */
bool text_is_visible(const char *text);

/* Cuts white space from both ends, in place. */
char *text_trim(char *text);

/* The search for what a mistyped word was meant to be. Start with only `typed` set. */
struct guess {
	const char *typed;
	const char *best; /* NULL until something is near enough */
	size_t distance;
};

void guess_consider(struct guess *guess, const char *candidate);
