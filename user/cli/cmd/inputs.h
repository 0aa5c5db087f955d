/* What several commands read: a policy, its lists, --for, and the caller's SSH session. */
#pragma once

#include "base/bytes.h"
#include "cli/command.h"
#include "policy/lists/list.h"
#include "state/ssh_session.h"

/*
 * A `path` of "-" is standard input. `name` is for messages, and relative paths in the policy start
 * at it; a pipe's has no folder, so they start where the caller is. The caller frees `text`.
 */
int read_policy_text(const char *path, bytes *text, const char **name, struct error *err);

/* The folder of --base, absolute, which the caller frees. Leaves `base` if there is none. */
int read_base(const struct invocation *call, char **base, struct error *err);

/* read_policy_text(), parsed. */
int read_policy(const struct invocation *call, const char *path, struct policy *policy,
		struct error *err);

/* lists_load(), with progress on a terminal. It names the rows that it skips as headers. */
int read_lists(const struct policy *policy, list_set *lists, struct error *err);

/* How long to watch. Leaves `duration_ns` as it is if there is no --for. */
int read_for(const struct invocation *call, uint64_t *duration_ns, struct error *err);

/*
 * Finds the caller's SSH session, under sudo too. Returns its text, which the caller frees, or
 * NULL.
 */
char *caller_ssh_connection(struct ssh_session *session);
