/* The `redis` key of a policy. It holds no secret, only where to find one. */
#pragma once

#include "policy/policy.h"

#define REDIS_MAX_SERVERS 16 /* of url, and of sentinels */
#define REDIS_MAX_WEIGHT  1000
#define REDIS_MAX_HOSTS	  100000

/* Any of these may be NULL. */
struct redis_login {
	char *user;
	char *password_file;
	char *password_env;
};

struct redis_settings {
	uint64_t given;
	char *prefix;
	uint32_t expected_hosts;
	uint32_t weight; /* this host's part under contention */
	char *host_name; /* this host's name in the fleet; NULL for the machine's own */

	string_list urls; /* for redis_url_parse(); empty if there are sentinels */
	struct redis_login login;
	uint32_t database;

	string_list sentinels; /* for redis_sentinel_parse() */
	char *master;
	struct redis_login sentinel_login;

	char *ca_file; /* NULL for the system's authorities */
	char *cert_file;
	char *key_file;
	bool verify;
};

bool redis_settings_equal(const struct redis_settings *a, const struct redis_settings *b);
bool redis_settings_use_tls(const struct redis_settings *settings);

/* All of these take NULL too. */
struct redis_settings *redis_settings_copy(const struct redis_settings *settings);
void redis_settings_free(struct redis_settings *settings);
