#include "daemon/controller.h"

#include <errno.h>
#include <malloc.h>
#include <net/ethernet.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/bans/ban_socket.h"
#include "daemon/control/requests.h"
#include "daemon/host_check.h"
#include "daemon/incidents/wording.h"
#include "daemon/instance.h"
#include "daemon/start.h"
#include "daemon/summaries/publisher.h"
#include "daemon/telemetry/notify.h"
#include "datapath/attach/netlink.h"
#include "datapath/maps/own_flows.h"
#include "policy/values/units.h"

#define PRUNE_PERIOD_NS	  (10 * NS_PER_SECOND)
#define CLOCK_STEP_NS	  (2 * NS_PER_SECOND)
#define LARGE_BLOCK_BYTES (256 << 10)
#define LAST_LOG_WAIT_MS  1000

static const struct timeval tick_period = {.tv_sec = 1};
static const struct timeval kernel_check_period = {.tv_usec = 500000};

struct controller {
	struct event_base *base;
	VECTOR(struct event *) events;
	struct event *log_has_room;

	struct health health;
	struct checkpoint checkpoint;
	struct manual_bans bans;
	struct journal record_journal;
	struct committer committer;
	struct status_sources status;
	struct requests requests; /* has the queue, the replicator and the watch */
	struct control *control;
	struct ban_socket *ban_socket;
	struct adaptive *adaptive;
	struct incidents *incidents;
	struct notifier *notifier;
	struct publisher *publisher;
	struct service service;

	uint64_t stored_offset_ns; /* UTC less the boot clock, in the stored state */
	uint64_t prune_due_ns;
	uint64_t tidied_at; /* the count of requests, when memory was last given back */
	bool detach_at_exit;
};

static void on_signal(evutil_socket_t number, short what, void *data)
{
	struct controller *controller = data;

	(void)what;
	if (number == SIGHUP && controller->status.path) {
		queue_submit(controller->requests.queue, &(struct change){.kind = CHANGE_RELOAD},
			     NULL);
		return;
	}
	controller->requests.wants_detach = number != SIGUSR2;
	event_base_loopbreak(controller->base);
}

static void on_commit(void *context)
{
	struct controller *controller = context;
	struct requests *requests = &controller->requests;

	if (requests->watch)
		watch_follow(requests->watch);
	if (controller->ban_socket)
		ban_socket_follow(controller->ban_socket);
	queue_wake(requests->queue);
	replicator_wake(requests->replicator);
	requests->count++;
}

static void on_ban(void *context, const struct manual_ban *ban)
{
	const struct controller *controller = context;

	if (controller->requests.watch)
		watch_ban(controller->requests.watch, ban);
}

static void store_again(struct controller *controller)
{
	struct error err;

	if (commit_current(&controller->committer, &err))
		log_line("%s", err.text);
}

/* Whether bans, allows or pauses have ended, or the disk lacks the state. */
static bool is_stale(const struct controller *controller)
{
	const struct state *now = state_in_force(&controller->committer);
	CLEANUP(state_release) struct state pruned = {0};

	state_assign(&pruned, now);
	state_prune(&pruned, boot_ns());
	return !state_same(now, &pruned) || controller->health.problems[PROBLEM_DISK];
}

/* After a reboot only UTC tells how old the files are, so a step has them all written again. */
static void keep_stored(struct controller *controller, bool only_if_due)
{
	const struct committer *committer = &controller->committer;
	uint64_t offset_ns = utc_ns() - boot_ns();

	if (offset_ns - controller->stored_offset_ns + CLOCK_STEP_NS > 2 * CLOCK_STEP_NS) {
		controller->stored_offset_ns = offset_ns;
		checkpoint_outdate(&controller->checkpoint);
		controller->bans.journal.file.is_stale = true;
		store_again(controller);
	} else if (only_if_due ? boot_ns() >= controller->prune_due_ns
			       : !!health_not_stored(&controller->health)) {
		controller->prune_due_ns = boot_ns() + PRUNE_PERIOD_NS;
		manual_bans_expire(&controller->bans);
		controller->bans.retry_ns = 0;
		manual_bans_sync(&controller->bans);
		if (is_stale(controller))
			store_again(controller);
		commit_store_records(&controller->committer);
	}
	checkpoint_store(&controller->checkpoint,
			 state_in_force(committer)->snapshot->policy.redis ? committer->fleet
									   : NULL,
			 only_if_due);
}

