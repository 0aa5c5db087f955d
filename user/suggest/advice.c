#include "suggest/advice.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include <netinet/in.h>

#include "base/bytes.h"
#include "base/clock.h"

#define MAIN_SERVICES	12
#define LEAST_PACKETS	10 /* of a main service, unless it has a tenth of all */
#define SHORT_CAPTURE_S 60
#define SMALL_CAPTURE	1000
#define ROOM_FOR_A_FLOW 2 /* for a busier day */
#define DNS_PORT	53

/* SYNs, other TCP and UDP have separate caps, so that a flood of one spends no other's. */
enum kind {
	KIND_SYN,
	KIND_TCP,
	KIND_UDP,
	KIND_OTHER
};

static const struct {
	const char *name;
	const char *match;
	const char *exempt;
} kinds[] = {
	[KIND_SYN] = {"syn", "tcp-flags: syn, ", "replies, known"},
	[KIND_TCP] = {"tcp", "tcp-flags: no-syn, ", "replies, established, known"},
	[KIND_UDP] = {"udp", "proto: udp, ", "replies, known, ongoing"},
	[KIND_OTHER] = {"other", "except-proto: [tcp, udp], ",
			"replies, established, known, ongoing"},
};

/* The ports that have rules of their own, as items of a list. */
struct own_ports {
	bytes tcp;
	bytes udp;
};

static const struct {
	uint8_t proto;
	uint16_t port;
	const char *name;
} service_names[] = {
	{IPPROTO_ICMP, 0, "icmp"},	{IPPROTO_TCP, SSH_PORT, "ssh"},
	{IPPROTO_TCP, 25, "smtp"},	{IPPROTO_TCP, DNS_PORT, "dns-tcp"},
	{IPPROTO_TCP, 80, "http"},	{IPPROTO_TCP, 443, "https"},
	{IPPROTO_UDP, DNS_PORT, "dns"}, {IPPROTO_UDP, 123, "ntp"},
	{IPPROTO_UDP, 443, "quic"},
};

static struct advised_rule rule_for_service(const struct service *service)
{
	const char *proto = service->proto == IPPROTO_TCP ? "tcp" : "udp";
	struct advised_rule rule = {.match = "proto: icmp, ", .packets = service->stats.packets};

	if (service->port)
		snprintf(rule.match, sizeof(rule.match), "proto: %s, port: %u, ", proto,
			 service->port);
	snprintf(rule.name, sizeof(rule.name), "%s-%u", proto, service->port);
	for (size_t i = 0; i < ARRAY_SIZE(service_names); i++)
		if (service_names[i].proto == service->proto &&
		    service_names[i].port == service->port)
			snprintf(rule.name, sizeof(rule.name), "%s", service_names[i].name);
	return rule;
}

static void add_service_cap(struct advice *advice, const struct service *service, enum kind kind)
{
	const struct traffic_stats *stats = &service->stats;
	const struct advised_rule each = rule_for_service(service);
	bool has_syns = kind == KIND_SYN && stats->syns.peaks[PERIOD_SECOND];
	struct advised_rule cap = {
		.exempt = kinds[kind].exempt,
		.packets = each.packets,
		.total = true,
		.challenges = kind == KIND_SYN || (kind == KIND_UDP && service->port == DNS_PORT),
		.sizing = envelope_size(has_syns ? &stats->syns : &stats->total,
					advice->survey->duration_ns, service->unseen),
	};

	snprintf(cap.name, sizeof(cap.name), "%.16s-%s", each.name,
		 kind == KIND_SYN ? "syn" : "total");
	snprintf(cap.match, sizeof(cap.match), "%.40s%s", each.match,
		 service->proto == IPPROTO_TCP ? kinds[kind].match : "");
	*vector_add(&advice->rules) = cap;
}

static void add_service(struct advice *advice, const struct service *service, struct own_ports *own)
{
	struct advised_rule rule = rule_for_service(service);
	bool is_ssh = service->proto == IPPROTO_TCP && service->port == SSH_PORT;

	rule.sizing = envelope_size(&service->stats.each_source, advice->survey->duration_ns,
				    service->unseen);
	if (is_ssh)
		rule.about = "SSH is in no total cap, so that no flood can lock you out.";
	*vector_add(&advice->rules) = rule;
	if (is_ssh)
		return;

	if (service->proto == IPPROTO_TCP) {
		add_service_cap(advice, service, KIND_SYN);
		add_service_cap(advice, service, KIND_TCP);
		bytes_format(&own->tcp, ", %u", service->port);
	} else if (service->proto == IPPROTO_UDP) {
		add_service_cap(advice, service, KIND_UDP);
		bytes_format(&own->udp, "%s%u", own->udp.count ? ", " : "", service->port);
	} else {
		add_service_cap(advice, service, KIND_OTHER);
	}
}

static bool is_main(const struct survey *survey, const struct service *service)
{
	uint64_t packets = service->stats.packets;

	return service->proto && packets > service->unseen &&
	       (packets >= LEAST_PACKETS || 10 * packets >= survey->everything.packets) &&
	       !bitmap_has(survey->client_ports, service->port);
}

static int compare_services(const void *a, const void *b)
{
	const struct service *first = a, *second = b;

	if (first->stats.packets != second->stats.packets)
		return first->stats.packets > second->stats.packets ? -1 : 1;
	return (first->port << 8 | first->proto) - (second->port << 8 | second->proto);
}

