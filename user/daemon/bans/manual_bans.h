/* Keeps the three copies of the manual bans alike: the list, the kernel's table and the journal. */
#pragma once

#include "daemon/health.h"
#include "datapath/maps/ban_table.h"
#include "state/ban_edit.h"
#include "state/history.h"
#include "store/ban_journal.h"

/* Start with `health`, and the folder of `journal`. */
struct manual_bans {
	struct ban_list list;
	struct ban_journal journal;
	struct health *health;

	/* Hears of each ban that is made or lengthened. May be NULL. */
	void (*on_ban)(void *context, const struct manual_ban *ban);
	void *context;

	struct datapath *datapath; /* NULL until manual_bans_install() */
	struct ban_table *table;   /* NULL while there has been no ban */
	bool is_table_short;	   /* a prefix found no slot */
	uint64_t retry_ns;	   /* of writing the journal */
	uint64_t first_end_ns;	   /* no ban ends before it */
};

/* What changed, for the caller. With no `lines`, it only counts. */
struct ban_changes {
	string_list *lines;
	size_t count;
};

/* After an error it has the bans that could be read. */
int manual_bans_read(struct manual_bans *bans, struct error *err);
int manual_bans_install(struct manual_bans *bans, struct datapath *datapath, struct error *err);

/* Leaves the bans in force. */
void manual_bans_close(struct manual_bans *bans);

/* Call before adding so many. It refuses if there would be over `most`. */
int manual_bans_reserve(struct manual_bans *bans, size_t count, size_t most, struct error *err);

/* As ban_list_set(). It is in force at once, and stored by manual_bans_sync(). */
void manual_bans_set(struct manual_bans *bans, const struct prefix *prefix, struct ban_label *label,
		     uint64_t until_ns, struct ban_changes *changes);

/* Says what holds, where a ban was asked for that ends sooner. */
void manual_bans_note_longer(const struct manual_ban *ban, struct ban_changes *changes);

void manual_bans_edit(struct manual_bans *bans, const ban_edit_list *edits,
		      struct ban_changes *changes);

/*
 * The two halves of making the operator's bans what `wanted` says, for the prefixes that a history
 * tracks. `label` is for the bans that change; with NULL they keep the one that they have.
 * Prefixes that `spared` tracks are not lifted; it may be NULL.
 */
void manual_bans_lift_unwanted(struct manual_bans *bans, const struct history *history,
			       const timed_prefix_list *wanted, const struct history *spared);
void manual_bans_add_wanted(struct manual_bans *bans, const timed_prefix_list *wanted,
			    struct ban_label *label);

/* If that fails, the controller is degraded until a later call succeeds. */
void manual_bans_sync(struct manual_bans *bans);

/* Forgets the bans that have ended, and returns how many are left. */
size_t manual_bans_expire(struct manual_bans *bans);
