#include "policy/challenge.h"

#include <errno.h>
#include <netinet/tcp.h>

#include "policy/match.h"
#include "policy/values/units.h"
#include "policy/values/values.h"

#define MOST_ANSWERS_A_SECOND 1000000000

static bool takes_only_syns(const struct rule *rule)
{
	return rule->syn || (rule->tcp_flags & TH_SYN && !(rule->tcp_flags & TH_ACK));
}

static const char *traffic_flaw(const struct rule *rule)
{
	bool takes_tcp = rule_takes_proto(rule, IPPROTO_TCP);

	if (rule->direction != INBOUND)
		return "only inbound packets can be challenged";
	if (rule->handshake)
		return "a client that has completed a handshake has nothing left to prove; use "
		       "drop or reject";
	for (unsigned int proto = 0; proto < PROTO_COUNT; proto++)
		if (proto != IPPROTO_TCP && proto != IPPROTO_UDP && rule_takes_proto(rule, proto))
			return "only TCP SYNs and DNS over UDP can be challenged; give the rule "
			       "proto: tcp with syn: true, or proto: udp";
	if (takes_tcp && rule_takes_proto(rule, IPPROTO_UDP))
		return "TCP and UDP are challenged in different ways; give each a rule, TCP's with "
		       "syn: true";
	if (takes_tcp && !takes_only_syns(rule))
		return "of TCP only a SYN can be challenged; add syn: true, and cap the rest in "
		       "another rule";
	if (rule->fragment == FRAGMENT_ONLY)
		return "fragments cannot be challenged; use drop";
	if (takes_tcp && !rule->rate.count)
		return "retransmitted SYNs get a second allowance of the rule's rate, so that "
		       "cannot be 0";
	return NULL;
}

int challenge_check(const struct rule *rule, struct error *err)
{
	const char *flaw;

	if (rule->action != ACTION_CHALLENGE)
		return 0;
	if (rule->algorithm > ALGORITHM_FIXED_WINDOW || rule->warm_up_ns)
		flaw = "challenge needs a token-bucket without warm-up, or a fixed-window";
	else if (rule->scope == SCOPE_FLEET && rule->algorithm != ALGORITHM_TOKEN_BUCKET)
		flaw = "challenge with scope: fleet needs a token-bucket";
	else
		flaw = traffic_flaw(rule);
	return flaw ? error_set(err, -EINVAL, "%s", flaw) : 0;
}

static double a_second(const struct rate *rate)
{
	return rate->count ? (double)rate->count * NS_PER_SECOND / (double)rate->period_ns : 0;
}

static int parse_rate(const struct key *key, void *owner, const char *text, struct error *err)
{
	struct rate *rate = field_of(key, owner);

	if (rate_parse(text, rate, err))
		return -EINVAL;
	if (rate->unit != UNIT_PACKETS || a_second(rate) < 1 ||
	    a_second(rate) > MOST_ANSWERS_A_SECOND)
		return error_set(err, -EINVAL, "it counts answers, from 1/s to 1000M/s");
	return 0;
}

static json_t *format_rate(const struct key *key, const void *owner)
{
	return rate_to_json(field_of(key, owner));
}

const struct value_type value_challenge_rate = {.parse = parse_rate, .format = format_rate};

uint32_t challenge_rate_of(const struct policy *policy)
{
	return (uint32_t)a_second(&policy->challenge_rate);
}
