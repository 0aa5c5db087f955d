/* What the controller tells systemd. With no NOTIFY_SOCKET, none of it does anything. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct service {
	bool is_watched;
	char *status; /* as it was last sent; the controller frees it */
	uint64_t ping_due_ns;
};

/* Asks for more time to start. Call it while the work advances, as often as is handy. */
void service_starting(struct service *service);

/* Says that the limits are in force. */
void service_ready(struct service *service, const char *status);

/*
 * Feeds the watchdog, and sends the status if it has changed. Call it each second, if `is_watched`.
 */
void service_tick(struct service *service, const char *status);