static void on_tick(evutil_socket_t fd, short what, void *data)
{
	struct controller *controller = data;
	struct requests *requests = &controller->requests;
	AUTO_FREE char *summary = NULL;
	struct error err;

	(void)fd, (void)what;
	if (datapath_maintain(controller->committer.datapath, &err))
		log_line("%s", err.text);
	/* The loop's timers stand still while the machine sleeps, and deadlines do not. */
	queue_wake(requests->queue);
	keep_stored(controller, true);
	commit_follow_metrics(&controller->committer);
	ban_socket_follow(controller->ban_socket);
	if (controller->tidied_at != requests->count && queue_tidy(requests->queue))
		controller->tidied_at = requests->count;
	if (controller->service.is_watched)
		service_tick(&controller->service, summary = status_summary(&controller->status));
}

static void on_kernel_check(evutil_socket_t fd, short what, void *data)
{
	const struct controller *controller = data;

	(void)fd, (void)what;
	status_check_kernel(&controller->status);
}

/* The messages only say that it is time to look; lost ones, which are ENOBUFS, say that too. */
static void on_interfaces(evutil_socket_t fd, short what, void *data)
{
	struct controller *controller = data;
	char byte;

	(void)what;
	while (recv(fd, &byte, 1, 0) >= 0 || errno == ENOBUFS)
		;
	datapath_follow_interfaces(controller->committer.datapath);
}

static void on_prepared(evutil_socket_t fd, short what, void *data)
{
	struct controller *controller = data;

	(void)fd, (void)what;
	datapath_finish_preparing(controller->committer.datapath);
	queue_wake(controller->requests.queue);
	replicator_wake(controller->requests.replicator);
}

static void on_log_blocked(void *context)
{
	const struct controller *controller = context;

	event_add(controller->log_has_room, NULL);
}

static void on_log_has_room(evutil_socket_t fd, short what, void *data)
{
	(void)fd, (void)what;
	if (!log_flush(0))
		on_log_blocked(data);
}

static json_t *status_for_metrics(void *sources)
{
	return status_json(sources);
}

static void listen_for(struct controller *controller, int fd, short what,
		       event_callback_fn callback, const struct timeval *period)
{
	struct event *event =
		event_new(controller->base, fd, (short)(what | EV_PERSIST), callback, controller);

	event_add(*vector_add(&controller->events) = event, period);
}

static void open_subsystems(struct controller *controller, const char *instance, const char *path,
			    const char *folder)
{
	static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR2};
	struct event_base *base = controller->base = event_base_new();
	struct committer *committer = &controller->committer;

	controller->checkpoint =
		(struct checkpoint){.folder = folder, .health = &controller->health};
	controller->bans = (struct manual_bans){.journal.file.folder = folder,
						.health = &controller->health,
						.on_ban = on_ban,
						.context = controller};
	controller->record_journal.folder = folder;
	*committer = (struct committer){
		.folder = folder,
		.metrics = metrics_open(base, status_for_metrics, &controller->status),
		.checkpoint = &controller->checkpoint,
		.health = &controller->health,
		.bans = &controller->bans,
		.record_journal = &controller->record_journal,
		.on_commit = on_commit,
		.context = controller,
	};
	controller->requests = (struct requests){
		.base = base,
		.status = &controller->status,
		.committer = committer,
		.queue = queue_open(base, committer, path),
		.replicator = replicator_open(base, committer),
	};
	controller->status = (struct status_sources){.instance = instance,
						     .path = path,
						     .committer = committer,
						     .replicator = controller->requests.replicator};
	controller->stored_offset_ns = utc_ns() - boot_ns();
	controller->log_has_room =
		event_new(base, STDERR_FILENO, EV_WRITE, on_log_has_room, controller);
	log_never_block(on_log_blocked, controller);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		listen_for(controller, signals[i], EV_SIGNAL, on_signal, NULL);
}

