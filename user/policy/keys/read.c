/* A YAML mapping read into the fields that a table of keys describes. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/keys/keys.h"
#include "policy/text.h"
#include "policy/values/path.h"

/* One call of keys_read(). */
struct reading {
	const struct key_table *table;
	void *owner;
	struct key_lines *lines;
	struct fault *fault;
	uint64_t taken;
	uint64_t reset;
};

static void consider_keys(struct guess *guess, const struct key_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		guess_consider(guess, table->keys[i].name);
}

static int refuse_unknown(const struct reading *in, const struct node *name,
			  const struct node *value)
{
	const struct key_table *other =
		in->table == in->fault->rule_keys ? in->fault->policy_keys : in->fault->rule_keys;
	const struct key *misplaced = keys_find(other, name->text);
	struct shown quoted = text_quote(name->text);
	struct guess guess = {.typed = name->text};

	if (name->kind != NODE_TEXT)
		return fault_set(in->fault, name->line, "a key must be a word");
	if (value->absent && isdigit((unsigned char)name->text[0]))
		return fault_set(in->fault, name->line,
				 "%s is cut off by a comma, which ends a value inside { }; "
				 "write numbers without commas",
				 quoted.text);
	if (value->absent && strpbrk(name->text, ":="))
		return fault_set(in->fault, name->line,
				 "%s needs a colon and a space between key and value", quoted.text);
	consider_keys(&guess, in->table);
	if (misplaced && !guess.best)
		return fault_set(in->fault, name->line, "the key %s belongs %s, not %s",
				 quoted.text, other->place, in->table->place);
	if (guess.best)
		return fault_set(in->fault, name->line, "unknown key %s; did you mean \"%s\"?",
				 quoted.text, guess.best);
	consider_keys(&guess, other);
	if (guess.best)
		return fault_set(in->fault, name->line, "unknown key %s; did you mean \"%s\", %s?",
				 quoted.text, guess.best, other->place);
	return fault_set(in->fault, name->line, "unknown key %s %s", quoted.text, in->table->place);
}

static int refuse_shape(const struct key *key, const struct node *value, struct fault *fault)
{
	const char *why = key->type->clear ? "an item of the list is empty" : "needs a value";

	if (value->kind == NODE_LIST)
		why = "takes one value, not a list";
	else if (value->kind == NODE_MAPPING)
		why = "takes no keys of its own; check the indentation, "
		      "and quote a value that ends with \":\"";
	return fault_set(fault, value->line, "%s", why);
}

static int read_item(const struct key *key, void *owner, const struct node *value, const char *text,
		     struct error *err)
{
	AUTO_FREE char *path = NULL;

	if (key->type->is_path && path_absolute(value->folder, text, &path, err))
		return -EINVAL;
	return key->type->parse(key, owner, path ? path : text, err);
}

static int read_single(const struct key *key, void *owner, const struct node *value,
		       struct fault *fault)
{
	AUTO_FREE char *copy = memory_format("%s", value->text);
	const char *text = text_trim(copy);

	if (!*text)
		return refuse_shape(key, value, fault);
	fault->line = value->line;
	return read_item(key, owner, value, text, &fault->error);
}

/* Text holds items between commas or on lines. Lists inside lists let an alias be extended. */
static int read_items(const struct key *key, void *owner, const struct node *value, bool in_list,
		      size_t *count, struct fault *fault)
{
	AUTO_FREE char *copy = NULL;
	char *rest;

	if (value->kind == NODE_LIST) {
		for (size_t i = 0; i < value->children.count; i++)
			if (read_items(key, owner, value->children.items[i], true, count, fault))
				return -EINVAL;
		return 0;
	}
	if (value->kind == NODE_MAPPING && key->type->parse_mapping) {
		++*count;
		return key->type->parse_mapping(owner, value, fault);
	}
	if (value->kind != NODE_TEXT)
		return refuse_shape(key, value, fault);
	rest = copy = memory_copy(value->text, strlen(value->text) + 1, 1);
	fault->line = value->line;
	/* A comma can be part of a path. */
	if (key->type->is_path && *rest && (in_list || value->quoted)) {
		++*count;
		return read_item(key, owner, value, rest, &fault->error);
	}
	while (rest) {
		const char *text = text_trim(strsep(&rest, ",\n"));

		if (!*text)
			continue;
		if (read_item(key, owner, value, text, &fault->error))
			return -EINVAL;
		++*count;
	}
	return 0;
}

