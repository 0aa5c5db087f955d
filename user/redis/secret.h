/* Reads a Redis password from the file or environment variable that the policy names. */
#pragma once

#include "policy/redis.h"

#define REDIS_SECRET_MAX 4096

struct redis_secret {
	char text[REDIS_SECRET_MAX + 2];
};

/* Gives "" if the login has none. */
int redis_secret_read(const struct redis_login *login, struct redis_secret *secret,
		      struct error *err);

/* Reads a file of one line into a `secret` that is all zeroes. Errors call it "the KIND file". */
int redis_secret_read_file(const char *kind, const char *path, struct redis_secret *secret,
			   struct error *err);

void redis_secret_wipe(struct redis_secret *secret);
