#include "policy/text.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

#define QUOTE_MAX 64
#define GUESS_MAX 32

/* Returns the bytes that the first character takes, or 0 if it is not UTF-8. */
static size_t decode(const char *text, uint32_t *code)
{
	static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
	const unsigned char *bytes = (const unsigned char *)text;
	size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;

	*code = bytes[0];
	if (*code < 0x80)
		return 1;
	if (*code < 0xc0 || *code > 0xf4)
		return 0;
	*code &= 0x7fU >> size;
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3fU);
	}
	if (*code < least[size] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return size;
}

static bool is_hidden(uint32_t code)
{
	static const uint32_t ranges[][2] = {
		{0, 0x1f},	  {0x7f, 0xa0},	    {0xad, 0xad},     {0x2000, 0x200f},
		{0x2028, 0x202f}, {0x205f, 0x206f}, {0xfeff, 0xfeff}, {0xfff9, 0xffff},
	};

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		if (code >= ranges[i][0] && code <= ranges[i][1])
			return true;
	return false;
}

static struct shown show(const char *text, size_t most, const char *mark)
{
	struct shown shown;
	char *out = stpcpy(shown.text, mark);

	while (*text && out < shown.text + most) {
		uint32_t code;
		size_t size = decode(text, &code);

		if (!size || (size == 1 && is_hidden(code)))
			out += snprintf(out, sizeof("\\xff"), "\\x%02x", (unsigned char)*text);
		else if (is_hidden(code))
			out += snprintf(out, sizeof("\\uffff"), "\\u%04x", code & 0xffff);
		else
			out = mempcpy(out, text, size);
		text += size ? size : 1;
	}
	stpcpy(stpcpy(out, *text ? "..." : ""), mark);
	return shown;
}

struct shown text_show(const char *text)
{
	return show(text, sizeof(struct shown) - sizeof("\\uffff..."), "");
}

bool text_names_secret(const char *name)
{
	return strcasestr(name, "pass") || strcasestr(name, "secret") ||
	       !strcasecmp(name, "auth") || !strcasecmp(name, "notify");
}

/*
 * How much of it comes before anything like "redis://user:secret@", "https://host/secret" or
 * "password: secret".
 */
static size_t public_length(const char *text)
{
	const char *url = strstr(text, "://"), *word = strcasestr(text, "password");
	size_t length = strlen(text);

	if (url && (strpbrk(url + 3, ":@") || strcasestr(text, "http")))
		length = (size_t)(url + 3 - text);
	if (word && strpbrk(word, ":= "))
		length = MIN(length, (size_t)(strpbrk(word, ":= ") + 1 - text));
	return length;
}

struct shown text_quote(const char *text)
{
	size_t length = public_length(text);
	char start[2 * QUOTE_MAX];

	snprintf(start, sizeof(start), "%.*s%s", (int)MIN(length, QUOTE_MAX + 8), text,
		 text[length] ? "..." : "");
	return show(start, QUOTE_MAX, "\"");
}

bool text_is_visible(const char *text)
{
	while (*text) {
		uint32_t code;
		size_t size = decode(text, &code);

		if (!size || is_hidden(code))
			return false;
		text += size;
	}
	return true;
}

char *text_trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static bool same(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edits between two short words, where swapping neighbours is one and case is none. */
static size_t distance_between(const char *a, size_t a_size, const char *b, size_t b_size)
{
	size_t cost[GUESS_MAX + 1][GUESS_MAX + 1] = {{0}};

	for (size_t i = 0; i <= a_size; i++) {
		for (size_t j = 0; j <= b_size; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
					 cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	}
	return cost[a_size][b_size];
}

void guess_consider(struct guess *guess, const char *candidate)
{
	size_t typed_size = strlen(guess->typed), size = strlen(candidate);
	size_t shorter = MIN(typed_size, size), distance;
	bool same_start = shorter >= 2 && !strncasecmp(guess->typed, candidate, shorter);

	if (typed_size > GUESS_MAX || size > GUESS_MAX)
		return;
	distance = distance_between(guess->typed, typed_size, candidate, size);
	if (!same_start && distance > (MAX(typed_size, size) + 1) / 3)
		return;
	if (!guess->best || distance < guess->distance) {
		guess->best = candidate;
		guess->distance = distance;
	}
}
