/* Turns a policy into a struct config, and keeps what it can of the one that is in force. */
#pragma once

#include "datapath/meter.h"
#include "datapath/tables.h"
#include "datapath/tree.h"

struct compilation {
	/* Set by the caller. */
	const struct policy *policy;
	const struct config *previous; /* or NULL */
	struct maps *maps;
	struct config *config; /* zeroed */
	bool replay;

	/* What must be in the racks before the config is. compilation_free() drops what is left. */
	struct new_tables tables;
	struct book book;

	const struct rule_config
		*kept[MAX_RULES]; /* whose buckets each rule of the policy goes on with */
};

int compile(struct compilation *work, struct error *err);

/* Starts the meters. It comes last, since an old rate holds until the config is in force. */
void compile_limits(struct compilation *work, struct moment now);

void compilation_free(struct compilation *work);
