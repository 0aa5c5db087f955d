/*
 * Jobs on live tables, which the controller has the kernel do by test runs of a BPF program. If
 * user space took a set's lock and was killed, the set would stay locked.
 */
#pragma once

#include "weir/table.h"

#define JOB_MAX_ITEMS 256

enum job_kind {
	JOB_MIGRATE_KEYS,  /* from a rule's former table */
	JOB_SWEEP_KEYS,	   /* trims debts, and converts the keys of removed overrides */
	JOB_MIGRATE_FLOWS, /* these two for either table of the connection tracker */
	JOB_ADD_FLOWS,
	JOB_ADD_NEIGHBOURS,
	JOB_RAISE_DEBTS,
	JOB_MIGRATE_CONNECTIONS,
};

struct job_flow {
	__u64 hash;
	__u64 entry;
};

/* What a key of a fleet rule has used on all hosts. */
struct job_debt {
	__u64 hash;
	__u64 tokens;
	__u64 until_ns; /* in a sliding window or log, they count for at least so long */
	__u32 rule;
	__u16 override_id;
	__u16 warmth;
};

/* Each run does one line of a table, or one of `flows` or `debts`, and steps `next`. */
struct maintenance_job {
	__u32 kind;
	__u32 next;
	__u32 rule;
	struct table_ref from;
	struct table_ref to;
	__u64 known_ticks; /* as in the config that `to` is for */
	struct job_flow flows[JOB_MAX_ITEMS];
	struct job_debt debts[JOB_MAX_ITEMS];
};
