/* Timed overrides, as `status` and `show` tell of them. */
#pragma once

#include "state/snapshot.h"

/* The "timed_overrides" of a status: those in force. The caller owns the reference. */
json_t *report_timed_overrides(const struct snapshot *snapshot);

/*
 * What `show` prints: the lasting policy. Timed overrides are only comments, so that a saved copy
 * cannot make them last. The caller frees it.
 */
char *report_policy_text(const struct snapshot *snapshot);
