#include "policy/lists/list_word.h"

#include <ctype.h>

#include "policy/prefix.h"

static bool ends_word(const char *at)
{
	static const bool ends[256] = {[0] = 1,	  [' '] = 1, ['\t'] = 1, [','] = 1,  [';'] = 1,
				       ['#'] = 1, ['|'] = 1, ['"'] = 1,	 ['\''] = 1, ['-'] = 1};

	if ((unsigned char)*at < 0x80)
		return ends[(unsigned char)*at];
	return take(&at, NO_BREAK_SPACE) || take_dash(&at);
}

/* Spaces round a slash are passed over: to stop there would turn a prefix into one address. */
const char *token_read(const char *at, struct token *word)
{
	size_t size = 0;

	/* The characters of an IPv4 prefix, "./0123456789", never end a word. */
	while (*at >= '.' && *at <= '9' && size + 1 < sizeof(word->text))
		word->text[size++] = *at++;
	while (size + 1 < sizeof(word->text)) {
		if (ends_word(at)) {
			const char *next = after_space(at);

			if (!size || ends_word(next) ||
			    (*next != '/' && word->text[size - 1] != '/') ||
			    !strncmp(next, "//", 2))
				break;
			at = next;
		}
		word->text[size++] = *at++;
	}
	word->text[size] = '\0';
	return at;
}

static size_t count_of(const char *text, char wanted)
{
	size_t count = 0;

	for (; *text; text++)
		count += *text == wanted;
	return count;
}

bool resembles_address(const char *word)
{
	const char *dot = strchr(word, '.');

	if (isdigit((unsigned char)*word) || (dot && isdigit((unsigned char)dot[1])))
		return true;
	return count_of(word, ':') > 1 ||
	       (strchr(word, ':') && !word[strspn(word, HEX_DIGITS ":/")]);
}

bool is_address(const char *word)
{
	struct prefix prefix;
	struct error ignored;

	return strpbrk(word, ".:") &&
	       (count_of(word, '.') == 3 || count_of(word, ':') > 2 || strstr(word, "::")) &&
	       !prefix_parse(word, &prefix, &ignored);
}

/* Three numbers alone are a date or a version. A further dot or a slash makes them an address. */
static bool starts_ipv4(const char *at)
{
	for (int number = 0; number < 3; number++) {
		size_t digits = strspn(at, DIGITS);

		if (!digits || digits > 3)
			return false;
		at += digits;
		if (*at != '.' && (number < 2 || *at != '/'))
			return false;
		at++;
	}
	return isdigit((unsigned char)*at) || *at == '*';
}

/* A time of day has two colons, and never two in a row. */
static bool starts_ipv6(const char *at)
{
	size_t size = strspn(at, HEX_DIGITS ":"), colons = 0;

	for (size_t i = 0; i < size; i++)
		colons += at[i] == ':';
	return size > colons && (colons > 3 || memmem(at, size, "::", 2));
}

bool holds_address(const char *text)
{
	for (const char *at = text; *at; at++) {
		int before = at > text ? (unsigned char)at[-1] : ' ';

		if ((!isdigit(before) && starts_ipv4(at)) || (!isalnum(before) && starts_ipv6(at)))
			return true;
	}
	return false;
}

bool is_one_of(const char *word, const char *const *list)
{
	while (*list && strcasecmp(word, *list) != 0)
		list++;
	return *list;
}
