#include "policy/lists/list_line.h"

#include <ctype.h>
#include <errno.h>

#include <jansson.h>

#include "policy/text.h"

/* Reads what follows the dash. Words after a spaced dash are a note, as in "192.0.2.1 - spam". */
static int read_range_end(const char *text, const char **at, bool spaced,
			  const struct prefix *first, struct span *span, struct error *err)
{
	struct prefix last;
	struct token word;

	*at = token_read(after_space(*at), &word);
	if (spaced && *word.text && !resembles_address(word.text))
		return 0;
	if (prefix_parse(word.text, &last, err))
		return error_wrap(err, -EINVAL, "the end of the range");
	return span_of_range(text, first, &last, span, err);
}

/* Whether its first column starts with a host name, a URL or an AS number. */
static bool starts_with_name(const char *start)
{
	size_t size = strcspn(start, " \t,;\"");
	const char *dot = memchr(start, '.', size);

	if (!strncasecmp(start, "AS", 2) && size > 2 && strspn(start + 2, DIGITS) == size - 2)
		return true;
	if (!dot || dot == start + size - 1)
		return false;
	/* "ip.src" and "source.ip" are the names of columns, in tshark and Elasticsearch. */
	return memchr(dot + 1, '.', (size_t)(start + size - dot - 1)) ||
	       (strncmp(start, "ip.", 3) != 0 &&
		(start + size - dot != 3 || strncmp(dot, ".ip", 3) != 0));
}

/* A row that does not start with an entry. `err` says why its first word is none. */
static int parse_other(struct list_layout *layout, const char *text, const char *start,
		       struct list_line *line, struct error *err)
{
	struct token word;
	const char *rest = token_read(start, &word);
	int row = list_export_parse(&layout->export, text, &line->span, err);

	if (row < 0)
		return row;
	line->kind = row == ROW_ENTRY ? LINE_ENTRY : LINE_COMMENT;
	if (row != ROW_UNKNOWN)
		return 0;
	if (resembles_address(word.text) &&
	    (word.text[strspn(word.text, DIGITS)] || !holds_address(rest)))
		return -EINVAL;
	if (holds_address(text))
		return error_set(
			err, -EINVAL,
			"%s does not start with its address, which must be the first column",
			text_quote(text).text);
	if (starts_with_name(start))
		return error_set(err, -EINVAL,
				 "%s is not an IP address, prefix or range; weir looks up no "
				 "names. If this is a title, put a # before it",
				 text_quote(text).text);
	line->kind = LINE_WORDS;
	error_set(err, -EINVAL, "%s is not an IP address, prefix or range", text_quote(text).text);
	return layout->export.format == EXPORT_NONE ? 0 : -EINVAL;
}

/* The name in a p2p row may start with an address. Only earlier rows can tell that from a note. */
static int parse_p2p_name(struct list_layout *layout, const char *text, struct list_line *line,
			  struct error *err)
{
	if (layout->export.format == EXPORT_P2P)
		return list_export_parse(&layout->export, text, &line->span, err) < 0 ? -EINVAL : 0;
	return error_set(err, -EINVAL,
			 "%s starts with one entry and ends with another; put one on each line",
			 text_quote(text).text);
}

static int parse_entry(struct list_layout *layout, const char *text, const char *start,
		       struct list_line *line, struct error *err)
{
	struct token word;
	const char *at = token_read(start, &word), *next = after_space(at);
	bool spaced = next != at, is_range;
	struct prefix prefix;

	if (list_prefix_parse(word.text, &prefix, err))
		return parse_other(layout, text, start, line, err);
	line->kind = LINE_ENTRY;
	line->span = span_of(&prefix);
	if (!*at && !layout->columns.lengths)
		return 0;
	if (ends_with_p2p_range(at) && (layout->export.format == EXPORT_P2P || !strpbrk(at, "#;")))
		return parse_p2p_name(layout, text, line, err);
	if ((is_range = take_dash(&next))) {
		at = next;
		if (read_range_end(text, &at, spaced, &prefix, &line->span, err))
			return -EINVAL;
	}
	return list_columns_read(&layout->columns, text, at,
				 is_range || strchr(word.text, '/') ? NULL : &prefix, &line->span,
				 err);
}

