#include "policy/yaml/document.h"

#include <errno.h>
#include <search.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <yaml.h>

#include "policy/policy.h"
#include "policy/text.h"

#define CORE_TAGS "tag:yaml.org,2002:"

struct anchor {
	char *name;
	const struct node *node;
};

struct level {
	struct node *node;
	char *anchor;
};

struct reader {
	yaml_parser_t parser;
	const char *text;
	size_t size;
	struct document *document;
	struct fault *fault;

	const struct node *root;
	struct level open[POLICY_MAX_DEPTH];
	unsigned int depth;
	void *anchors; /* a tsearch() tree of struct anchor */
	size_t weight;
	size_t last_end; /* where the previous event ended */
};

int fault_set(struct fault *fault, unsigned int line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(fault->error.text, sizeof(fault->error.text), format, args);
	va_end(args);
	fault->line = line;
	return -EINVAL;
}

struct node *document_add(struct document *document, enum node_kind kind, const char *text)
{
	size_t size = strlen(text) + 1;
	struct node *node = memory_zeroed(1, sizeof(*node) + size);

	node->kind = kind;
	node->text = memcpy(node + 1, text, size);
	node->weight = size;
	node->folder = document->folder;
	*vector_add(&document->nodes) = node;
	return node;
}

void document_add_pair(struct document *document, struct node *mapping, const char *name,
		       const struct node *value)
{
	const struct node *key = document_add(document, NODE_TEXT, name);

	*vector_add(&mapping->children) = key;
	*vector_add(&mapping->children) = value;
}

void document_free(struct document *document)
{
	for (size_t i = 0; i < document->nodes.count; i++) {
		free(document->nodes.items[i]->children.items);
		free(document->nodes.items[i]);
	}
	free(document->nodes.items);
	*document = (struct document){0};
}

static int anchor_compare(const void *a, const void *b)
{
	return strcmp(((const struct anchor *)a)->name, ((const struct anchor *)b)->name);
}

static void anchor_free(void *anchor)
{
	free(((struct anchor *)anchor)->name);
	free(anchor);
}

static void anchor_define(struct reader *reader, const char *name, const struct node *node)
{
	struct anchor *anchor = memory_zeroed(1, sizeof(*anchor));
	struct anchor **kept;

	anchor->name = memory_format("%s", name);
	kept = tsearch(anchor, &reader->anchors, anchor_compare);
	if (kept)
		(*kept)->node = node;
	if (!kept || *kept != anchor)
		anchor_free(anchor);
}

static unsigned int line_of(const yaml_event_t *event)
{
	return (unsigned int)event->start_mark.line + 1;
}

static int refuse_depth(struct reader *reader, unsigned int line)
{
	return fault_set(reader->fault, line, "nesting is deeper than the limit of %d levels",
			 POLICY_MAX_DEPTH);
}

/* An anchor is defined only once its node is whole, so no node can contain itself. */
static int attach(struct reader *reader, const struct node *node, const char *anchor)
{
	struct node *parent;

	if (anchor)
		anchor_define(reader, anchor, node);
	if (!reader->depth) {
		if (!reader->root || reader->root->kind == NODE_EMPTY)
			reader->root = node;
		else if (node->kind != NODE_EMPTY)
			return fault_set(reader->fault, node->line,
					 "a second YAML document starts here; a policy is one, "
					 "so remove the \"---\"");
		return 0;
	}
	parent = reader->open[reader->depth - 1].node;
	*vector_add(&parent->children) = node;
	parent->weight += node->weight;
	parent->height = MAX(parent->height, node->height + 1);
	return 0;
}

/* A password that starts with "!" or "*" is a tag or an alias to YAML. */
static struct shown quote_unless_secret(const struct reader *reader, const char *text)
{
	const struct node *parent = reader->depth ? reader->open[reader->depth - 1].node : NULL;
	size_t count = parent && parent->kind == NODE_MAPPING ? parent->children.count : 0;

	if (count % 2 && text_names_secret(parent->children.items[count - 1]->text))
		return text_quote("...");
	return text_quote(text);
}

/* Tags are refused since `port: ! 22` would otherwise mean the opposite of what was meant. */
static int check_new_node(struct reader *reader, const yaml_event_t *event, const yaml_char_t *tag)
{
	if (reader->document->nodes.count >= POLICY_MAX_VALUES)
		return fault_set(reader->fault, line_of(event),
				 "there are more values than the limit of %d", POLICY_MAX_VALUES);
	if (tag && strncmp((const char *)tag, CORE_TAGS, strlen(CORE_TAGS)) != 0)
		return fault_set(
			reader->fault, line_of(event),
			"%s is a YAML tag, which means nothing here; \"!\" does not negate",
			quote_unless_secret(reader, (const char *)tag).text);
	return 0;
}

