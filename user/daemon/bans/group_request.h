/* One request on the socket of `ban-group`. */
#pragma once

#include "daemon/changes/commit.h"

struct group_member {
	char *author; /* for the log */
	char *name;   /* of its bans, unless a request has "by" */
};

/* Carries out one line, and returns {"result": ...} or {"error": ...}, which the caller owns. */
json_t *group_request_answer(struct committer *committer, const struct group_member *member,
			     const char *line, size_t size);
