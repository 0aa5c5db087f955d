#include "daemon/controller.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/control/report.h"
#include "daemon/host_check.h"
#include "daemon/instance.h"
#include "datapath/attach/netlink.h"
#include "store/store.h"

#define PRUNE_PERIOD_NS	  (10 * NS_PER_SECOND)
#define CLOCK_STEP_NS	  (2 * NS_PER_SECOND)
#define LARGE_BLOCK_BYTES (256 << 10)

static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR2};

void controller_stop(struct controller *controller, bool detach)
{
	controller->detach_at_exit = detach;
	event_base_loopbreak(controller->base);
}

void controller_trouble(struct controller *controller, enum problem problem, const char *text)
{
	char **held = &controller->degraded[problem];

	if (text && (!*held || strcmp(*held, text) != 0))
		log_line("degraded: %s", text);
	free(*held);
	*held = text ? memory_format("%s", text) : NULL;
}

json_t *controller_health(const struct controller *controller, string_list *degraded)
{
	json_t *fleet;

	for (enum problem problem = 0; problem < TROUBLE_COUNT; problem++)
		if (controller->degraded[problem])
			lines_add(degraded, "%s", controller->degraded[problem]);
	report_degraded(controller->datapath, degraded);
	fleet = fleet_report(controller->fleet, degraded);
	replicator_report(controller, fleet, degraded);
	return fleet;
}

/* The loader may be writing copies, and an unstored state may have fewer than the disk's. */
void controller_tidy(struct controller *controller)
{
	if (controller->loader || !TAILQ_EMPTY(&controller->ready))
		return;
	if (controller->folder && !controller->degraded[TROUBLE_DISK])
		store_tidy(controller->folder, &controller->history);
	malloc_trim(0);
	controller->untidy = false;
}

static void on_signal(evutil_socket_t number, short what, void *data)
{
	struct controller *controller = data;

	(void)what;
	if (number == SIGHUP && controller->path)
		queue_submit(controller, &(struct change){.kind = CHANGE_RELOAD}, NULL);
	else
		controller_stop(controller, number != SIGUSR2);
}

/* Whether runtime entries have ended, or the disk lacks the state. */
static bool is_stale(const struct controller *controller)
{
	const struct state *now = &controller->history.states[STATE_NOW];
	CLEANUP(state_release) struct state pruned = {0};

	state_assign(&pruned, now);
	state_prune(&pruned, boot_ns());
	return !state_same(now, &pruned) || controller->degraded[TROUBLE_DISK];
}

/* After a reboot only UTC tells how old the files are, so a step has them all written again. */
static void follow_clock(struct controller *controller)
{
	uint64_t offset_ns = utc_ns() - boot_ns();
	struct error err;

	if (offset_ns - controller->stored_offset_ns + CLOCK_STEP_NS <= 2 * CLOCK_STEP_NS)
		return;
	controller->stored_offset_ns = offset_ns;
	checkpoint_outdate(controller);
	if (commit_current(controller, &err))
		log_line("%s", err.text);
}

static void on_tick(evutil_socket_t fd, short what, void *data)
{
	struct controller *controller = data;
	struct error err;

	(void)fd, (void)what;
	if (datapath_maintain(controller->datapath, &err))
		log_line("%s", err.text);
	/* The loop's timers stand still while the machine sleeps. */
	if (!controller->degraded[TROUBLE_REVERT])
		commit_deadline(controller);
	follow_clock(controller);
	checkpoint_store(controller, true);
	metrics_follow(controller);
	if (boot_ns() >= controller->prune_due_ns) {
		controller->prune_due_ns = boot_ns() + PRUNE_PERIOD_NS;
		if (is_stale(controller) && commit_current(controller, &err))
			log_line("%s", err.text);
	}
	if (controller->untidy)
		controller_tidy(controller);
	service_tick(controller);
}

static void on_deadline(evutil_socket_t fd, short what, void *data)
{
	(void)fd, (void)what;
	commit_deadline(data);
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

static void on_prepared(evutil_socket_t fd, short what, void *data)
{
	struct controller *controller = data;

	(void)fd, (void)what;
	datapath_finish_preparing(controller->datapath);
	queue_resume(controller);
}

static int start(struct controller *controller, struct load *load, struct error *err)
{
	int code = host_check(err);
	size_t rules;

	if (!code)
		code = start_enforcing(controller, load, err);
	load_free(load);
	if (!code)
		code = control_open(controller->base, controller->instance, requests_handle,
				    controller, &controller->control, err);
	if (code)
		return code;
	controller_tidy(controller);
	rules = datapath_rule_count(controller->datapath);
	if (controller->history.states[STATE_NOW].snapshot->policy.interfaces.count)
		log_line("%senforcing %zu rule%s", controller->detach_at_exit ? "" : "took over; ",
			 rules, rules == 1 ? "" : "s");
	else
		log_line("nothing to limit: the policy names no interfaces");
	service_ready(controller);
	return 0;
}

static int serve(struct controller *controller, struct load *load, struct error *err)
{
	AUTO_CLOSE int watch = netlink_watch();
	struct event *events[ARRAY_SIZE(signals) + 4];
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
	events[count++] = controller->deadline = evtimer_new(base, on_deadline, controller);
	replicator_open(controller);

	if (!(code = start(controller, load, err))) {
		event_add(events[count++] =
				  event_new(base, datapath_prepared_fd(controller->datapath),
					    EV_READ | EV_PERSIST, on_prepared, controller),
			  NULL);
		controller->watch = watch_open(base, controller->datapath);
		event_base_dispatch(base);
		queue_close(controller);
		watch_close(TAKE(controller->watch));
		follow_clock(controller);
		checkpoint_store(controller, false);
	}
	while (count)
		event_free(events[--count]);
	metrics_close(TAKE(controller->metrics));
	replicator_close(controller);
	fleet_close(TAKE(controller->fleet), controller->detach_at_exit);
	if (controller->detach_at_exit)
		datapath_remove(controller->pins);
	if (!code)
		log_line(controller->detach_at_exit ? "detached" : "leaving the limits in force");
	return code;
}

/* Each table is a descriptor, and a large policy has more than the usual soft limit. */
static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Else glibc keeps, for good, much of what the loader's thread and its large blocks once took. */
static void return_memory_eagerly(void)
{
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
}

static void controller_free(struct controller *controller)
{
	for (enum problem problem = 0; problem < TROUBLE_COUNT; problem++)
		free(controller->degraded[problem]);
	history_free(&controller->history);
	free(controller->service.status);
	free(controller->folder);
	free(controller->pins);
}

int controller_run(const char *instance, struct change *first, struct error *err)
{
	CLEANUP(controller_free)
	struct controller controller = {
		.instance = instance,
		.path = first->path,
		.folder = first->path ? instance_state_folder(instance) : NULL,
		.stored_offset_ns = utc_ns() - boot_ns(),
	};
	CLEANUP(load_free) struct load load = {.change = *first};
	AUTO_CLOSE int lock = instance_lock(instance, err);
	int code;

	*first = (struct change){0};
	if (lock < 0)
		return lock;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	allow_many_descriptors();
	return_memory_eagerly();
	TAILQ_INIT(&controller.jobs);
	TAILQ_INIT(&controller.ready);
	controller.base = event_base_new();
	code = serve(&controller, &load, err);
	datapath_close(controller.datapath);
	instance_tidy(instance);
	cleanup_descriptor(&lock);
	control_close(controller.control);
	event_base_free(controller.base);
	return code;
}
