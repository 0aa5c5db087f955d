/* What `unban` does besides lifting the bans of the prefixes that it names. */
#pragma once

#include "state/ban_list.h"
#include "state/change.h"

#include "datapath/datapath.h"

/*
 * Adds to the change's prefixes the banned ones that are `within`, of the name that it gives. Then
 * has `within` empty.
 */
void unban_expand(struct change *change, const struct ban_list *list);

/* Those of the first prefixes, which get lines, that have a ban of their own now. */
prefix_list unban_find_banned(const struct ban_list *list, const prefix_list *prefixes);

struct unban_report {
	const struct ban_list *list; /* as it is after the unban */
	const struct policy *policy;
	const prefix_list *were_banned; /* from unban_find_banned(); NULL stands for all */
	string_list *lines;		/* or NULL */
};

/* Lifts the earned bans, refills the buckets, and says what else still drops the prefixes. */
void unban_finish(struct datapath *datapath, const prefix_list *prefixes,
		  const struct unban_report *report);
