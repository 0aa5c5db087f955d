/* The `redis` key of a policy. It holds no secret, only where to find one. */
#pragma once

#include "policy/policy.h"

struct redis_settings {
	uint64_t given;
	char *prefix;
	uint32_t expected_hosts;
	uint32_t weight; /* this host's part under contention */
	char *host_name; /* this host's name in the fleet; NULL for the machine's own */
};

bool redis_settings_equal(const struct redis_settings *a, const struct redis_settings *b);
