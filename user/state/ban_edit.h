/*
 * Changes of bans that no history takes back: those from the fleet, and the lifting of others'
 * bans.
 */
#pragma once

#include "state/ban_list.h"

enum ban_edit_kind {
	BAN_EDIT_SET,  /* replaces the ban of the label's owner */
	BAN_EDIT_LIFT, /* the bans of the label's name or, with no label, all but the operator's */
	BAN_EDIT_EARNED, /* gives an automatic ban under the rule that the label names */
};

struct ban_edit {
	enum ban_edit_kind kind;
	struct prefix prefix;
	struct ban_label *label; /* held */
	uint64_t until_ns;
};

typedef VECTOR(struct ban_edit) ban_edit_list;

static inline void ban_edits_free(ban_edit_list *edits)
{
	for (size_t i = 0; i < edits->count; i++)
		ban_label_release(&edits->items[i].label);
	cleanup_pointer(&edits->items);
}
