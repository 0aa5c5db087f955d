/*
 * The periodic sync with Redis: reports each lease's usage, and puts the granted shares in force.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "fleet/lua/embed.h"
#include "fleet/private.h"

#define LEAVING_NS (500 * NS_PER_MS)

/*
 * A slower reply is not used to set the fleet's clock. The delays of a reply and the next request
 * together must not look like a step of Redis's clock to steady.lua.
 */
#define MAX_CLOCK_TRIP_NS (400 * NS_PER_MS)

LUA_SCRIPT(sync_script,
	   LUA_FILE("allocations.lua") LUA_FILE("steady.lua") LUA_FILE("members.lua")
		   LUA_FILE("shares.lua") LUA_FILE("count_shares.lua") LUA_FILE("quotas.lua")
			   LUA_FILE("expiry_slots.lua") LUA_FILE("sources.lua") LUA_FILE("sync.lua")
				   LUA_FILE("clock.lua"));

struct round round_begin(const struct fleet *fleet)
{
	struct round round = {
		.datapath = fleet->datapath,
		.now_ns = boot_ns(),
		.sent_ns = fleet->sent_ns,
		.delay_ns = fleet->interval_ns,
		.interval_ns = fleet->interval_ns,
		.expected_hosts = fleet->settings ? fleet->settings->expected_hosts : 1,
		.hosts = fleet->hosts,
		.is_cut_off = fleet->failure.text[0],
	};

	for (size_t i = 0; i < fleet->leases.count; i++)
		round.keyed_leases += fleet->leases.items[i].kind == &sources_kind;
	return round;
}

void round_free(struct round *round)
{
	free(round->heavy.items);
	strings_free(&round->keys);
}

void sync_set_failure(struct fleet *fleet, const char *failure)
{
	if (failure && !fleet->failure.text[0])
		log_line("out of step with the fleet: %s", failure);
	else if (!failure && fleet->failure.text[0])
		log_line("in step with the fleet again");
	error_set(&fleet->failure, 0, "%s", failure ?: "");
	text_defuse(fleet->failure.text);
}

static void wake_after(struct fleet *fleet, uint64_t delay_ns)
{
	timer_start(fleet->timer, (delay_ns + NS_PER_MS - 1) / NS_PER_MS);
}

static void refresh_leases(struct fleet *fleet, struct round *round)
{
	for (size_t i = 0; i < fleet->leases.count; i++)
		lease_refresh(&fleet->leases.items[i], round);
}

static int enforce(struct fleet *fleet, const struct round *round, struct error *err)
{
	AUTO_FREE struct share *shares = memory_zeroed(fleet->leases.count, sizeof(*shares));

	for (size_t i = 0; i < fleet->leases.count; i++)
		shares[i] = lease_share(&fleet->leases.items[i], round);
	return fleet->leases.count ? shares_set(fleet->datapath, shares, fleet->leases.count, err)
				   : 0;
}

static int check_answer(const struct fleet *fleet, const struct answer *answer, struct error *err)
{
	int code = 0;

	if (answer->rules.count != fleet->leases.count)
		return error_set(err, -EBADMSG, "the reply from Redis is for other rules");
	for (size_t i = 0; i < fleet->leases.count && !code; i++)
		code = lease_check(&fleet->leases.items[i], &answer->rules.items[i], err);
	return code;
}

static void set_clock(struct fleet *fleet, const struct answer *answer, const struct round *round)
{
	if (round->now_ns - round->sent_ns > MAX_CLOCK_TRIP_NS)
		return;
	fleet->clock.origin = answer->origin;
	fleet->clock.time_ms = answer->time_ms;
	fleet->clock.heard_ns = round->now_ns;
}

/* The fleet's time by this host's boot clock, or NULL if it has not heard it. */
static json_t *estimate_clock(const struct fleet *fleet)
{
	uint64_t time_ms =
		fleet->clock.time_ms + (fleet->sent_ns - fleet->clock.heard_ns) / NS_PER_MS;

	if (!fleet->clock.origin)
		return NULL;
	return json_pack("{sI sI}", "origin", (json_int_t)fleet->clock.origin, "time_ms",
			 (json_int_t)time_ms);
}

static int apply_answer(struct fleet *fleet, const redisReply *reply, struct round *round,
			struct error *err)
{
	CLEANUP(answer_free) struct answer answer = {0};
	int code;