/* A rate in packets sounds like more than it is: 1000/s holds an upload to 12 Mbit/s. */
static void explain_packet_rate(const struct rule *rule)
{
	double packets = (double)rule->rate.count / seconds_of(rule->rate.period_ns);

	if (rule->rate.unit == UNIT_PACKETS && rule->rate.count && !rule->syn && !rule->handshake &&
	    rule->algorithm != ALGORITHM_CONNECTIONS)
		log_line("%s is at most %.*f Mbit/s, in packets of %d bytes; a transfer or a "
			 "tunnel that is faster %s",
			 rate_format(&rule->rate).text, packets < 1000 ? 3 : 0,
			 packets * ETH_DATA_LEN * 8 / 1e6, ETH_DATA_LEN,
			 rule->action == ACTION_COUNT ? "would be held to that"
						      : "is held to that");
}

static void explain_trial(const struct policy *policy)
{
	if (!strcmp(policy->rules.items[0].name, ARGUMENTS_RULE)) {
		explain_packet_rate(&policy->rules.items[0]);
		return;
	}
	log_line("the built-in policy caps strangers only: in a flood it challenges SYNs, "
		 "and drops first what looks like the flood");
	log_line("open connections, replies and running tunnels are not limited; `weir show` "
		 "prints the rules");
}

static void log_signature(void *context, const char *rule, const json_t *signature, uint64_t now_ns)
{
	(void)context, (void)now_ns;
	log_line("rule %s found a flood: %s", rule, text_at(signature, "words"));
}

static void on_incident(void *context, json_t *incident)
{
	const struct controller *controller = context;
	const struct policy *policy = &state_in_force(&controller->committer)->snapshot->policy;
	json_auto_t *post = incident_post(incident);

	log_line("%s", text_at(incident, "text"));
	watch_incident(controller->requests.watch, incident);
	notifier_post(controller->notifier, policy->notify, post);
}

/* A post tells of a flood, so it must not wait behind the rule that is flooded. */
static void on_webhook_socket(void *datapath, const struct own_flow *flow, bool is_open)
{
	own_flow_exempt(datapath, flow, is_open);
}

static void open_watch(struct controller *controller)
{
	struct datapath *datapath = controller->committer.datapath;
	baseline_list baselines = checkpoint_read_baselines(&controller->checkpoint);

	controller->adaptive = adaptive_open(datapath, &baselines, log_signature, NULL);
	controller->checkpoint.adaptive = controller->status.adaptive = controller->adaptive;
	controller->notifier =
		notifier_open(controller->base, (struct redis_hooks){.context = datapath,
								     .socket = on_webhook_socket});
	controller->status.incidents = controller->incidents =
		incidents_open(&controller->committer, controller->adaptive,
			       controller->status.instance, on_incident, controller);
	controller->requests.watch =
		watch_open(controller->base, datapath, controller->adaptive, controller->incidents);
}

static void announce(struct controller *controller, bool took_over)
{
	const struct policy *policy = &state_in_force(&controller->committer)->snapshot->policy;
	AUTO_FREE char *summary = status_summary(&controller->status);

	if (policy->interfaces.count)
		log_line("%senforcing %zu rule%s", took_over ? "took over; " : "",
			 policy->rules.count, policy->rules.count == 1 ? "" : "s");
	else
		log_line("nothing to limit: the policy names no interfaces");
	if (!controller->status.path)
		explain_trial(policy);
	service_ready(&controller->service, summary);
}

static int serve(struct controller *controller, struct start *start, int interfaces_fd,
		 struct error *err)
{
	struct requests *requests = &controller->requests;
	int code = host_check(err) ?: start_enforcing(start, err);
	struct datapath *datapath = controller->committer.datapath;

