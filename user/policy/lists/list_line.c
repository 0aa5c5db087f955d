#include "policy/lists/list_line.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include <jansson.h>

#include "policy/text.h"

#define NO_BREAK_SPACE "\u00a0"
#define EN_DASH	       "\u2013"
#define EM_DASH	       "\u2014"
#define QUOTES	       "\"'"

/* Long enough for any address, and for a message to show what was there instead. */
struct word {
	char text[96];
};

static bool take(const char **at, const char *expected)
{
	size_t size = strlen(expected);

	if (strncmp(*at, expected, size) != 0)
		return false;
	*at += size;
	return true;
}

static const char *after_space(const char *at)
{
	for (;;) {
		if (*at == ' ' || *at == '\t')
			at++;
		else if (!take(&at, NO_BREAK_SPACE))
			return at;
	}
}

static bool take_dash(const char **at)
{
	return take(at, "-") || take(at, EN_DASH) || take(at, EM_DASH);
}

static bool ends_word(const char *at)
{
	static const bool ends[256] = {[0] = 1,	  [' '] = 1, ['\t'] = 1, [','] = 1,  [';'] = 1,
				       ['#'] = 1, ['|'] = 1, ['"'] = 1,	 ['\''] = 1, ['-'] = 1};

	if ((unsigned char)*at < 0x80)
		return ends[(unsigned char)*at];
	return take(&at, NO_BREAK_SPACE) || take_dash(&at);
}

/* Spaces round a slash are passed over: to stop there would turn a prefix into one address. */
static const char *read_word(const char *at, struct word *word)
{
	size_t size = 0;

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

/* Whether it was meant as an address, however damaged. */
static bool resembles_address(const char *word)
{
	const char *dot = strchr(word, '.');

	if (isdigit((unsigned char)*word) || (dot && isdigit((unsigned char)dot[1])))
		return true;
	return count_of(word, ':') > 1 ||
	       (strchr(word, ':') && !word[strspn(word, "0123456789abcdefABCDEF:/")]);
}

static bool is_address(const char *word)
{
	struct prefix prefix;
	struct error ignored;

	return (count_of(word, '.') == 3 || count_of(word, ':') > 2 || strstr(word, "::")) &&
	       !prefix_parse(word, &prefix, &ignored);
}

static bool holds_address(const char *at)
{
	struct word word;

	while (*at) {
		at = read_word(at, &word);
		if (is_address(word.text))
			return true;
		at += *at && !*word.text;
	}
	return false;
}

static struct span span_of(const struct prefix *prefix)
{
	return (struct span){prefix->family, prefix->address, prefix_last(prefix)};
}

/* Reads what follows the dash. Words after a spaced dash are a note, as in "192.0.2.1 - spam". */
static int read_range_end(const char *text, const char **at, bool spaced,
			  const struct prefix *first, struct span *span, struct error *err)
{
	const char *why = NULL;
	struct prefix last;
	struct word word;

	*at = read_word(after_space(*at), &word);
	if (spaced && *word.text && !resembles_address(word.text))
		return 0;
	if (prefix_parse(word.text, &last, err))
		return error_wrap(err, -EINVAL, "the end of the range");
	if (first->family != last.family)
		why = "mixes IPv4 and IPv6";
	else if (first->length < family_bits(first->family) ||
		 last.length < family_bits(last.family))
		why = "needs an address at each end, not a prefix";
	else if (address_compare(&first->address, &last.address) > 0)
		why = "runs backwards";
	if (why)
		return error_set(err, -EINVAL, "the range %s %s", text_quote(text).text, why);
	span->last = prefix_last(&last);
	return 0;
}

/* Reads the next column that is not empty. A ";" after a space starts a comment instead. */
static const char *read_field(const char *at, struct word *word)
{
	at += strspn(at, QUOTES);
	at += strspn(at, ";");
	for (const char *last = NULL; at != last;) {
		last = at;
		at = after_space(at + strspn(at, ",|" QUOTES));
	}
	return read_word(at, word);
}

static bool joins_addresses(const char *word)
{
	static const char *const joiners[] = {"to", "through", "mask", "netmask", "~", "..", "..."};

	for (size_t i = 0; i < ARRAY_SIZE(joiners); i++)
		if (!strcasecmp(word, joiners[i]))
			return true;
	return false;
}

/* What follows an entry is a note, unless leaving it out would change what the line means. */
static int check_next_field(const char *text, const char *at, struct error *err)
{
	struct word word;

	at = read_field(at, &word);
	if (word.text[0] == '/' && isdigit((unsigned char)word.text[1]))
		return error_set(err, -EINVAL,
				 "%s has its prefix length in a column of its own; join it to the "
				 "address",
				 text_quote(text).text);
	if (joins_addresses(word.text))
		read_field(at, &word);
	if (!is_address(word.text))
		return 0;
	return error_set(err, -EINVAL,
			 "%s has a second address; put one entry on each line, and write a range "
			 "as FIRST-LAST and a mask as /24",
			 text_quote(text).text);
}

static int parse_entry(const char *text, const char *start, struct list_line *line,
		       struct error *err)
{
	struct word word;
	const char *at = read_word(start, &word), *next = after_space(at);
	bool spaced = next != at;
	struct prefix prefix;

	if (prefix_parse(word.text, &prefix, err)) {
		bool is_number = !word.text[strspn(word.text, "0123456789")];

		if ((is_number || !resembles_address(word.text)) && holds_address(at))
			return error_set(err, -EINVAL,
					 "%s does not start with its address, which must be the "
					 "first column",
					 text_quote(text).text);
		if (resembles_address(word.text))
			return -EINVAL;
		line->kind = LINE_WORDS;
		error_set(err, -EINVAL, "%s is not an IP address, prefix or range",
			  text_quote(text).text);
		return 0;
	}
	line->kind = LINE_ENTRY;
	line->span = span_of(&prefix);
	if (take_dash(&next)) {
		at = next;
		if (read_range_end(text, &at, spaced, &prefix, &line->span, err))
			return -EINVAL;
	}
	return *at ? check_next_field(text, at, err) : 0;
}

static int read_record(const char *cidr, struct list_line *line, struct error *err)
{
	struct prefix prefix;

	if (prefix_parse(cidr, &prefix, err))
		return -EINVAL;
	line->kind = LINE_RECORD;
	line->span = span_of(&prefix);
	return 0;
}

/* Nearly every record is one flat object that starts with its prefix, and needs no JSON tree. */
static bool is_plain_record(const char *at, struct word *cidr)
{
	if (!take(&at, "{\"cidr\":"))
		return false;
	at = after_space(at);
	if (!take(&at, "\""))
		return false;
	at = read_word(at, cidr);
	if (*at != '"' || strchr(cidr->text, '\\'))
		return false;
	return !strcmp(at + strcspn(at, "{}"), "}");
}

static int parse_json(const char *text, struct list_line *line, struct error *err)
{
	json_auto_t *object = NULL;
	const char *cidr, *type;
	const json_t *records;
	struct word word;

	if (is_plain_record(text, &word))
		return read_record(word.text, line, err);
	object = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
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

int list_line_parse(const char *text, struct list_line *line, struct error *err)
{
	const char *start;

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
		if (*text == '<')
			return error_set(err, -EINVAL,
					 "this is an HTML or XML page, not a list of addresses; "
					 "the download may have failed");
		if (*text == '{')
			return parse_json(text, line, err);
	}
	return parse_entry(text, start, line, err);
}
