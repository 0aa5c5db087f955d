#include "daemon/systemd.h"

#include <stdlib.h>
#include <string.h>

#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#define START_EXTENSION_US (90 * 1000 * 1000)
#define PINGS_PER_TIMEOUT  8

/* The watchdog's clock, like this one, stands still while the machine sleeps. */
static bool ping_is_due(struct service *service, uint64_t period_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE);

	if (now_ns < service->ping_due_ns)
		return false;
	service->ping_due_ns = now_ns + period_ns;
	return true;
}

void service_starting(struct service *service)
{
	if (ping_is_due(service, NS_PER_SECOND))
		sd_notifyf(0, "STATUS=reading lists\nEXTEND_TIMEOUT_USEC=%d", START_EXTENSION_US);
}

/* A newline in a file's name would start another assignment. */
static void send_status(struct service *service, const char *text)
{
	AUTO_FREE char *status = text_defuse(memory_format("%s", text));

	if (service->status && !strcmp(service->status, status))
		return;
	sd_notifyf(0, "STATUS=%.1024s", status);
	free(service->status);
	service->status = TAKE(status);
}

void service_ready(struct service *service, const char *status)
{
	send_status(service, status);
	service->is_watched = sd_notify(0, "READY=1") > 0;
}

void service_tick(struct service *service, const char *status)
{
	uint64_t timeout_us;

	if (sd_watchdog_enabled(0, &timeout_us) > 0 &&
	    ping_is_due(service, timeout_us * 1000 / PINGS_PER_TIMEOUT))
		sd_notify(0, "WATCHDOG=1");
	send_status(service, status);
}
