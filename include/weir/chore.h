/*
 * Work on live tables that the controller has the kernel do, by test runs of one program. A
 * controller that held a set's door itself could be killed before it let go.
 */
#pragma once

#include "weir/table.h"

#define CHORE_MAX_ITEMS 256

enum chore_kind {
	CHORE_MOVE_LEVELS, /* from a rule's former table */
	CHORE_TIDY_LEVELS,
	CHORE_MOVE_NOTES,
	CHORE_ADD_NOTES,
	CHORE_RAISE_DEBTS,
	CHORE_MOVE_PLACES,
};

struct chore_note {
	__u64 hash;
	__u64 note;
};

struct chore_debt {
	__u64 hash;
	__u64 tokens;
	__u64 until_ns; /* in a window or log, they count for at least so long */
	__u32 rule;
	__u16 owner;
	__u16 warmth;
};

/* Each run does one line, or one of `notes` or `debts`, and steps `next`. */
struct chore {
	__u32 kind;
	__u32 next;
	__u32 rule;
	struct table_ref from;
	struct table_ref to;
	struct chore_note notes[CHORE_MAX_ITEMS];
	struct chore_debt debts[CHORE_MAX_ITEMS];
};