	load_free(start->load);
	/* A start that fails leaves the kernel as it found it. */
	controller->detach_at_exit = start->pins && !start->took_over;
	if (code || (code = control_open(controller->base, start->instance, requests_handle,
					 requests, &controller->control, err)))
		return code;
	controller->ban_socket =
		ban_socket_open(controller->base, start->instance, &controller->committer);
	queue_tidy(requests->queue);
	announce(controller, start->took_over);
	listen_for(controller, interfaces_fd, EV_READ, on_interfaces, NULL);
	listen_for(controller, datapath_prepared_fd(datapath), EV_READ, on_prepared, NULL);
	listen_for(controller, -1, 0, on_tick, &tick_period);
	listen_for(controller, -1, 0, on_kernel_check, &kernel_check_period);
	open_watch(controller);
	requests->gatherer = gatherer_open(controller->base, controller->committer.fleet);
	controller->publisher = publisher_open(controller->base, controller->committer.fleet,
					       requests_report, requests);
	watch_earned_bans(requests->watch, replicator_share_ban, requests->replicator);

	event_base_dispatch(controller->base);

	ban_socket_close(TAKE(controller->ban_socket));
	watch_close(TAKE(requests->watch));
	incidents_close(controller->incidents);
	notifier_close(controller->notifier);
	keep_stored(controller, false);
	adaptive_close(controller->adaptive);
	controller->detach_at_exit = requests->wants_detach;
	return 0;
}

/* Leaving the fleet runs the loop once more, so nothing else may be left on it but the socket. */
static void close_subsystems(struct controller *controller)
{
	struct requests *requests = &controller->requests;

	requests->is_closed = true;
	queue_close(requests->queue);
	while (controller->events.count)
		event_free(controller->events.items[--controller->events.count]);
	metrics_close(controller->committer.metrics);
	replicator_stop(requests->replicator);
	gatherer_stop(requests->gatherer);
	publisher_stop(controller->publisher);
	fleet_close(controller->committer.fleet, controller->detach_at_exit);
	replicator_free(requests->replicator);
	gatherer_free(requests->gatherer);
	publisher_free(controller->publisher);
}

static void controller_free(struct controller *controller)
{
	control_close(controller->control);
	log_flush(LAST_LOG_WAIT_MS);
	log_never_block(NULL, NULL);
	event_free(controller->log_has_room);
	event_base_free(controller->base);
	history_free(&controller->committer.history);
	health_free(&controller->health);
	free(controller->events.items);
	free(controller->service.status);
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

int controller_run(const char *instance, struct change *first, struct error *err)
{
	AUTO_FREE char *folder = first->path ? instance_state_folder(instance) : NULL;
	CLEANUP(load_free) struct load load = {.change = *first};
	AUTO_CLOSE int lock = instance_lock(instance, err);
	AUTO_CLOSE int interfaces_fd = netlink_watch();
	struct controller controller = {0};
	struct start start;
	int code;

	*first = (struct change){0};
	if (lock < 0)
		return lock;
	if (interfaces_fd < 0)
		return error_system(err, interfaces_fd, "cannot watch the interfaces");
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	allow_many_descriptors();
	return_memory_eagerly();
	open_subsystems(&controller, instance, load.change.path, folder);
	start = (struct start){.instance = instance,
			       .base = controller.base,
			       .committer = &controller.committer,
			       .service = &controller.service,
			       .load = &load};
	code = serve(&controller, &start, interfaces_fd, err);
	close_subsystems(&controller);
	if (controller.detach_at_exit)
		datapath_remove(start.pins);
	if (!code)
		log_line(controller.detach_at_exit ? "detached" : "leaving the limits in force");
	free(start.pins);
	manual_bans_close(&controller.bans);
	datapath_close(controller.committer.datapath);
	/* `weir detach` goes on when the socket closes, and must find the lock free by then. */
	instance_tidy(instance);
	cleanup_descriptor(&lock);
	controller_free(&controller);
	return code;
}
