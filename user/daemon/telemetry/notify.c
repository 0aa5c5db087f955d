#include "daemon/telemetry/notify.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/timer.h"
#include "daemon/telemetry/http_post.h"
#include "policy/notify.h"
#include "redis/secret.h"

#define RETRY_FOR_NS (NOTIFY_RETRY_FOR_MIN * (60 * NS_PER_SECOND))

struct post {
	char *url; /* or the path of its file */
	char *body;
	uint64_t queued_ns;
	uint64_t delay_ms; /* before the latest retry; 0 until a try has failed */
};

struct notifier {
	struct event_base *base;
	struct redis_hooks hooks;
	struct post posts[NOTIFY_MAX_POSTS]; /* the oldest first */
	size_t count;

	/* These are about posts[0]. */
	struct event *next_try;
	struct http_post *sending;
	struct webhook_url url;
};

static void remove_post(struct notifier *notifier, size_t index)
{
	struct post *post = &notifier->posts[index];

	free(post->url);
	free(post->body);
	memmove(post, post + 1, (--notifier->count - index) * sizeof(*post));
}

static void go_to_next_post(struct notifier *notifier)
{
	remove_post(notifier, 0);
	if (notifier->count)
		timer_start(notifier->next_try, 0);
}

/* Only a post's first failure and its last are logged. */
static void handle_failure(struct notifier *notifier, const char *failure, bool is_temporary)
{
	struct post *post = notifier->posts;
	const char *server = *notifier->url.origin ? notifier->url.origin : "the webhook";

	if (!is_temporary || boot_ns() - post->queued_ns >= RETRY_FOR_NS) {
		log_line("notify: gave up a post to %s: %s", server, failure);
		go_to_next_post(notifier);
		return;
	}
	if (!post->delay_ms)
		log_line("notify: cannot post to %s: %s; retrying for up to %d minutes", server,
			 failure, NOTIFY_RETRY_FOR_MIN);
	post->delay_ms = post->delay_ms ? MIN(2 * post->delay_ms, NOTIFY_MAX_DELAY_MS)
					: NOTIFY_FIRST_DELAY_MS;
	timer_start(notifier->next_try, post->delay_ms);
}

/* The server's own words are never logged, since an error page may repeat the path. */
static void on_result(void *context, int status, const char *failure)
{
	struct notifier *notifier = context;
	AUTO_FREE char *answer =
		memory_format("it answered with status %d%s", status,
			      status / 100 == 3 ? ", and weir follows no redirect" : "");

	if (status / 100 == 2) {
		if (notifier->posts->delay_ms)
			log_line("notify: a retry reached %s", notifier->url.origin);
		go_to_next_post(notifier);
	} else if (status) {
		handle_failure(notifier, answer, status >= 500 || status == 408 || status == 429);
	} else {
		handle_failure(notifier, failure, true);
	}
	http_post_free(TAKE(notifier->sending));
}

/* A file is read for each try, so a new URL in it needs no reload. */
static int find_url(const char *notify, struct webhook_url *url, struct error *err)
{
	CLEANUP(redis_secret_wipe) struct redis_secret secret = {0};
	int code;

	*url = (struct webhook_url){0};
	if (!notify_is_file(notify))
		return webhook_url_parse(notify, url, err);
	if ((code = redis_secret_read_file("URL", notify, &secret, err)))
		return code;
	code = webhook_url_parse(secret.text, url, err);
	return code ? error_wrap(err, code, "%s", notify) : 0;
}

static void on_next_try(evutil_socket_t fd, short what, void *argument)
{
	struct notifier *notifier = argument;
	const struct post *post = notifier->posts;
	struct error err;

	(void)fd, (void)what;
	if (find_url(post->url, &notifier->url, &err))
		handle_failure(notifier, err.text, notify_is_file(post->url));
	else
		notifier->sending = http_post_start(notifier->base, notifier->hooks, &notifier->url,
						    post->body, on_result, notifier);
}

struct notifier *notifier_open(struct event_base *base, struct redis_hooks hooks)
{
	struct notifier *notifier = memory_zeroed(1, sizeof(*notifier));

	notifier->base = base;
	notifier->hooks = hooks;
	notifier->next_try = evtimer_new(base, on_next_try, notifier);
	return notifier;
}

void notifier_post(struct notifier *notifier, const char *url, const json_t *body)
{
	char *text = url ? json_dumps(body, JSON_COMPACT) : NULL;

	if (!text)
		return;
	if (!notifier->count)
		timer_start(notifier->next_try, 0);
	/* The newest posts say how things stand. The very oldest stays, as it is being sent. */
	if (notifier->count == NOTIFY_MAX_POSTS) {
		log_line("notify: the queue is full at %d posts; dropped the oldest that waits",
			 NOTIFY_MAX_POSTS);
		remove_post(notifier, 1);
	}
	notifier->posts[notifier->count++] = (struct post){
		.url = memory_format("%s", url), .body = text, .queued_ns = boot_ns()};
}

void notifier_close(struct notifier *notifier)
{
	if (!notifier)
		return;
	if (notifier->count)
		log_line("notify: stopping with %zu post%s not delivered", notifier->count,
			 notifier->count > 1 ? "s" : "");
	http_post_free(notifier->sending);
	while (notifier->count)
		remove_post(notifier, notifier->count - 1);
	event_free(notifier->next_try);
	free(notifier);
}
