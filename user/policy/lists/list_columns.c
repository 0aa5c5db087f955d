#include "policy/lists/list_columns.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "policy/lists/list_word.h"
#include "policy/text.h"

#define MAX_COLUMNS 32 /* the bits of a mask; later columns are always notes */
#define SEPARATORS  ",;|\t"

/* The shortest prefix that a number is suspected to be the length of. */
#define SHORTEST_SUSPECT 8

/* Reads the columns of a row from left to right. */
struct row {
	const char *at;
	char separator; /* a space stands for any run of white space */
};

/* The first separator in the row is the one that it uses. */
static struct row row_of(const char *at)
{
	const char *first = strpbrk(at, SEPARATORS);

	/* As in Spamhaus's lists, a ";" after a space starts a comment. */
	if (!first || (*first == ';' && first > at && first[-1] == ' '))
		return (struct row){at, ' '};
	return (struct row){at, *first};
}

/* Moves to the next column and copies it, without quotes and outer spaces. False at the end. */
static bool next_column(struct row *row, struct token *column)
{
	const char *at = row->at;
	bool is_quoted = false;
	size_t size = 0;

	while (*at && *at != row->separator && *at != '#')
		at++;
	if (*at != row->separator)
		return false;
	at += 1 + strspn(at + 1, " ");
	if (row->separator == ' ' && (!*at || *at == ';' || *at == '#'))
		return false;
	for (; *at && (is_quoted || (*at != row->separator && *at != '#')); at++) {
		if (*at == '"')
			is_quoted = !is_quoted;
		else if (*at != '\'' && size + 1 < sizeof(column->text))
			column->text[size++] = *at;
	}
	while (size && column->text[size - 1] == ' ')
		size--;
	column->text[size] = '\0';
	row->at = at;
	return true;
}

/* So "Prefix length", "prefix_length" and "prefixLength" are one name. */
static struct token letters_of(const char *name)
{
	struct token letters = {""};

	for (size_t size = 0; *name && size + 1 < sizeof(letters.text); name++)
		if (isalpha((unsigned char)*name))
			letters.text[size++] = *name;
	return letters;
}

bool names_prefix_length(const char *name)
{
	static const char *const names[] = {
		"prefixlength", "prefixlen", "prefixsize", "prefix",  "masklength",
		"masklen",	"maskbits",  "mask",	   "netmask", "subnetmask",
		"cidrlength",	"cidr",	     NULL};

	return is_one_of(letters_of(name).text, names);
}

void list_columns_read_header(struct list_columns *columns, const char *text)
{
	static const char *const notes[] = {"count",   "hits",	"reports", "attempts", "attacks",
					    "packets", "score", "port",	   "asn",      "id",
					    "days",    "ttl",	NULL};
	struct row row = row_of(text);
	struct token name;

	for (int i = 0; i < MAX_COLUMNS && next_column(&row, &name); i++) {
		columns->lengths |= (uint32_t)names_prefix_length(name.text) << i;
		columns->notes |= (uint32_t)is_one_of(letters_of(name.text).text, notes) << i;
	}
}

/* The prefix length that "24", "/24", "24.0" or "255.255.255.0" stands for, or -1. */
static long length_in(const char *text)
{
	struct prefix mask;
	struct error ignored;
	char *end;
	long length;

	text += *text == '/';
	if (!isdigit((unsigned char)*text))
		return -1;
	length = strtol(text, &end, 10);
	if (!*end || !strcmp(end, ".0"))
		return length;
	if (length != 255 || prefix_parse(text, &mask, &ignored) || mask.family != FAMILY_IPV4)
		return -1;
	length = __builtin_popcountll(mask.address.high);
	return mask.address.high == prefix_mask((unsigned int)length).high ? length : -1;
}

/* Whether `address` is the first of a network of that length. If so, `span` is the network. */
static bool starts_network(const struct prefix *address, long length, struct span *span)
{
	struct address mask;

	if (length < 1 || length > family_bits(address->family))
		return false;
	mask = prefix_mask((unsigned int)length);
	if (address->address.high & ~mask.high || address->address.low & ~mask.low)
		return false;
	*span = span_of(&(struct prefix){address->address, address->family, (unsigned int)length});
	return true;
}

