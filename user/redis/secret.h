/* A password, fetched from where the policy says it is. */
#pragma once

#include "policy/redis.h"

#define REDIS_SECRET_MAX 4096

struct redis_secret {
	char text[REDIS_SECRET_MAX + 2];
};

/* Gives "" if the login has none. */
int redis_secret_read(const struct redis_login *login, struct redis_secret *secret,
		      struct error *err);

void redis_secret_wipe(struct redis_secret *secret);