/* `pair` is a key and its value, followed by `extra` pairs whose keys are further items. */
static int read_value(const struct key *key, void *owner, const struct node *const *pair,
		      size_t extra, struct fault *fault)
{
	size_t count = 0;

	if (!key->type->clear)
		return read_single(key, owner, pair[1], fault);
	key->type->clear(key, owner);
	if (pair[1]->kind != NODE_EMPTY && read_items(key, owner, pair[1], false, &count, fault))
		return -EINVAL;
	for (size_t i = 1; i <= extra; i++)
		if (read_items(key, owner, pair[2 * i], true, &count, fault))
			return -EINVAL;
	if (!count && key->if_empty)
		return fault_set(fault, pair[0]->line, "%s", key->if_empty);
	if (!count && key->derive && pair[1]->kind != NODE_LIST)
		return fault_set(fault, pair[0]->line, "needs a value; write [] for none");
	return 0;
}

static int read_key(struct reading *in, const struct key *key, const struct node *const *pair,
		    size_t extra)
{
	if (in->taken & keys_bit(in->table, key))
		return 0;
	in->taken |= keys_bit(in->table, key);
	in->lines->of[key - in->table->keys] = pair[0]->line;
	if (pair[1]->resets) {
		in->reset |= keys_bit(in->table, key);
		return 0;
	}
	if (key->type->parse_node)
		return key->type->parse_node(in->owner, pair[1], in->fault);
	if (read_value(key, in->owner, pair, extra, in->fault))
		return error_wrap(&in->fault->error, -EINVAL, "%s", key->name);
	return 0;
}

/* To YAML, {port: 22, 80} has a key 80 with no value. To its writer it has two ports. */
static size_t count_extra_items(const struct key_table *table, const struct key *key,
				const struct node *const *pair, const struct node *const *end)
{
	size_t extra = 0;

	if (!key->type->clear || key->type->parse_node || pair[1]->kind != NODE_TEXT)
		return 0;
	for (pair += 2; pair < end && pair[1]->absent; pair += 2, extra++) {
		AUTO_FREE char *word = memory_format("%s", pair[0]->text);

		word[strcspn(word, ":= ")] = '\0';
		if (keys_find(table, word))
			break;
	}
	return extra;
}

static int read_mapping(struct reading *in, const struct node *mapping);

static int read_merged(struct reading *in, const struct node *merged)
{
	if (merged->kind != NODE_LIST)
		return read_mapping(in, merged);
	for (size_t i = 0; i < merged->children.count; i++)
		if (read_mapping(in, merged->children.items[i]))
			return -EINVAL;
	return 0;
}

/* A key keeps the first value that it gets, so a mapping's own keys beat those that it merges. */
static int read_mapping(struct reading *in, const struct node *mapping)
{
	const struct node *const *items = mapping->children.items;
	size_t count = mapping->children.count;
	const struct node *merged = NULL;
	uint64_t seen = 0;

	if (mapping->kind != NODE_MAPPING)
		return fault_set(in->fault, mapping->line,
				 "expected \"key: value\" pairs %s, with a space after each colon",
				 in->table->place);
	for (size_t i = 0; i < count; i += 2) {
		const struct node *name = items[i];
		const struct key *key = keys_find(in->table, name->text);
		bool is_merge = !strcmp(name->text, MERGE_KEY);
		size_t extra;

		if ((is_merge && merged) || (key && seen & keys_bit(in->table, key)))
			return fault_set(in->fault, name->line, "repeated key \"%s\"; give it once",
					 name->text);
		if (is_merge) {
			merged = items[i + 1];
			continue;
		}
		if (!key)
			return refuse_unknown(in, name, items[i + 1]);
		seen |= keys_bit(in->table, key);
		extra = count_extra_items(in->table, key, items + i, items + count);
		/* The cut-off half of {rate: 1,000/s} explains more than the "1" before it does. */
		if (!extra && i + 2 < count && items[i + 3]->absent &&
		    isdigit((unsigned char)items[i + 2]->text[0]))
			return refuse_unknown(in, items[i + 2], items[i + 3]);
		if (read_key(in, key, items + i, extra))
			return -EINVAL;
		i += 2 * extra;
	}
	return merged ? read_merged(in, merged) : 0;
}

int keys_read(const struct key_table *table, void *owner, const struct node *mapping,
	      struct key_lines *lines, struct fault *fault)
{
	struct reading in = {table, owner, lines, fault, 0, 0};
	int result;

	*lines = (struct key_lines){.mapping = mapping->line};
	result = read_mapping(&in, mapping);
	*keys_given_bits(table, owner) = (*keys_given_bits(table, owner) | in.taken) & ~in.reset;
	lines->written = in.taken & ~in.reset;
	return result;
}
