/* YAML text as a tree of nodes that know their lines, within limits on size, depth and aliases. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/memory.h"

#define MERGE_KEY "<<"

enum node_kind {
	NODE_EMPTY, /* nothing, "~" or "null" */
	NODE_TEXT,
	NODE_LIST,
	NODE_MAPPING,
};

typedef VECTOR(const struct node *) node_list;

/* An alias is the very node that it names, so a node can have several parents. */
struct node {
	enum node_kind kind;
	unsigned int line;
	unsigned int height; /* levels of lists and mappings, this one included */
	bool absent;	     /* the value of a key with no colon, as 80 is in {port: 22, 80} */
	bool quoted;
	bool resets;	    /* stands for the default of its key */
	const char *folder; /* its document's */
	size_t weight;	    /* its size in bytes with every alias written out */
	const char *text;   /* "" unless it is NODE_TEXT */
	node_list children; /* of a mapping: key, value, key, value... */
};

/* Owns nodes. All zeroes is an empty one. */
struct document {
	VECTOR(struct node *) nodes;
	const char *folder; /* where relative paths start; NULL for the working directory */
};

struct key_table;

/* An error, and the line that it is about. */
struct fault {
	/* Where to look for a key that was written in the wrong place. */
	const struct key_table *rule_keys;
	const struct key_table *policy_keys;
	unsigned int line;
	struct error error;
};

/* Reads the one YAML document in `text`. Its nodes last until document_free(). */
int document_read(struct document *document, const char *text, size_t size,
		  const struct node **root, struct fault *fault);

/* Makes a node that no YAML text holds. */
struct node *document_add(struct document *document, enum node_kind kind, const char *text);

/* Appends a key and its value. */
void document_add_pair(struct document *document, struct node *mapping, const char *name,
		       const struct node *value);

/* Reads KEY=VALUE from a command line into two text or YAML nodes. */
int document_read_argument(struct document *document, const char *argument, const char **name,
			   const struct node **value, struct fault *fault);

void document_free(struct document *document);

/* Returns -EINVAL. */
__attribute__((format(printf, 3, 4))) int fault_set(struct fault *fault, unsigned int line,
						    const char *format, ...);
