#include "daemon/controller.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "daemon/instance.h"
#include "datapath/hooks.h"
#include "datapath/netlink.h"
#include "datapath/pins.h"

static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR2};

void controller_stop(struct controller *controller, bool detach)
{
	controller->detach_at_exit = detach;
	event_base_loopbreak(controller->base);
}

static void on_signal(evutil_socket_t number, short what, void *data)
{
	struct controller *controller = data;

	(void)what;
	if (number == SIGHUP && controller->path)
		log_line("SIGHUP: this version cannot reload; restart it to read %s",
			 controller->path);
	else
		controller_stop(controller, number != SIGUSR2);
}

static void on_tick(evutil_socket_t fd, short what, void *data)
{
	struct controller *controller = data;
	struct error err;

	(void)fd, (void)what;
	if (datapath_maintain(controller->datapath, &err))
		log_line("%s", err.text);
}

/* The messages only say that it is time to look; lost ones, which are ENOBUFS, say that too. */
static void on_interfaces(evutil_socket_t fd, short what, void *data)
{
	struct controller *controller = data;
	char byte;

	(void)what;
	while (recv(fd, &byte, 1, 0) >= 0 || errno == ENOBUFS)
		;
	datapath_follow_interfaces(controller->datapath);
}

static int start(struct controller *controller, struct error *err)
{
	int code = pins_locate(controller->instance, true, &controller->pins, err);
	bool inherited;

	if (code)
		return code;
	inherited = datapath_is_attached(controller->pins);
	if (!(code = datapath_open(controller->pins, &controller->datapath, err)))
		code = datapath_apply(controller->datapath, &controller->policy, err);
	if (!code)
		code = control_open(controller->base, controller->instance, requests_handle,
				    controller, &controller->control, err);
	controller->detach_at_exit = code && !inherited;
	if (!code)
		log_line("%s %zu rule%s", inherited ? "took over; enforcing" : "enforcing",
			 controller->policy.rules.count,
			 controller->policy.rules.count == 1 ? "" : "s");
	return code;
}

static int serve(struct controller *controller, struct error *err)
{
	AUTO_CLOSE int watch = netlink_watch();
	struct event *events[ARRAY_SIZE(signals) + 2];
	struct event_base *base = controller->base;
	size_t count = 0;
	int code;

	if (watch < 0)
		return error_system(err, watch, "cannot watch the interfaces");
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		event_add(events[count++] = evsignal_new(base, signals[i], on_signal, controller),
			  NULL);
	event_add(events[count++] =
			  event_new(base, watch, EV_READ | EV_PERSIST, on_interfaces, controller),
		  NULL);
	event_add(events[count++] = event_new(base, -1, EV_PERSIST, on_tick, controller),
		  &(struct timeval){.tv_sec = 1});

	if (!(code = start(controller, err)))
		event_base_dispatch(base);
	if (controller->detach_at_exit)
		datapath_remove(controller->pins);
	if (!code)
		log_line(controller->detach_at_exit ? "detached" : "leaving the limits in force");
	while (count)
		event_free(events[--count]);
	return code;
}

/* Each table is a descriptor, and a large policy has more than the usual soft limit. */
static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int controller_run(const char *instance, const char *path, struct policy *policy, struct error *err)
{
	struct controller controller = {.instance = instance, .path = path, .policy = *policy};
	AUTO_CLOSE int lock = instance_lock(instance, err);
	int code = lock;

	*policy = (struct policy){0};
	if (lock >= 0) {
		signal(SIGPIPE, SIG_IGN);
		allow_many_descriptors();
		controller.base = event_base_new();
		code = serve(&controller, err);
		datapath_close(controller.datapath);
		instance_tidy(instance);
		cleanup_descriptor(&lock);
		control_close(controller.control);
		event_base_free(controller.base);
	}
	policy_free(&controller.policy);
	free(controller.pins);
	return code;
}
