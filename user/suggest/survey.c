#include "suggest/survey.h"
#include "base/bytes.h"
#include "weir/rule.h"
#include "weir/table.h"

#include <stdlib.h>

#include <netinet/in.h>

#define SOURCES_BYTES	   (80u << 20)
#define PORTS		   65536
#define ICMP_SERVICE	   (2 * PORTS)
#define NO_SERVICE	   (ICMP_SERVICE + 1)
#define FIRST_USER_PORT	   1024
#define DHCPV4_CLIENT_PORT 68
#define DHCPV6_CLIENT_PORT 546

struct survey *survey_new(const prefix_list *hosts)
{
	struct survey *survey = memory_zeroed(1, sizeof(*survey));

	survey->hosts = hosts;

	survey->service_packets = memory_zeroed(NO_SERVICE, sizeof(uint64_t));
	survey->spare_bytes = SOURCES_BYTES;
	return survey;
}

void survey_free(struct survey **survey)
{
	if (!*survey)
		return;
	for (size_t i = 0; i < SURVEY_SERVICES; i++)
		traffic_stats_clear(&(*survey)->services[i].stats, &(*survey)->spare_bytes);
	traffic_stats_clear(&(*survey)->everything, &(*survey)->spare_bytes);
	free((*survey)->service_packets);

	free(TAKE(*survey));
}

static uint32_t service_number(uint8_t proto, uint16_t port)
{
	if (proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6)
		return ICMP_SERVICE;
	if (proto == IPPROTO_TCP || proto == IPPROTO_UDP)
		return proto == IPPROTO_TCP ? port : PORTS + (uint32_t)port;
	return NO_SERVICE;
}

/* A server's answer goes from a low port to a high one. */
static bool looks_like_answer(const struct packet *pkt)
{
	const struct tuple *tuple = &pkt->tuple;

	if (!(pkt->flags & PACKET_HAS_PORTS) || pkt->flags & PACKET_SYN ||
	    tuple->port < FIRST_USER_PORT)
		return false;
	return tuple->source_port < FIRST_USER_PORT ||
	       (tuple->proto == IPPROTO_TCP && tuple->port >= FIRST_CLIENT_PORT &&
		tuple->source_port < FIRST_CLIENT_PORT);
}

static bool shows_service(const struct packet *pkt)
{
	const struct tuple *tuple = &pkt->tuple;

	if (!(pkt->flags & PACKET_HAS_PORTS))
		return is_icmp(tuple);
	return tuple->port && !looks_like_answer(pkt) &&
	       !(tuple->proto == IPPROTO_UDP &&
		 (tuple->port == DHCPV4_CLIENT_PORT || tuple->port == DHCPV6_CLIENT_PORT));
}

static uint64_t service_weight(const struct service *service)
{
	return service->unseen + service->stats.packets;
}

/* A new service needs twice the packets of the lightest, so that a port scan evicts none. */
static struct service *service_find(struct survey *survey, const struct packet *pkt,
				    uint32_t number, bool may_add)
{
	struct service *lightest = survey->services;
	uint64_t packets = survey->service_packets[number];

	for (size_t i = 0; i < SURVEY_SERVICES; i++) {
		struct service *service = &survey->services[i];

		if (service_number(service->proto, service->port) == number)
			return service;
		if (service_weight(service) < service_weight(lightest))
			lightest = service;
	}
	if (!may_add || packets < 2 * service_weight(lightest))
		return NULL;
	traffic_stats_clear(&lightest->stats, &survey->spare_bytes);
	lightest->proto = number == ICMP_SERVICE ? IPPROTO_ICMP : pkt->tuple.proto;
	lightest->port = number == ICMP_SERVICE ? 0 : pkt->tuple.port;
	lightest->unseen = packets;
	return lightest;
}

static void service_add(struct survey *survey, struct service *service, const struct packet *pkt)
{
	traffic_stats_add_source(&service->stats, pkt, survey->duration_ns, &survey->spare_bytes);
	traffic_stats_add_total(&service->stats, pkt, survey->duration_ns);
}

static void add_to_services(struct survey *survey, const struct packet *pkt, bool to_host)
{
	uint32_t number = service_number(pkt->tuple.proto, pkt->tuple.port);
	struct service *service;

	if (number == NO_SERVICE)
		return;
	if ((service = service_find(survey, pkt, number, to_host && shows_service(pkt))))
		service_add(survey, service, pkt);
	survey->service_packets[number] += pkt->segments;
}

static void add_counted(struct survey *survey, const struct packet *pkt)
{
	bool stray = looks_like_answer(pkt);

	survey->counted++;
	survey->strays += stray;
	flood_add(&survey->signs, pkt, survey->duration_ns, stray);
	traffic_stats_add_source(&survey->everything, pkt, survey->duration_ns,
				 &survey->spare_bytes);
	if (!(pkt->flags & PACKET_HAS_PORTS) || pkt->tuple.proto != IPPROTO_TCP ||
	    pkt->tuple.port != SSH_PORT)
		traffic_stats_add_total(&survey->everything, pkt, survey->duration_ns);
}

static void add_inbound(struct survey *survey, const struct parsed_frame *headers, uint64_t time_ns)
{
	struct packet pkt = headers->packet;
	bool is_accepted = offline_receive(&pkt, time_ns);
	bool to_host = prefixes_covering(survey->hosts, &headers->destination) != NULL;

	survey->to_host += to_host;
	if (pkt.exemptions & EXEMPT_REPLIES) {
		survey->replies++;
		return;
	}
	/* A service's rule does not exempt established connections, so it must count them. */
	add_to_services(survey, &pkt, to_host);
	if (pkt.exemptions & EXEMPT_ESTABLISHED && !is_accepted &&
	    pkt.tuple.port >= FIRST_CLIENT_PORT && pkt.tuple.source_port < FIRST_CLIENT_PORT)
		survey->established++;
	else
		add_counted(survey, &pkt);
}

static void add_outbound(struct survey *survey, const struct packet *pkt, uint64_t time_ns)
{
	const struct tuple *tuple = &pkt->tuple;
	const uint64_t flow[] = {tuple->source.high, tuple->source.low, tuple->destination.high,
				 tuple->destination.low,
				 (uint64_t)tuple->proto << 32 | (uint64_t)tuple->source_port << 16 |
					 tuple->port};

	if (offline_send(pkt, time_ns) && tuple->proto == IPPROTO_UDP)
		bitmap_add(survey->client_ports, tuple->source_port);
	if (!(pkt->flags & PACKET_LATER_FRAGMENT))
		distinct_add(&survey->flows, hash_finish(checksum_of(flow, sizeof(flow))));
}

void survey_add(struct survey *survey, const struct parsed_frame *headers, uint64_t time_ns)
{
	if (survey->packets++ == 0)
		survey->start_ns = time_ns;
	survey->duration_ns = time_ns - survey->start_ns;

	if (headers->kind == PARSED_NOT_IP) {
		survey->not_ip++;
	} else if (headers->kind == PARSED_MALFORMED) {
		survey->malformed++;
	} else if (headers->has_addresses && prefixes_covering(survey->hosts, &headers->source)) {
		survey->outbound++;
		add_outbound(survey, &headers->packet, time_ns);
	} else {
		add_inbound(survey, headers, time_ns);
	}
}
