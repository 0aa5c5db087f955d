/* The journal of manual bans. */
#pragma once

#include "state/ban_list.h"
#include "store/clock_anchor.h"
#include "store/journal.h"

/* Start with `file`'s folder. */
struct ban_journal {
	struct journal file;
	struct ban_label *label; /* of the last record that is pending */
};

/* After an error the list has the bans that could be read. */
int ban_journal_read(struct ban_journal *journal, const struct clock_anchor *now,
		     struct ban_list *list, struct error *err);

/* Takes what ban_list_set() takes. */
void ban_journal_add(struct ban_journal *journal, const struct prefix *prefix,
		     struct ban_label *label, uint64_t until_ns);

int ban_journal_sync(struct ban_journal *journal, const struct ban_list *list, struct error *err);
void ban_journal_free(struct ban_journal *journal);