	if ((code = answer_parse(reply, &answer, err)) ||
	    (code = check_answer(fleet, &answer, err)))
		return code;
	round->delay_ns = round->interval_ns = fleet->interval_ns = answer.interval_ms * NS_PER_MS;
	round->hosts = fleet->hosts = answer.hosts;
	set_clock(fleet, &answer, round);
	fleet->has_namesake = answer.has_namesake;
	json_decref(fleet->members);
	fleet->members = json_incref(answer.members);
	round->is_cut_off = false;
	refresh_leases(fleet, round);
	for (size_t i = 0; i < fleet->leases.count; i++)
		lease_take(&fleet->leases.items[i], &answer.rules.items[i],
			   fleet->sent_ns + answer.lease_ms * NS_PER_MS, round);
	shares_set_hosts(fleet->datapath, (uint32_t)answer.hosts);
	if ((code = enforce(fleet, round, err)))
		return code;
	return round->heavy.count ? heavy_keys_raise(fleet->datapath, &round->heavy, err) : 0;
}

static void on_answer(void *context, const redisReply *reply, const char *failure)
{
	struct fleet *fleet = context;
	CLEANUP(round_free) struct round round = round_begin(fleet);
	struct error err;

	fleet->is_waiting = false;
	if (fleet->is_outdated) {
		wake_after(fleet, 0);
		return;
	}
	if (reply)
		failure = apply_answer(fleet, reply, &round, &err) ? err.text : NULL;
	sync_set_failure(fleet, failure);
	wake_after(fleet, failure ? fleet->interval_ns : round.delay_ns);
}

/* The sequence number is from the boot clock, so it keeps growing when the controller restarts. */
static void send_request(struct fleet *fleet, struct round *round, redis_callback *callback)
{
	json_t *rules = json_array();
	json_auto_t *request = NULL;
	AUTO_FREE char *text = NULL;

	lines_add(&round->keys, KEY_VERSION "members");
	for (size_t i = 0; i < fleet->leases.count; i++)
		json_array_append_new(rules, lease_ask(&fleet->leases.items[i], round));
	fleet->sent_ns = boot_ns();
	request = json_pack("{ss ss sI sI sb so so*}", "id", fleet->id, "name", fleet->name,
			    "weight", (json_int_t)fleet->settings->weight, "sequence",
			    (json_int_t)(fleet->sent_ns / 1000), "leaving", round->is_leaving,
			    "rules", rules, "clock", estimate_clock(fleet));
	text = json_dumps(request, JSON_COMPACT);
	redis_run(fleet->redis, &sync_script, &round->keys,
		  &(string_list){(char *[]){text, fleet->limits}, 2, 2}, callback, fleet);
}

static bool can_send(const struct fleet *fleet)
{
	return fleet->redis && redis_health(fleet->redis).up;
}

void sync_now(struct fleet *fleet)
{
	CLEANUP(round_free) struct round round = round_begin(fleet);
	struct error err;
	int code;

	refresh_leases(fleet, &round);
	/* A request says what is in force, so none is sent if that is not known. */
	if ((code = enforce(fleet, &round, &err)))
		sync_set_failure(fleet, err.text);
	/* What keys use in an outage is dropped: it would be charged as if it had come at once. */
	if (round.keyed_leases && !fleet->is_waiting)
		heavy_keys_take(fleet->datapath, &round.heavy);
	if (!code && !fleet->is_waiting && can_send(fleet)) {
		fleet->is_waiting = true;
		fleet->is_outdated = false;
		send_request(fleet, &round, on_answer);
	}
	wake_after(fleet, round.delay_ns);
}

static void on_left(void *context, const redisReply *reply, const char *failure)
{
	struct fleet *fleet = context;

	if (!reply)
		log_line("cannot hand shares back to the fleet: %s", failure);
	fleet->has_left = true;
}

void sync_leave(struct fleet *fleet)
{
	CLEANUP(round_free) struct round round = round_begin(fleet);
	uint64_t deadline_ns = round.now_ns + LEAVING_NS;

	if (!can_send(fleet))
		return;
	round.is_leaving = fleet->is_leaving = fleet->is_outdated = true;
	refresh_leases(fleet, &round);
	send_request(fleet, &round, on_left);
	for (uint64_t now_ns; !fleet->has_left && (now_ns = boot_ns()) < deadline_ns;) {
		wake_after(fleet, deadline_ns - now_ns);
		if (event_base_loop(fleet->base, EVLOOP_ONCE))
			break;
	}
}
