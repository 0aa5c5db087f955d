/*
 * The `notify` key of a policy: a webhook's URL, or the absolute path of a file that holds one.
 *
 * Its row in the table of keys formats a URL without the secret part, so whatever prints a policy
 * is safe by default.
 */
#pragma once

#include "policy/keys/keys.h"

extern const struct value_type value_notify; /* policy.notify */

static inline bool notify_is_file(const char *notify)
{
	return *notify == '/';
}

/* The value with its secret, for the state folder only. The caller owns the reference. */
json_t *notify_to_stored_json(const char *notify);
