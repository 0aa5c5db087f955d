/*
 * Work on live tables that the controller has the kernel do, by test runs of one program. A
 * controller that held a set's door itself could be killed before it let go.
 */
#pragma once

#include "weir/table.h"

#define JOB_MAX_ITEMS 256

enum job_kind {
	JOB_MIGRATE_KEYS, /* from a rule's former table */
	JOB_SWEEP_KEYS,
	JOB_MIGRATE_FLOWS,
	JOB_ADD_FLOWS,
	JOB_RAISE_DEBTS,
	JOB_MIGRATE_CONNECTIONS,
};

struct job_flow {
	__u64 hash;
	__u64 note;
};

struct job_debt {
	__u64 hash;
	__u64 tokens;
	__u64 until_ns; /* in a window or log, they count for at least so long */
	__u32 rule;
	__u16 owner;
	__u16 warmth;
};

/* Each run does one line, or one of `notes` or `debts`, and steps `next`. */
struct maintenance_job {
	__u32 kind;
	__u32 next;
	__u32 rule;
	struct table_ref from;
	struct table_ref to;
	struct job_flow notes[JOB_MAX_ITEMS];
	struct job_debt debts[JOB_MAX_ITEMS];
};
