/*
 * Posts JSON to a webhook: one post at a time, in order, and again after a temporary failure.
 *
 * Nothing here blocks the event loop. Failures go to the log, which names only the URL's scheme and
 * host. docs/notify.md states the limits below.
 */
#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "redis/redis.h"

#define NOTIFY_MAX_POSTS      64 /* that wait, with the one being sent */
#define NOTIFY_RETRY_FOR_MIN  10 /* from notifier_post() */
#define NOTIFY_FIRST_DELAY_MS 1000
#define NOTIFY_MAX_DELAY_MS   60000

struct notifier;

/* `hooks.socket` is told of each flow of a post. The process must ignore SIGPIPE. */
struct notifier *notifier_open(struct event_base *base, struct redis_hooks hooks);

/*
 * Queues a post, and copies both arguments. `url` is a policy's `notify`, so it may name a file
 * that holds the URL, and if it is NULL nothing is posted.
 */
void notifier_post(struct notifier *notifier, const char *url, const json_t *body);

/* Drops the posts that wait, and logs how many. Takes NULL too. */
void notifier_close(struct notifier *notifier);