/* The registries give the size of an IPv4 network as its number of addresses. */
static void note_size(struct list_columns *columns, uint32_t bit, const struct prefix *address,
		      const char *value)
{
	long length = length_in(value), bits = family_bits(address->family);
	struct span network;

	if (length > 128 && !(length & (length - 1)))
		length = bits - __builtin_ctzl((unsigned long)length);
	if (length < SHORTEST_SUSPECT || !starts_network(address, length, &network))
		columns->not_sizes |= bit;
	else if (length < bits)
		columns->sizes |= bit;
}

static int read_length(const char *text, int index, const char *value, const struct prefix *address,
		       struct span *span, struct error *err)
{
	if (starts_network(address, length_in(value), span))
		return 0;
	return error_set(err, -EINVAL,
			 "the header names column %d as a prefix length, but in %s it is not the "
			 "length of a network that starts at %s",
			 index + 2, text_quote(text).text, prefix_format(address).text);
}

/* Reads the next column that is not empty. A ";" after a space starts a comment instead. */
static const char *read_field(const char *at, struct token *word)
{
	at += strspn(at, QUOTES);
	at += strspn(at, ";");
	for (const char *last = NULL; at != last;) {
		last = at;
		at = after_space(at + strspn(at, ",|" QUOTES));
	}
	return token_read(at, word);
}

/* DShield writes a network as its first address, its last address and its length. */
static bool read_dshield(const char *last, const char *rest, const struct prefix *address,
			 struct span *span)
{
	struct span network, range;
	struct prefix end;
	struct token length;
	struct error ignored;

	read_field(rest, &length);
	if (!starts_network(address, length_in(length.text), &network) ||
	    prefix_parse(last, &end, &ignored) ||
	    span_of_range(last, address, &end, &range, &ignored) ||
	    address_compare(&network.last, &range.last))
		return false;
	*span = network;
	return true;
}

int refuse_nomatch(const char *text, const char *rest, struct error *err)
{
	const char *found = strstr(rest, "nomatch");

	if (!found || memchr(rest, '#', (size_t)(found - rest)) ||
	    isalnum((unsigned char)found[-1]) || isalnum((unsigned char)found[strlen("nomatch")]))
		return 0;
	return error_set(err, -EINVAL,
			 "%s is an exception (nomatch), which a list cannot hold; move it to "
			 "allow-files or a rule's except-files",
			 text_quote(text).text);
}

static int check_next_field(const char *text, const char *at, const struct prefix *address,
			    struct span *span, struct error *err)
{
	static const char *const joiners[] = {"to", "through", "mask", "netmask", "except",
					      "~",  "..",      "...",  NULL};
	struct token word;

	at = read_field(at, &word);
	if (word.text[0] == '/' && isdigit((unsigned char)word.text[1]))
		return error_set(err, -EINVAL,
				 "%s has its prefix length in a column of its own; join it to the "
				 "address",
				 text_quote(text).text);
	if (!isdigit((unsigned char)*word.text) && is_one_of(word.text, joiners))
		at = read_field(at, &word);
	if (!is_address(word.text) || (address && read_dshield(word.text, at, address, span)))
		return 0;
	return error_set(err, -EINVAL,
			 "%s has a second address; put one entry on each line, and write a range "
			 "as FIRST-LAST and a mask as /24",
			 text_quote(text).text);
}

int list_columns_read(struct list_columns *columns, const char *text, const char *rest,
		      const struct prefix *address, struct span *span, struct error *err)
{
	struct address last = span->last;
	struct token value;
	struct row row;

	if (refuse_nomatch(text, rest, err))
		return -EINVAL;
	if (!(address && columns->lengths & 1) && check_next_field(text, rest, address, span, err))
		return -EINVAL;
	if (!address || address_compare(&last, &span->last))
		return 0;
	row = row_of(rest);
	for (int i = 0; i < MAX_COLUMNS && next_column(&row, &value); i++) {
		if (columns->lengths & 1U << i)
			return read_length(text, i, value.text, address, span, err);
		if (*value.text && !(columns->not_sizes & 1U << i))
			note_size(columns, 1U << i, address, value.text);
	}
	/* The row ends before the column of its length. */
	return columns->lengths
		       ? read_length(text, __builtin_ctz(columns->lengths), "", address, span, err)
		       : 0;
}

int list_columns_check(const struct list_columns *columns, struct error *err)
{
	uint32_t suspects = columns->sizes & ~columns->not_sizes & ~columns->notes;

	if (!suspects)
		return 0;
	return error_set(
		err, -EINVAL,
		"in every row, column %d fits as the prefix length or size of a network; name it "
		"\"prefix_length\" in a header row, or \"count\" if it is only a note",
		__builtin_ctz(suspects) + 2);
}
