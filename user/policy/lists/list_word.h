/* The words of a line in a list file, and which of them look like addresses. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define NO_BREAK_SPACE "\u00a0"
#define EN_DASH	       "\u2013"
#define EM_DASH	       "\u2014"
#define QUOTES	       "\"'"
#define DIGITS	       "0123456789"
#define HEX_DIGITS     DIGITS "abcdefABCDEF"

/* Long enough for any address, and for a message to show what was there instead. */
struct token {
	char text[96];
};

/* Moves `*at` past `expected`, if that is what stands there. */
static inline bool take(const char **at, const char *expected)
{
	size_t size = strlen(expected);

	if (**at != *expected || strncmp(*at, expected, size) != 0)
		return false;
	*at += size;
	return true;
}

static inline const char *after_space(const char *at)
{
	for (;;) {
		if (*at == ' ' || *at == '\t')
			at++;
		else if (!take(&at, NO_BREAK_SPACE))
			return at;
	}
}

static inline bool take_dash(const char **at)
{
	return take(at, "-") || take(at, EN_DASH) || take(at, EM_DASH);
}

/* Reads up to a space, a separator, a quote or a dash, and returns that place. */
const char *token_read(const char *at, struct token *word);

/* Whether it was meant as an address, however damaged. */
bool resembles_address(const char *word);

/* Whether it is a valid address or prefix. */
bool is_address(const char *word);

/* Whether an address, or most of one, stands anywhere in the text, as in "s=198.51.100.7". */
bool holds_address(const char *text);

/* Whether `word` is one of the words in `list`, whatever its case. The list ends with NULL. */
bool is_one_of(const char *word, const char *const *list);
