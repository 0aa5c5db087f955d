/* The `weir add` line that would cap the heaviest kind of traffic. Needs no kernel or clock. */
#pragma once

#include <stdint.h>

#include <jansson.h>

/* How the operator is logged in. */
struct login {
	const char *peer; /* the SSH client's address, or NULL */
	unsigned int port;
};

/*
 * The words after `weir add`, for a traffic_report() that has "rules" too. NULL if the traffic is
 * light, or the rule is there already. The caller frees it.
 */
char *offer_make(const json_t *report, const struct login *login);
