#include "policy/lists/list_json.h"

#include <errno.h>
#include <sys/stat.h>

#include <jansson.h>

#include "base/memory_room.h"
#include "policy/lists/list_columns.h"
#include "policy/lists/list_word.h"
#include "policy/text.h"

#define WHITE_SPACE " \t\r\n"

/* jansson's tree of a compact document of small objects is about this much larger than its text. */
#define TREE_BYTES_PER_BYTE 20

/* One walk through a document. */
struct walk {
	span_list *spans;
	struct error *err;
	unsigned int depth;
	unsigned int arrays; /* that are open at this place */
	bool has_empty_list; /* an empty array with a name such as "ipv4" */
	char place[256];     /* after an error, where it is */
};

bool list_json_is_document(const char *start)
{
	json_auto_t *line = NULL;
	size_t size;

	take(&start, BYTE_ORDER_MARK);
	start += strspn(start, WHITE_SPACE);
	/* Not a title, or a p2p name, in brackets. */
	if (*start == '[')
		return strchr("\"{[]", start[1 + strspn(start + 1, WHITE_SPACE)]);
	if (*start != '{' || !strchr("\"}", start[1 + strspn(start + 1, WHITE_SPACE)]) ||
	    !strncmp(start, "{\"cidr\":\"", strlen("{\"cidr\":\"")))
		return false;
	size = strcspn(start, "\r\n");
	line = json_loadb(start, size, 0, NULL);
	return !line ||
	       (memchr(start, '[', size) && !json_is_string(json_object_get(line, "cidr")) &&
		!json_object_get(line, "records"));
}

/* Whether it is meant as an entry, damaged or not. Dates, versions and names are not. */
static bool may_be_entry(const char *text)
{
	return text && !text[strspn(text, HEX_DIGITS ".:/-*! ")] && holds_address(text);
}

static bool is_entry_or_record(json_t *item)
{
	const char *name;
	json_t *value;

	json_object_foreach(item, name, value)
		if (may_be_entry(json_string_value(value)))
			return true;
	return may_be_entry(json_string_value(item));
}

static int read_entry(struct walk *walk, const char *text)
{
	if (!walk->arrays)
		return error_set(walk->err, -EINVAL,
				 "%s is outside any array, so it may not be an entry; pick the "
				 "entries out with jq",
				 text_quote(text).text);
	return list_entry_parse(text, vector_add(walk->spans), walk->err);
}

static int read_value(struct walk *walk, json_t *value);

/* Where one item is an entry, all are, so a damaged one is not taken for a note. */
static int read_array(struct walk *walk, json_t *array)
{
	size_t end = strlen(walk->place), i;
	bool has_entries = false;
	json_t *item;

	json_array_foreach(array, i, item)
		has_entries = has_entries || is_entry_or_record(item);
	walk->arrays++;
	json_array_foreach(array, i, item) {
		size_t before = walk->spans->count;

		snprintf(walk->place + end, sizeof(walk->place) - end, "[%zu]", i);
		if (has_entries && json_is_string(item) ? read_entry(walk, json_string_value(item))
							: read_value(walk, item))
			return -EINVAL;
		if (has_entries && walk->spans->count == before)
			return error_set(
				walk->err, -EINVAL,
				"this item has no address or prefix, as others in its array do");
	}
	walk->arrays--;
	return 0;
}

/* Two addresses may be the ends of a range, or a network and its gateway. */
static int check_record(struct walk *walk, json_t *object)
{
	const char *entries[FAMILY_COUNT] = {NULL}, *name, *length = NULL, *address = NULL;
	json_t *value;

	json_object_foreach(object, name, value) {
		const char *text = json_string_value(value);
		enum family family = text && strchr(text, ':') ? FAMILY_IPV6 : FAMILY_IPV4;

		if (may_be_entry(name))
			return error_set(
				walk->err, -EINVAL,
				"the address %s is a member's name; pick the entries out with jq",
				text_quote(name).text);
		if (!may_be_entry(text)) {
			if (names_prefix_length(name) || !strcasecmp(name, "length"))
				length = name;
			continue;
		}
		if (entries[family])
			return error_set(
				walk->err, -EINVAL,
				"both %s and %s hold an address; pick the entries out with jq",
				text_quote(entries[family]).text, text_quote(name).text);
		entries[family] = name;
		if (!strpbrk(text, "/-"))
			address = text;
	}
	if (address && length)
		return error_set(walk->err, -EINVAL,
				 "%s has its prefix length in the member %s; join them with jq",
				 text_quote(address).text, text_quote(length).text);
	return 0;
}

static bool names_addresses(const char *name)
{
	return strcasestr(name, "ipv") || strcasestr(name, "prefix") || strcasestr(name, "cidr") ||
	       strcasestr(name, "subnet") || strcasestr(name, "address");
}

static int read_object(struct walk *walk, json_t *object)
{
	size_t end = strlen(walk->place);
	const char *name;
	json_t *value;

	if (check_record(walk, object))
		return -EINVAL;
	json_object_foreach(object, name, value) {
		snprintf(walk->place + end, sizeof(walk->place) - end, ".%s", name);
		if (json_is_array(value) && !json_array_size(value) && names_addresses(name))
			walk->has_empty_list = true;
		if (read_value(walk, value))
			return -EINVAL;
	}
	walk->place[end] = '\0';
	return 0;
}

static int read_value(struct walk *walk, json_t *value)
{
	int code;

	if (may_be_entry(json_string_value(value)))
		return read_entry(walk, json_string_value(value));
	if (!json_is_array(value) && !json_is_object(value))
		return 0;
	if (++walk->depth > LIST_JSON_MAX_DEPTH)
		return error_set(walk->err, -EINVAL,
				 "nesting is deeper than the limit of %d levels",
				 LIST_JSON_MAX_DEPTH);
	code = json_is_array(value) ? read_array(walk, value) : read_object(walk, value);
	walk->depth--;
	return code;
}

static int check_size(FILE *stream, struct error *err)
{
	struct stat status;

	if (fstat(fileno(stream), &status))
		return error_system(err, -errno, "cannot read it");
	if (status.st_size > LIST_JSON_MAX_BYTES)
		return error_set(
			err, -E2BIG,
			"a JSON document is at most %u MiB; make it one entry a line with jq",
			LIST_JSON_MAX_BYTES >> 20);
	return memory_check_room((uint64_t)status.st_size * TREE_BYTES_PER_BYTE, err);
}

int list_json_read(FILE *stream, const char *name, span_list *spans, struct error *err)
{
	struct walk walk = {.spans = spans, .err = err};
	char mark[sizeof(BYTE_ORDER_MARK)] = "";
	json_auto_t *document = NULL;
	json_error_t fault;
	int code = check_size(stream, err);

	if (code)
		return error_wrap(err, code, "%s:1", name);
	if (!fgets(mark, sizeof(mark), stream) || strcmp(mark, BYTE_ORDER_MARK) != 0)
		fseek(stream, 0, SEEK_SET);
	document = json_loadf(stream, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &fault);
	if (!document)
		return error_set(err, -EINVAL, "%s:%d: bad JSON: %s%s", name, fault.line,
				 text_show(fault.text).text,
				 feof(stream) ? "; the download may have been cut short" : "");
	if (read_value(&walk, document))
		return error_wrap(err, -EINVAL, "%s: at %s", name,
				  *walk.place ? text_show(walk.place).text : "the top level");
	if (spans->count || walk.has_empty_list)
		return 0;
	return error_set(err, -EINVAL,
			 "%s:1: the JSON document has no addresses or prefixes; the download may "
			 "have failed",
			 name);
}
