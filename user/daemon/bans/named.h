/* `ban` and `unban` with a name. They go past the history, and touch only that name's bans. */
#pragma once

#include "daemon/changes/commit.h"

/*
 * Makes the change, which is in force and logged on return. Acknowledge it only after
 * manual_bans_sync(); one call does for any number of changes.
 */
int named_ban_change(struct committer *committer, struct change *change, enum ban_origin origin,
		     const char *author, struct outcome *outcome, struct error *err);
