#include "suggest/flows.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#include "base/clock.h"
#include "suggest/sketch.h"
#include "weir/flow.h"

#define FLOW_SETS      32768
#define FLOW_WAYS      4
#define FRAGMENT_SLOTS 65536
#define CLIENT_PORTS   32768

/* Each errs from the kernel's figure to the safe side. */
#define FLOW_LIFE_NS	   (120 * NS_PER_SECOND)
#define ECHO_LIFE_NS	   (15 * NS_PER_SECOND)
#define ASKED_LIFE_NS	   (140 * NS_PER_SECOND)
#define FRAGMENT_SURE_NS   (900 * NS_PER_MS)
#define FRAGMENT_LIKELY_NS (1100 * NS_PER_MS)
#define FRAGMENT_SURE_LAG  256 /* first fragments since, which could have pushed it out */

struct seen_flow {
	uint64_t key;
	uint64_t until_ns;
	uint64_t first_ack; /* an entry, as acks_advance() in bpf/conntrack/tcp.h keeps it */
	uint32_t sequence;
	enum standing standing;
};

struct first_fragment {
	uint64_t key;
	uint64_t time_ns;
	uint64_t number;
	uint16_t source_port;
	uint16_t port;
	uint8_t proto;
	uint8_t icmp_type;
	uint8_t flags;
};

struct flows {
	struct seen_flow sets[FLOW_SETS][FLOW_WAYS];
	struct first_fragment fragments[FRAGMENT_SLOTS];
	uint64_t first_fragments;
	uint64_t serving_until_ns[CLIENT_PORTS]; /* what such a port sends may be an answer */
	bool opened[CLIENT_PORTS];
	struct distinct distinct;
};

struct flows *flows_new(void)
{
	return memory_zeroed(1, sizeof(struct flows));
}

static uint64_t pair_key(const struct address *local, const struct address *remote, uint64_t rest)
{
	return hash_with(
		hash_with(hash_with(hash_with(rest, local->high), local->low), remote->high),
		remote->low);
}

static uint64_t flow_key(const struct tuple *tuple, bool outbound)
{
	uint64_t kind = (uint64_t)tuple->family << 40 | (uint64_t)tuple->proto << 32;

	if (outbound)
		return pair_key(&tuple->source, &tuple->destination,
				kind | (uint64_t)tuple->source_port << 16 | tuple->port);
	return pair_key(&tuple->destination, &tuple->source,
			kind | (uint64_t)tuple->port << 16 | tuple->source_port);
}

enum ports_known flows_follow_fragment(struct flows *flows, struct packet *pkt, uint64_t now_ns)
{
	struct tuple *tuple = &pkt->tuple;
	struct first_fragment *first;
	uint64_t key;

	if (!(pkt->flags & (PACKET_FIRST_FRAGMENT | PACKET_LATER_FRAGMENT)))
		return PORTS_SURE;
	key = pair_key(&tuple->destination, &tuple->source,
		       (uint64_t)tuple->family << 40 | (uint64_t)pkt->fragment_proto << 32 |
			       pkt->fragment_id);
	first = &flows->fragments[hash_set(key, FRAGMENT_SLOTS)];
	if (pkt->flags & PACKET_FIRST_FRAGMENT) {
		*first = (struct first_fragment){
			.key = key,
			.time_ns = now_ns,
			.number = ++flows->first_fragments,
			.source_port = tuple->source_port,
			.port = tuple->port,
			.proto = tuple->proto,
			.icmp_type = tuple->icmp_type,
			.flags = pkt->flags & PACKET_HAS_PORTS,
		};
		return PORTS_SURE;
	}
	if (!first->number || now_ns - first->time_ns > FRAGMENT_LIKELY_NS)
		return PORTS_LIKELY;
	if (first->key != key)
		return PORTS_LOST;
	tuple->source_port = first->source_port;
	tuple->port = first->port;
	tuple->proto = first->proto;
	tuple->icmp_type = first->icmp_type;
	pkt->flags |= first->flags;
	return now_ns - first->time_ns < FRAGMENT_SURE_NS &&
			       flows->first_fragments - first->number < FRAGMENT_SURE_LAG
		       ? PORTS_SURE
		       : PORTS_LIKELY;
}

static struct seen_flow *flow_find(struct flows *flows, uint64_t key, uint64_t now_ns)
{
	struct seen_flow *set = flows->sets[hash_set(key, FLOW_SETS)];

	for (int way = 0; way < FLOW_WAYS; way++)
		if (set[way].key == key && set[way].until_ns > now_ns)
			return &set[way];
	return NULL;
}

/* A new flow takes the place of the idlest. */
static struct seen_flow *flow_renew(struct flows *flows, uint64_t key, uint64_t now_ns,
				    uint64_t life_ns)
{
	struct seen_flow *set = flows->sets[hash_set(key, FLOW_SETS)];
	struct seen_flow *flow = flow_find(flows, key, now_ns);

	if (!flow) {
		flow = set;
		for (int way = 1; way < FLOW_WAYS; way++)
			if (set[way].until_ns < flow->until_ns)
				flow = &set[way];
		*flow = (struct seen_flow){.key = key};
	}
	flow->until_ns = now_ns + life_ns;
	return flow;
}