static int read_record(const char *cidr, struct list_line *line, struct error *err)
{
	struct prefix prefix;

	if (list_prefix_parse(cidr, &prefix, err))
		return -EINVAL;
	line->kind = LINE_RECORD;
	line->span = span_of(&prefix);
	return 0;
}

/* Nearly every record is one flat object that starts with its prefix, and needs no JSON tree. */
static bool is_plain_record(const char *at, struct token *cidr)
{
	if (!take(&at, "{\"cidr\":"))
		return false;
	at = after_space(at);
	if (!take(&at, "\""))
		return false;
	at = token_read(at, cidr);
	if (*at != '"' || strchr(cidr->text, '\\'))
		return false;
	return !strcmp(at + strcspn(at, "{}"), "}");
}

static int parse_json(const char *text, struct list_line *line, struct error *err)
{
	json_auto_t *object = NULL;
	const char *cidr, *type;
	const json_t *records;
	struct token word;

	if (is_plain_record(text, &word))
		return read_record(word.text, line, err);
	object = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
	if (!strcmp(text, "{") ||
	    (object && strchr(text, '[') && !json_object_get(object, "cidr") &&
	     !json_object_get(object, "type")))
		return error_set(
			err, -EINVAL,
			"a JSON document must be the whole file; remove what stands before it");
	if (!object)
		return error_set(
			err, -EINVAL,
			"%s is not one whole JSON object; the download may have been cut short",
			text_quote(text).text);
	cidr = json_string_value(json_object_get(object, "cidr"));
	if (cidr)
		return read_record(cidr, line, err);
	type = json_string_value(json_object_get(object, "type"));
	if (!type || strcmp(type, "metadata") != 0)
		return error_set(err, -EINVAL, "the JSON line %s has no \"cidr\"",
				 text_quote(text).text);
	records = json_object_get(object, "records");
	line->kind = LINE_METADATA;
	line->records = json_is_integer(records) ? json_integer_value(records) : -1;
	return 0;
}

/* Whether it starts with a digit, and has only the characters "./0123456789". */
static bool is_bare_ipv4(const char *text)
{
	const char *at = text;

	while (*at >= '.' && *at <= '9')
		at++;
	return !*at && *text >= '0';
}

int list_line_parse(struct list_layout *layout, const char *text, struct list_line *line,
		    struct error *err)
{
	const char *start;
	struct prefix prefix;

	/*
	 * Most rows of a large list are a bare IPv4 address or prefix, and need no more than this.
	 */
	if (is_bare_ipv4(text) && !layout->columns.lengths) {
		if (list_prefix_parse(text, &prefix, err))
			return -EINVAL;
		line->kind = LINE_ENTRY;
		line->span = span_of(&prefix);
		return 0;
	}
	/* Files that were joined with cat have one in the middle. */
	take(&text, BYTE_ORDER_MARK);
	text = after_space(text);
	start = after_space(text + (*text == '"' || *text == '\''));
	if (!isxdigit((unsigned char)*start)) {
		line->kind = *start == '#' || *text == ';' ? LINE_COMMENT : LINE_BLANK;
		/* A spreadsheet saves an empty row as its commas, and may name them first. */
		if (line->kind == LINE_COMMENT || !text[strspn(text, " \t,;\"")] ||
		    (!strncmp(start, "sep=", 4) && strlen(start) <= 6))
			return 0;
		if ((*text == '<' || *text == '{') && ends_with_p2p_range(text))
			return parse_other(layout, text, start, line, err);
		if (*text == '<')
			return error_set(err, -EINVAL,
					 "this is an HTML or XML page, not a list of addresses; "
					 "the download may have failed");
		if (*text == '{')
			return parse_json(text, line, err);
	}
	return parse_entry(layout, text, start, line, err);
}
