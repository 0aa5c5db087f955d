/* What is amiss while the controller goes on. `status` shows each as a reason to be degraded. */
#pragma once

#include "policy/string_list.h"

enum problem {
	PROBLEM_FILE,	     /* the policy file or a list was refused */
	PROBLEM_LOST,	     /* the stored state could not be read */
	PROBLEM_DISK,	     /* what is in force is not stored */
	PROBLEM_BAN_JOURNAL, /* the same, of manual bans */
	PROBLEM_RECORDS,     /* the same, of the fleet's bans and allows */
	PROBLEM_BAN_TABLE,   /* the kernel lacks some of the bans */
	PROBLEM_REVERT,	     /* an unconfirmed change could not be taken back */
	PROBLEM_EXPIRY,	     /* a timed override could not be ended */
	PROBLEM_METRICS,     /* its port cannot be had */
	PROBLEM_BAN_SOCKET,  /* the same, of ban-group's socket */
	PROBLEM_KERNEL,	     /* pins or hooks were removed, and cannot be put back */
	PROBLEM_BANS,	     /* these four are checkpoints that could not be stored */
	PROBLEM_KNOWN,
	PROBLEM_SHARES,
	PROBLEM_BASELINES,
	PROBLEM_INCIDENTS, /* one could not be stored */
	PROBLEM_COUNT,
};

/* All zeroes is healthy. */
struct health {
	char *problems[PROBLEM_COUNT];
};

/* Sets a problem or, with NULL, clears it. Logs it if it is new. */
void health_set(struct health *health, enum problem problem, const char *text);

/* Why something that is in force is not stored, or NULL. */
const char *health_not_stored(const struct health *health);

void health_report(const struct health *health, string_list *degraded);
void health_free(struct health *health);