static bool acks_advance(struct seen_flow *flow, const struct packet *pkt, uint64_t now_ns)
{
	if (flow->first_ack && flow->sequence == pkt->sequence &&
	    flow_unless_expired(flow->first_ack, now_ns))
		return (int16_t)(pkt->acknowledged - flow_count(flow->first_ack)) > 0;
	flow->first_ack = flow_make(now_ns, FLOW_ACK_SENT, 0, (uint16_t)pkt->acknowledged);
	flow->sequence = pkt->sequence;
	return false;
}

static void learn_tcp(struct flows *flows, uint64_t key, const struct packet *pkt, uint64_t now_ns)
{
	const struct tuple *tuple = &pkt->tuple;
	struct seen_flow *flow = flow_find(flows, key, now_ns);

	if (tuple->tcp_flags & TH_RST || (tuple->tcp_flags & TH_SYN && tuple->tcp_flags & TH_ACK)) {
		if (flow)
			flow->until_ns = 0;
	} else if (pkt->flags & PACKET_SYN) {
		flow_renew(flows, key, now_ns, FLOW_LIFE_NS)->standing = STANDING_REPLY;
	} else if (flow ||
		   (tuple->source_port >= FIRST_CLIENT_PORT && tuple->port < FIRST_CLIENT_PORT)) {
		flow = flow_renew(flows, key, now_ns, FLOW_LIFE_NS);
		if (flow->standing == STANDING_UNASKED && tuple->tcp_flags & TH_ACK &&
		    (pkt->end_offset > pkt->payload_offset || acks_advance(flow, pkt, now_ns)))
			flow->standing = STANDING_ESTABLISHED;
	}
}

static void learn_udp(struct flows *flows, uint64_t key, uint16_t port, uint64_t now_ns)
{
	uint64_t *serving_until_ns = &flows->serving_until_ns[port % CLIENT_PORTS];

	if (*serving_until_ns > now_ns && !flow_find(flows, key, now_ns)) {
		*serving_until_ns = now_ns + ASKED_LIFE_NS;
		return;
	}
	flow_renew(flows, key, now_ns, FLOW_LIFE_NS)->standing = STANDING_REPLY;
	flows->opened[port % CLIENT_PORTS] = true;
}

static bool is_icmp_type(const struct tuple *tuple, uint8_t ipv4_type, uint8_t ipv6_type)
{
	return tuple_is_icmp(tuple) &&
	       tuple->icmp_type == (tuple->family == FAMILY_IPV4 ? ipv4_type : ipv6_type);
}

void flows_outbound(struct flows *flows, const struct packet *pkt, uint64_t now_ns)
{
	const struct tuple *tuple = &pkt->tuple;
	uint64_t key = flow_key(tuple, true);

	if (pkt->flags & PACKET_LATER_FRAGMENT)
		return;
	distinct_add(&flows->distinct, key);
	if (tuple->proto == IPPROTO_TCP)
		learn_tcp(flows, key, pkt, now_ns);
	else if (tuple->proto == IPPROTO_UDP && tuple->source_port >= FIRST_CLIENT_PORT)
		learn_udp(flows, key, tuple->source_port, now_ns);
	else if (is_icmp_type(tuple, ICMP_ECHO, ICMP6_ECHO_REQUEST))
		flow_renew(flows, key, now_ns, ECHO_LIFE_NS)->standing = STANDING_REPLY;
}

enum standing flows_inbound(struct flows *flows, const struct packet *pkt, uint64_t now_ns)
{
	const struct tuple *tuple = &pkt->tuple;
	bool echo_reply = is_icmp_type(tuple, ICMP_ECHOREPLY, ICMP6_ECHO_REPLY);
	struct seen_flow *flow = NULL;

	if (echo_reply || (pkt->flags & PACKET_HAS_PORTS && !(pkt->flags & PACKET_SYN)))
		flow = flow_find(flows, flow_key(tuple, false), now_ns);
	if (!flow) {
		if (tuple->proto == IPPROTO_UDP && tuple->port >= FIRST_CLIENT_PORT)
			flows->serving_until_ns[tuple->port % CLIENT_PORTS] =
				now_ns + ASKED_LIFE_NS;
		return STANDING_UNASKED;
	}
	if (flow->standing != STANDING_REPLY)
		return tuple->tcp_flags & TH_SYN ? STANDING_UNASKED : flow->standing;
	/* A capture does not show whether a socket still holds a UDP flow. */
	if (tuple->proto == IPPROTO_TCP)
		flow->until_ns = now_ns + FLOW_LIFE_NS;
	return STANDING_REPLY;
}

bool flows_opened_from(const struct flows *flows, uint16_t port)
{
	return port >= FIRST_CLIENT_PORT && flows->opened[port % CLIENT_PORTS];
}

uint64_t flows_count(const struct flows *flows)
{
	return distinct_count(&flows->distinct);
}
