#include "policy/keys/rule_defaults.h"

#include "policy/algorithm.h"
#include "policy/values/units.h"

void derive_strikes(void *owner)
{
	((struct rule *)owner)->ban_after = (struct rate){0};
}

void derive_per(void *owner)
{
	struct rule *rule = owner;

	rule->per = rule->direction == INBOUND ? PER_SOURCE : PER_DESTINATION;
}

void derive_burst(void *owner)
{
	struct rule *rule = owner;

	rule->burst = rate_default_burst(&rule->rate);
	rule->burst_unit = rule->rate.unit;
}

void derive_exempt(void *owner)
{
	struct rule *rule = owner;
	bool guards_host = rule->direction == INBOUND && rule->rate.unit == UNIT_PACKETS &&
			   rule->algorithm != ALGORITHM_CONNECTIONS &&
			   !(rule->per & PER_DESTINATION);

	rule->exempt = guards_host ? EXEMPT_REPLIES : 0;
}

void derive_warm_up(void *owner)
{
	((struct rule *)owner)->warm_up_ns = 0;
}

void derive_mark(void *owner)
{
	struct rule *rule = owner;

	rule->mark = rule->mark_mask = 0;
}

void derive_fragment(void *owner)
{
	((struct rule *)owner)->fragment = FRAGMENT_ANY;
}

void derive_payload(void *owner)
{
	((struct rule *)owner)->payload = (struct payload){0};
}

const char *without_keys(const void *owner)
{
	const struct rule *rule = owner;

	return rule->per ? NULL : "with per: total, which has one allowance for all addresses";
}

const char *without_addresses(const void *owner)
{
	if (((const struct rule *)owner)->per & PER_ADDRESSES)
		return NULL;
	return without_keys(owner) ?: "without source or destination in per";
}

const char *without_bucket(const void *owner)
{
	const struct rule *rule = owner;

	return algorithm_burst_pointless(rule, &rule->rate);
}

const char *without_culprit(const void *owner)
{
	const struct rule *rule = owner;

	if (rule->direction != INBOUND)
		return "with direction: out, since bans are for inbound sources";
	if (rule->per != PER_SOURCE)
		return "without per: source, which tells whom to ban";
	if (rule->action == ACTION_CHALLENGE)
		return "with action: challenge, whose excess may be forged; ban in a rule with "
		       "handshake: true";
	return rule->action == ACTION_MARK ? "with action: mark, which refuses nothing" : NULL;
}

const char *without_bans(const void *owner)
{
	return ((const struct rule *)owner)->ban_after.count ? NULL : "without ban-after";
}

const char *without_fleet(const void *owner)
{
	return ((const struct rule *)owner)->scope == SCOPE_FLEET ? NULL : "without scope: fleet";
}

const char *without_rates(const void *owner)
{
	const struct rule *rule = owner;

	return rule->algorithm != ALGORITHM_CONNECTIONS
		       ? NULL
		       : "with connections, which takes limit in its place";
}

const char *without_packets(const void *owner)
{
	const struct rule *rule = owner;

	return rule->algorithm != ALGORITHM_CONNECTIONS
		       ? NULL
		       : "with connections, which follows each one from its SYN to its end";
}

const char *without_tokens(const void *owner)
{
	const struct rule *rule = owner;

	return rule->algorithm == ALGORITHM_TOKEN_BUCKET ? NULL : "without algorithm: token-bucket";
}

const char *without_slots(const void *owner)
{
	const struct rule *rule = owner;

	return rule->algorithm == ALGORITHM_SLIDING_WINDOW ? NULL
							   : "without algorithm: sliding-window";
}

const char *without_queue(const void *owner)
{
	const struct rule *rule = owner;

	return rule->algorithm == ALGORITHM_LEAKY_BUCKET ? NULL : "without algorithm: leaky-bucket";
}

const char *without_connections(const void *owner)
{
	const struct rule *rule = owner;

	return rule->algorithm == ALGORITHM_CONNECTIONS ? NULL : "without algorithm: connections";
}

/* A dry run may keep the mark of the rule that it stands for, as it keeps its bans. */
const char *without_marking(const void *owner)
{
	const struct rule *rule = owner;

	if (rule->action == ACTION_MARK || (rule->action == ACTION_COUNT && rule->mark_mask))
		return NULL;
	return "without action: mark";
}
