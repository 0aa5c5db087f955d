/*
 * Parses and formats the address of a Redis. No error quotes the text, which may hold a password.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define REDIS_MAX_DATABASE 65535
#define REDIS_USER_MAX	   127
#define REDIS_NO_PASSWORDS                                                                         \
	"a password does not belong in a policy, which is stored and shown; "                      \
	"use password-file or password-env"

enum redis_transport {
	REDIS_OVER_TCP,
	REDIS_OVER_TLS,
	REDIS_OVER_UNIX,
};

struct redis_address {
	enum redis_transport transport;
	char host[256]; /* a name, an address with no brackets, or a socket's path */
	uint16_t port;
};

struct redis_url {
	struct redis_address address;
	char user[REDIS_USER_MAX + 1]; /* or "" */
	bool has_database;
	uint32_t database;
};

/* redis[s]://[USER@]HOST[:PORT][/DATABASE], or unix://[USER@]/PATH[?db=DATABASE]. */
int redis_url_parse(const char *text, struct redis_url *url, struct error *err);

/* [redis[s]://]HOST[:PORT]. */
int redis_sentinel_parse(const char *text, struct redis_address *address, struct error *err);

/* Sets the host and port of `address`. False if either is not valid. */
bool redis_address_set(struct redis_address *address, const char *host, const char *port);

bool redis_address_equal(const struct redis_address *a, const struct redis_address *b);

struct redis_address_text {
	char text[280];
};

/* As a URL. */
struct redis_address_text redis_address_format(const struct redis_address *address);

int redis_check_user(const char *user, struct error *err);
