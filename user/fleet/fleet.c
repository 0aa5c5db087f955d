#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "datapath/maps/own_flows.h"
#include "fleet/private.h"

#define REOPEN_NS	  (2 * NS_PER_SECOND)
#define STORED_VERSION	  1
#define FIRST_INTERVAL_NS (100 * NS_PER_MS)

static void on_redis_changed(void *context, bool up)
{
	struct fleet *fleet = context;

	if (!up && fleet->redis)
		sync_set_failure(fleet, redis_health(fleet->redis).failure);
	event_active(fleet->timer, EV_TIMEOUT, 0);
}

static void on_redis_socket(void *context, const struct own_flow *flow, bool open)
{
	const struct fleet *fleet = context;

	own_flow_exempt(fleet->datapath, flow, open);
}

static void open_redis(struct fleet *fleet)
{
	struct redis_hooks hooks = {fleet, on_redis_changed, on_redis_socket};
	struct error err;

	fleet->opened_ns = boot_ns();
	if (redis_open(fleet->base, fleet->settings, hooks, &fleet->redis, &err))
		sync_set_failure(fleet, err.text);
}

static void on_timer(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
		     void *context)
{
	struct fleet *fleet = context;

	if (fleet->is_leaving)
		return;
	/* A password file may not be there yet at boot. */
	if (!fleet->redis && boot_ns() - fleet->opened_ns >= REOPEN_NS)
		open_redis(fleet);
	sync_now(fleet);
}

/*
 * A host id from the boot id and the network namespace. Cloned VMs share a name and a disk but not
 * a boot id; containers share a boot id but not a network namespace.
 */
static char *make_id(const char *instance)
{
	CLEANUP(bytes_free) bytes seed = {0};
	struct stat network = {0};

	if (bytes_read_file(&seed, "/proc/sys/kernel/random/boot_id", 64) ||
	    stat("/proc/self/ns/net", &network))
		bytes_format(&seed, "%" PRIu64, utc_ns());
	bytes_format(&seed, " %ju %s", (uintmax_t)network.st_ino, instance);
	return memory_format("%016" PRIx64, checksum_of(seed.items, seed.count));
}

static char *make_name(const struct redis_settings *settings, const char *instance)
{
	char host[HOST_NAME_MAX + 1] = "";

	if (settings->host_name)
		return memory_format("%s", settings->host_name);
	gethostname(host, sizeof(host) - 1);
	/* The kernel takes any bytes for a name, and JSON does not. */
	for (char *at = host; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
	return strcmp(instance, "default") ? memory_format("%s/%s", host, instance)
					   : memory_format("%s", host);
}

struct fleet *fleet_open(struct event_base *base, struct datapath *datapath, const char *instance,
			 const json_t *stored)
{
	struct fleet *fleet = memory_zeroed(1, sizeof(*fleet));

	fleet->base = base;
	fleet->datapath = datapath;
	fleet->instance = memory_format("%s", instance);
	fleet->id = make_id(instance);
	fleet->timer = evtimer_new(base, on_timer, fleet);
	if (json_integer_value(json_object_get(stored, "version")) == STORED_VERSION)
		fleet->stored = json_deep_copy(json_object_get(stored, "rules"));
	return fleet;
}

static void disconnect(struct fleet *fleet)
{
	redis_close(TAKE(fleet->redis));
	redis_settings_free(TAKE(fleet->settings));
	free(TAKE(fleet->name));
	json_decref(TAKE(fleet->members));
	evtimer_del(fleet->timer);
	fleet->is_waiting = fleet->has_namesake = false;
	fleet->failure.text[0] = '\0';
	fleet->hosts = fleet->clock.origin = 0;
}

static void connect_to(struct fleet *fleet, const struct redis_settings *settings)
{
	fleet->settings = redis_settings_copy(settings);
	fleet->name = make_name(settings, fleet->instance);
	fleet->interval_ns = FIRST_INTERVAL_NS;
	open_redis(fleet);
}

static void close_leases(struct fleet *fleet)
{
	for (size_t i = 0; i < fleet->leases.count; i++)
		lease_close(&fleet->leases.items[i]);
	free(fleet->leases.items);
	free(fleet->limits);
}

void fleet_close(struct fleet *fleet, bool leaving)
{
	if (!fleet)
		return;
	if (leaving)
		sync_leave(fleet);
	disconnect(fleet);
	close_leases(fleet);
	event_free(fleet->timer);
	json_decref(fleet->stored);
	free(fleet->instance);
	free(fleet->id);
	free(fleet);
}

static struct lease *find_lease(const struct fleet *fleet, const char *name)
{
	for (size_t i = 0; i < fleet->leases.count; i++)
		if (!strcmp(fleet->leases.items[i].name, name))
			return &fleet->leases.items[i];
	return NULL;
}

/* The state to store for each rule. Before the first policy, that is still what was loaded. */
static json_t *save_rules(const struct fleet *fleet)
{
	json_t *rules = json_object();

	if (!fleet->limits)
		json_object_update(rules, fleet->stored);
	for (size_t i = 0; i < fleet->leases.count; i++) {
		json_t *stored = lease_save(&fleet->leases.items[i]);

		if (stored)
			json_object_set_new(rules, fleet->leases.items[i].name, stored);
	}
	return rules;
}

/*
 * Opens and closes leases to fit the policy. Returns whether any has changed or moved in the list.
 */
static bool follow_rules(struct fleet *fleet, const struct policy *policy)
{
	CLEANUP(round_free) struct round round = round_begin(fleet);
	json_auto_t *stored = save_rules(fleet), *limits = json_object();
	__typeof__(fleet->leases) leases = {0};
	bool changed = false;

	for (size_t i = 0; i < policy->rules.count; i++) {
		const struct rule *rule = &policy->rules.items[i];
		struct lease *old = find_lease(fleet, rule->name), *lease;

		if (rule->scope != SCOPE_FLEET)
			continue;
		lease = vector_add(&leases);
		if (old && lease_fits(old, rule, &round)) {
			changed |= old - fleet->leases.items != lease - leases.items;
			*lease = *old;
			*old = (struct lease){0};
		} else {
			changed = true;
			lease_open(lease, rule, json_object_get(stored, rule->name), &round);
			if (old && old->own.rate.unit == rule->rate.unit &&
			    old->kind == lease->kind && !lease->kind->count)
				lease->demand = old->demand;
		}
		json_object_set(limits, rule->name, lease->terms);
	}
	changed |= leases.count != fleet->leases.count;
	close_leases(fleet);
	fleet->leases = leases;
	fleet->limits = json_dumps(limits, JSON_COMPACT | JSON_SORT_KEYS);
	return changed;
}

void fleet_follow(struct fleet *fleet, const struct policy *policy)
{
	bool same = fleet->redis && policy->redis &&
		    redis_settings_equal(fleet->settings, policy->redis);

	if (!same)
		disconnect(fleet);
	if (!same && policy->redis)
		connect_to(fleet, policy->redis);
	fleet->is_outdated |= follow_rules(fleet, policy);
	if (fleet->hosts)
		shares_set_hosts(fleet->datapath, (uint32_t)fleet->hosts);
	if (policy->redis)
		sync_now(fleet);
}

struct redis *fleet_redis(const struct fleet *fleet)
{
	return fleet->redis;
}

const char *fleet_host_id(const struct fleet *fleet)
{
	return fleet->id;
}

const char *fleet_host_name(const struct fleet *fleet)
{
	return fleet->name;
}

json_t *fleet_save(const struct fleet *fleet)
{
	return json_pack("{siso}", "version", STORED_VERSION, "rules", save_rules(fleet));
}