static int on_scalar(struct reader *reader, const yaml_event_t *event)
{
	const char *text = (const char *)event->data.scalar.value;
	bool empty = event->data.scalar.plain_implicit &&
		     (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"));
	struct node *node;

	if (check_new_node(reader, event, event->data.scalar.tag))
		return -EINVAL;
	if (strlen(text) != event->data.scalar.length)
		return fault_set(reader->fault, line_of(event), "a value holds a NUL character");
	node = document_add(reader->document, empty ? NODE_EMPTY : NODE_TEXT, empty ? "" : text);
	node->line = line_of(event);
	node->quoted = event->data.scalar.style == YAML_SINGLE_QUOTED_SCALAR_STYLE ||
		       event->data.scalar.style == YAML_DOUBLE_QUOTED_SCALAR_STYLE;
	node->absent = empty && event->end_mark.index == reader->last_end;
	reader->weight += node->weight;
	return attach(reader, node, (const char *)event->data.scalar.anchor);
}

static int on_alias(struct reader *reader, const yaml_event_t *event)
{
	struct anchor wanted = {.name = (char *)event->data.alias.anchor};
	struct anchor **found = tfind(&wanted, &reader->anchors, anchor_compare);

	if (!found)
		return fault_set(reader->fault, line_of(event),
				 "the alias %s names no anchor that ends before it",
				 quote_unless_secret(reader, wanted.name).text);
	if (reader->depth + (*found)->node->height > POLICY_MAX_DEPTH)
		return refuse_depth(reader, line_of(event));
	reader->weight += (*found)->node->weight;
	if (reader->weight > POLICY_MAX_BYTES)
		return fault_set(reader->fault, line_of(event),
				 "aliases expand the policy past the limit of %u MiB",
				 POLICY_MAX_BYTES >> 20);
	return attach(reader, (*found)->node, NULL);
}

static int on_open(struct reader *reader, const yaml_event_t *event, enum node_kind kind,
		   const yaml_char_t *anchor, const yaml_char_t *tag)
{
	struct node *node;

	if (check_new_node(reader, event, tag))
		return -EINVAL;
	if (reader->depth == POLICY_MAX_DEPTH)
		return refuse_depth(reader, line_of(event));
	node = document_add(reader->document, kind, "");
	node->line = line_of(event);
	node->height = 1;
	reader->weight += node->weight;
	reader->open[reader->depth++] =
		(struct level){node, anchor ? memory_format("%s", (const char *)anchor) : NULL};
	return 0;
}

static int on_close(struct reader *reader)
{
	struct level *level = &reader->open[--reader->depth];
	AUTO_FREE char *anchor = TAKE(level->anchor);

	return attach(reader, level->node, anchor);
}

static int on_event(struct reader *reader, const yaml_event_t *event)
{
	switch (event->type) {
	case YAML_SCALAR_EVENT:
		return on_scalar(reader, event);
	case YAML_ALIAS_EVENT:
		return on_alias(reader, event);
	case YAML_SEQUENCE_START_EVENT:
		return on_open(reader, event, NODE_LIST, event->data.sequence_start.anchor,
			       event->data.sequence_start.tag);
	case YAML_MAPPING_START_EVENT:
		return on_open(reader, event, NODE_MAPPING, event->data.mapping_start.anchor,
			       event->data.mapping_start.tag);
	case YAML_SEQUENCE_END_EVENT:
	case YAML_MAPPING_END_EVENT:
		return on_close(reader);
	default:
		return 0;
	}
}

/* A line ends with LF, CRLF or CR. */
static bool ends_line(const struct reader *reader, size_t at)
{
	const char *text = reader->text;

	return text[at] == '\n' ||
	       (text[at] == '\r' && (at + 1 == reader->size || text[at + 1] != '\n'));
}

/* libyaml says what its grammar missed; the line often shows what the writer did. */
static const char *hint_for_line(const struct reader *reader, size_t line)
{
	static const char *const hints[][2] = {
		{"```", "; remove the Markdown fence"},
		{"// ", "; comments start with \"#\""},
		{"\u00a0", "; replace the no-break space with a plain one"},
		{"::", "; put an IPv6 address that starts or ends with \":\" in quotes"},
		{"*", "; put a pattern in quotes"},
		{"\t", "; indent with spaces, not tabs"},
	};
	size_t start = 0, end;

	while (line && start < reader->size)
		line -= ends_line(reader, start++);
	for (end = start; end < reader->size && !ends_line(reader, end);)
		end++;
	for (size_t i = 0; i < ARRAY_SIZE(hints); i++)
		if (memmem(reader->text + start, end - start, hints[i][0], strlen(hints[i][0])))
			return hints[i][1];
	return "";
}

static unsigned int line_at(const struct reader *reader, size_t offset)
{
	unsigned int line = 1;

	for (size_t i = 0; i < offset; i++)
		line += ends_line(reader, i);
	return line;
}

static int refuse_syntax(const struct reader *reader)
{
	const yaml_parser_t *parser = &reader->parser;
	const char *problem = parser->problem ? parser->problem : "out of memory";
	size_t line = parser->problem_mark.line;
	size_t began = parser->context ? parser->context_mark.line : line - (line > 0);
	const char *hint = hint_for_line(reader, line);
	char context[128] = "";

	if (parser->error == YAML_READER_ERROR)
		return fault_set(reader->fault,
				 line_at(reader, MIN(parser->problem_offset, reader->size)),
				 "this is not UTF-8 text: %s", problem);
	if (parser->context && began != line)
		snprintf(context, sizeof(context), " %s from line %zu", parser->context, began + 1);
	if (!*hint && parser->error == YAML_SCANNER_ERROR)
		hint = hint_for_line(reader, began);
	/* To YAML such a first line starts a text, and the trouble shows only further down. */
	if (!*hint && reader->size > 1 && !memcmp(reader->text, "//", 2))
		hint = hint_for_line(reader, 0);
	return fault_set(reader->fault, (unsigned int)line + 1, "bad YAML: %s%s%s", problem,
			 context, hint);
}

static int read_events(struct reader *reader)
{
	bool ended = false;
	int result = 0;

	while (!result && !ended) {
		yaml_event_t event;

		if (!yaml_parser_parse(&reader->parser, &event))
			return refuse_syntax(reader);
		result = on_event(reader, &event);
		ended = event.type == YAML_STREAM_END_EVENT;
		reader->last_end = event.end_mark.index;
		yaml_event_delete(&event);
	}
	return result;
}

int document_read(struct document *document, const char *text, size_t size,
		  const struct node **root, struct fault *fault)
{
	struct reader reader = {.text = text, .size = size, .document = document, .fault = fault};
	const char *directive = memmem(text, size, "\n%TAG", 5) ?: memmem(text, size, "\r%TAG", 5);
	int result;

	if (size > POLICY_MAX_BYTES)
		return fault_set(fault, 1, "the policy is larger than the limit of %u MiB",
				 POLICY_MAX_BYTES >> 20);
	/* libyaml takes quadratic time over many of these, before it gives any event. */
	if (directive)
		return fault_set(fault, line_at(&reader, (size_t)(directive - text) + 1),
				 "a policy has no use for %%TAG; remove it");
	if (!yaml_parser_initialize(&reader.parser))
		return fault_set(fault, 1, "out of memory");
	yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, size);
	result = read_events(&reader);
	*root = reader.root ? reader.root : document_add(document, NODE_EMPTY, "");

	while (reader.depth)
		free(reader.open[--reader.depth].anchor);
	tdestroy(reader.anchors, anchor_free);
	yaml_parser_delete(&reader.parser);
	return result;
}

int document_read_argument(struct document *document, const char *argument, const char **name,
			   const struct node **value, struct fault *fault)
{
	AUTO_FREE char *copy = memory_format("%s", argument);
	char *text = copy;

	*name = document_add(document, NODE_TEXT, text_trim(strsep(&text, "=")))->text;
	if (!text || !**name) {
		fault_set(fault, 0, "%s is not KEY=VALUE, such as rate=1000/s",
			  text_quote(argument).text);
		return -EINVAL;
	}
	text = text_trim(text);
	/* Only what starts as YAML does is read as YAML, so "from=::1" needs no quotes. */
	if (!*text || !strchr("[{\"'", *text))
		*value = document_add(document, NODE_TEXT, text);
	else if (document_read(document, text, strlen(text), value, fault))
		return error_wrap(&fault->error, -EINVAL, "%s", text_quote(argument).text);
	return 0;
}
