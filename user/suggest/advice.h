/* Turns a survey of traffic into suggested rules, with warnings where they may be unreliable. */
#pragma once

#include <jansson.h>

#include "policy/policy.h"
#include "suggest/survey.h"

struct advised_rule {
	char name[24];
	char match[240]; /* keys in flow style, each with a comma after it */
	const char *exempt;
	const char *about; /* a comment above it, or NULL */
	uint64_t packets;
	bool total;
	bool challenges;
	struct sizing sizing;
};

struct advice {
	const struct survey *survey;
	const char *interface; /* NULL for a file */
	bool host_guessed;

	VECTOR(struct advised_rule) rules;
	uint64_t max_flows; /* 0 if the default will do */
	char *flood;	    /* why the traffic looks like a flood, or NULL */
	string_list warnings;
};

/* Fills in the rest of an advice from its first three members. Fails if nothing can be sized. */
int advice_make(struct advice *advice, struct error *err);
void advice_free(struct advice *advice);

/* advice_write.c: the commented policy file, which the caller frees, and the figures behind it. */
char *advice_to_yaml(const struct advice *advice);
json_t *advice_to_json(const struct advice *advice);
