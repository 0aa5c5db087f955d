/*
 * The tables that describe a policy's keys, and what can be done with any such table.
 *
 * Files, KEY=VALUE arguments, `show` and help all go through them, so a new key is one new row.
 */
#pragma once

#include <stdint.h>

#include <jansson.h>

#include "policy/policy.h"
#include "policy/yaml/document.h"

#define KEYS_MAX 64 /* the bits of `given` */

/* A list of these ends with a NULL name. A value's first name is the one that is written. */
struct word {
	const char *name;
	unsigned int value;
};

struct key;

/* `owner` is the struct rule or struct policy that the key belongs to. */
struct value_type {
	/* Reads a single value, or adds one item to a list. */
	int (*parse)(const struct key *key, void *owner, const char *text, struct error *err);
	/* In place of parse(), for a value that is more than text. */
	int (*parse_node)(void *owner, const struct node *value, struct fault *fault);
	/* Beside parse(), for a list whose items may be mappings. */
	int (*parse_mapping)(void *owner, const struct node *item, struct fault *fault);
	/* NULL for a list that is empty. */
	json_t *(*format)(const struct key *key, const void *owner);
	/* Only lists have it. */
	void (*clear)(const struct key *key, void *owner);
	/* For completion: the words that it knows by itself, and NULL after the last. */
	const char *(*word)(size_t index);
	bool is_path;  /* parse() gets it absolute */
	bool is_small; /* has parse_node(), and yet fits in a line of a difference */
};

struct key {
	const char *name;
	const struct value_type *type;
	size_t offset; /* of its field in the owner */
	const struct word *words;
	uint64_t least, most;
	bool required;	       /* unless it is pointless */
	const char *needed_by; /* what makes it required, for messages; NULL if most need it */
	const char *if_empty;  /* why its list must not be empty; NULL if it may be */

	const char *help;
	const char *default_text;    /* parsed, for a single value with no derive() */
	void (*derive)(void *owner); /* sets a default that follows keys in earlier rows */
	/* Why the other keys leave this one without effect, or NULL if they do not. */
	const char *(*pointless)(const void *owner);
};

struct key_table {
	const struct key *keys;
	size_t count;
	size_t given_offset;
	const char *place; /* where its keys belong, for messages */
};

extern const struct key_table rule_keys, policy_keys, redis_keys;

/* What keys_read() is given to fill in. */
#define NO_FAULT ((struct fault){.rule_keys = &rule_keys, .policy_keys = &policy_keys})

/* The lines on which a mapping, and each key of its table, were written. */
struct key_lines {
	unsigned int mapping;
	unsigned int of[KEYS_MAX];
	uint64_t written; /* a bit for each key in the mapping */
};

const struct key *keys_find(const struct key_table *table, const char *name);
bool keys_given(const struct key_table *table, const void *owner, const struct key *key);

/* Makes a key follow its default again, from the next keys_settle(). */
void keys_forget(const struct key_table *table, void *owner, const struct key *key);

uint64_t *keys_given_bits(const struct key_table *table, const void *owner);
uint64_t keys_bit(const struct key_table *table, const struct key *key);

/* Sets the keys in `mapping`, marks them as given, and leaves the others alone. */
int keys_read(const struct key_table *table, void *owner, const struct node *mapping,
	      struct key_lines *lines, struct fault *fault);

/*
 * Gives every other key its default, and refuses one that is missing. A key without effect is
 * refused if it was in the mapping just read, and forgotten if it was given earlier.
 */
int keys_settle(const struct key_table *table, void *owner, const struct key_lines *lines,
		struct fault *fault);

/* The key's line, or the mapping's if the key was not in it. */
unsigned int keys_line(const struct key_table *table, const struct key_lines *lines,
		       const char *name);

enum key_choice {
	KEYS_GIVEN = 1 << 0,
	KEYS_DEFAULTED = 1 << 1, /* only those that have a value and an effect */
};

/* Its value, given or not; NULL if it has none or no effect. The caller owns the reference. */
json_t *keys_value(const struct key_table *table, const void *owner, const struct key *key);

/* `choice` holds bits of enum key_choice. The caller owns the reference. */
json_t *keys_to_json(const struct key_table *table, const void *owner, unsigned int choice);

/* Frees the lists of `owner`. */
void keys_clear(const struct key_table *table, void *owner);

void keys_print(const struct key_table *table, FILE *out);
