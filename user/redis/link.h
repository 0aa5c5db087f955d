/*
 * One connection to one Redis server. It logs in, matches replies to commands, and times them out.
 */
#pragma once

#include "redis/dial.h"

#define REDIS_MAX_REPLY_BYTES (8u << 20)
#define REDIS_MAX_REPLY_ITEMS (1 << 20) /* of one array */

struct redis_link;

/* Both run from the event loop, never from a function of this header. Both may close the link. */
typedef void redis_link_handler(void *context, const redisReply *reply);
typedef void redis_link_broken(void *context, const char *failure);

struct redis_link_plan {
	struct redis_address address;
	const struct redis_login *login;
	uint32_t database;
	redis_link_broken *broken; /* no handler is called after it; close the link */
	void *context;
};

struct redis_link *redis_link_open(struct redis_dialer *dialer, const struct redis_link_plan *plan);

/* Calls no handler. Takes NULL too. */
void redis_link_close(struct redis_link *link);

/* The command leaves once the login has succeeded. `handler` may be NULL. */
void redis_link_send(struct redis_link *link, const char **words, size_t count,
		     redis_link_handler *handler, void *context);

#define redis_link_say(link, handler, context, ...)                                                \
	redis_link_send(link, (const char *[]){__VA_ARGS__},                                       \
			ARRAY_SIZE(((const char *[]){__VA_ARGS__})), handler, context)

/* A reader that refuses arrays longer than REDIS_MAX_REPLY_ITEMS. redisReaderFree() releases it. */
redisReader *redis_reader_new(void);

/* Whether it is an error with this first word. */
bool redis_reply_is(const redisReply *reply, const char *code);

/* An error reply, safe to print, with what to do about it where that is known. */
struct error redis_reply_failure(const redisReply *reply);

/* The item of an array if it is there and of that type, or NULL. Takes NULL too. */
const redisReply *redis_reply_item(const redisReply *array, size_t index, int type);