static void add_services(struct advice *advice, struct own_ports *own)
{
	AUTO_FREE struct service *services =
		memory_copy(advice->survey->services, SURVEY_SERVICES, sizeof(*services));

	qsort(services, SURVEY_SERVICES, sizeof(*services), compare_services);
	for (size_t i = 0, added = 0; i < SURVEY_SERVICES && added < MAIN_SERVICES; i++) {
		if (is_main(advice->survey, &services[i])) {
			add_service(advice, &services[i], own);
			added++;
		}
	}
}

static void add_catch_all(struct advice *advice)
{
	const struct survey *survey = advice->survey;
	const struct traffic_stats *all = &survey->everything;
	struct advised_rule rule = {
		.name = "all",
		.match = "except-port: tcp/22, ",
		.about = "The catch-all, for the services above and any other. It spares SSH: if "
			 "yours is on another port, name that here and below.",
		.packets = all->packets,
		.sizing = envelope_size(&all->each_source, survey->duration_ns, 0),
	};

	if (survey->established) {
		snprintf(rule.match, sizeof(rule.match), "except-port: [tcp/%d, %d-65535], ",
			 SSH_PORT, FIRST_CLIENT_PORT);
		*vector_add(&advice->rules) = rule;
		snprintf(rule.name, sizeof(rule.name), "all-client-ports");
		snprintf(rule.match, sizeof(rule.match), "port: %d-65535, ", FIRST_CLIENT_PORT);
		rule.about = "The same for the host's client ports, sparing downloads that began "
			     "before the capture.";
		rule.exempt = "replies, established";
	}
	*vector_add(&advice->rules) = rule;
}

/*
 * Adds total caps for all other traffic. Each is sized by all the traffic that was seen, since its
 * own kind may have been idle during the capture.
 */
static void add_other_caps(struct advice *advice, const struct own_ports *own)
{
	const struct traffic_stats *all = &advice->survey->everything;

	for (enum kind kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
		const char *ports = kind == KIND_OTHER ? NULL
				    : kind == KIND_UDP ? own->udp.items
						       : own->tcp.items;
		struct advised_rule cap = {
			.exempt = kinds[kind].exempt,
			.about = kind ? NULL
				      : "Caps for what has none above, each sized by all the "
					"traffic.",
			.packets = all->packets,
			.total = true,
			.challenges = kind == KIND_SYN,
			.sizing = envelope_size(&all->total, advice->survey->duration_ns, 0),
		};

		snprintf(cap.name, sizeof(cap.name), "rest-%s", kinds[kind].name);
		snprintf(cap.match, sizeof(cap.match), ports ? "%sexcept-port: [%s], " : "%s",
			 kinds[kind].match, ports);
		*vector_add(&advice->rules) = cap;
	}
}

static void add_warnings(struct advice *advice)
{
	const struct survey *survey = advice->survey;
	bool crowded = survey->everything.crowded;

	for (size_t i = 0; i < SURVEY_SERVICES; i++)
		crowded |= survey->services[i].stats.crowded;
	if (advice->flood)
		lines_add(&advice->warnings,
			  "this traffic looks like a flood, which these limits would let in: %s",
			  advice->flood);
	if (survey->duration_ns < SHORT_CAPTURE_S * NS_PER_SECOND ||
	    survey->counted < SMALL_CAPTURE)
		lines_add(&advice->warnings,
			  "this is little traffic to go by, so the limits may be too tight; "
			  "measure at a busy time, for ten minutes or more");
	if (survey->malformed)
		lines_add(&advice->warnings,
			  "packets that are malformed or hide their ports, which any policy drops: "
			  "%" PRIu64 "; a snap length too short for the headers does this too",
			  survey->malformed);
	if (10 * survey->strays >= survey->counted)
		lines_add(&advice->warnings,
			  "packets that look like answers, counted since no request was seen: "
			  "%" PRIu64 "; the catch-all is looser for them",
			  survey->strays);
	if (crowded)
		lines_add(&advice->warnings,
			  "too many sources to follow each exactly, so the limits for each source "
			  "may be looser than they need be");
}

static int check_useful(const struct survey *survey, struct error *err)
{
	const char *cause = NULL;

	if (!survey->packets)
		cause = "there are no packets";
	else if (survey->packets == survey->not_ip)
		cause = "none of the packets is IP";
	else if (survey->packets == survey->not_ip + survey->malformed)
		cause = "every IP packet is malformed";
	else if (!survey->outbound && !survey->to_host)
		cause = "no packet is to or from the host; check --host";
	else if (!survey->counted)
		cause = "every packet is the host's own or a reply to one, which no limit need "
			"count";
	return cause ? error_set(err, -ENODATA, "nothing to size limits by: %s", cause) : 0;
}

int advice_make(struct advice *advice, struct error *err)
{
	const struct survey *survey = advice->survey;
	uint64_t room = ROOM_FOR_A_FLOW * distinct_count(&survey->flows);
	int code = check_useful(survey, err);
	struct own_ports own = {0};

	if (code)
		return code;
	if (room > POLICY_DEFAULT_FLOWS)
		advice->max_flows = round_number((double)MIN(room, POLICY_MAX_KEYS));
	advice->flood = flood_sign(&survey->signs, survey->outbound);
	bytes_format(&own.tcp, "%d", SSH_PORT);
	add_services(advice, &own);
	add_catch_all(advice);
	if (survey->everything.total.peaks[PERIOD_SECOND])
		add_other_caps(advice, &own);
	bytes_free(&own.tcp);
	bytes_free(&own.udp);
	add_warnings(advice);
	return 0;
}

void advice_free(struct advice *advice)
{
	free(advice->rules.items);
	free(advice->flood);
	strings_free(&advice->warnings);
}
