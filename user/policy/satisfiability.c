#include "policy/satisfiability.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/param.h>

#include "policy/lists/steps.h"
#include "policy/match.h"
#include "policy/rule.h"
#include "policy/values/values.h"

#define NEVER ", so the rule could never match"

#define IPV4	      (1U << FAMILY_IPV4)
#define IPV6	      (1U << FAMILY_IPV6)
#define BOTH_FAMILIES (IPV4 | IPV6)

#define IPV4_HEADER_BYTES     20
#define IPV6_HEADER_BYTES     40
#define FRAGMENT_HEADER_BYTES 8U

static bool is_tcp(unsigned int proto)
{
	return proto == IPPROTO_TCP;
}

static bool is_udp(unsigned int proto)
{
	return proto == IPPROTO_UDP;
}

static bool is_icmp_proto(unsigned int proto)
{
	return proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6;
}

/* `flaw` is what is wrong with a protocol that does not fit. */
static int check_protos(const struct rule *rule, bool (*fits)(unsigned int proto), const char *flaw,
			struct error *err)
{
	for (size_t i = 0; i < rule->protos.count; i++) {
		AUTO_FREE char *name = NULL;

		if (fits(rule->protos.items[i].first))
			continue;
		name = proto_name(rule->protos.items[i].first);
		return error_set(err, -EINVAL,
				 "proto %s %s, so it could never match; give it a rule of its own",
				 name, flaw);
	}
	return 0;
}

static int check_not_connections(const struct rule *rule, struct error *err)
{
	if (rule->algorithm != ALGORITHM_CONNECTIONS)
		return 0;
	return error_set(err, -EINVAL,
			 "connections follows whole TCP connections, and cannot pick among their "
			 "packets; remove this key");
}

int satisfiable_port(const struct rule *rule, struct error *err)
{
	return rule->ports.count ? check_protos(rule, proto_has_ports, "has no ports", err) : 0;
}

int satisfiable_source_port(const struct rule *rule, struct error *err)
{
	return rule->source_ports.count ? check_protos(rule, proto_has_ports, "has no ports", err)
					: 0;
}

int satisfiable_except_proto(const struct rule *rule, struct error *err)
{
	for (size_t i = 0; i < rule->protos.count; i++)
		if (rule_lists_proto(rule, rule->protos.items[i].first))
			return 0;
	return rule->protos.count ? error_set(err, -EINVAL, "it covers all of proto" NEVER) : 0;
}

int satisfiable_some_proto(const struct rule *rule, struct error *err)
{
	for (unsigned int proto = 0; proto < PROTO_COUNT; proto++)
		if (rule_takes_proto(rule, proto))
			return 0;
	return error_set(err, -EINVAL, "it covers every protocol that the other keys leave" NEVER);
}

/* Each item of `port` must be of some use, and so must each of `proto`. */
int satisfiable_port_protos(const struct rule *rule, struct error *err)
{
	for (size_t i = 0; i < rule->ports.count; i++) {
		unsigned int proto = rule->ports.items[i].proto;
		AUTO_FREE char *name = NULL;

		if (!proto || rule_takes_proto(rule, proto))
			continue;
		name = proto_name(proto);
		return error_set(err, -EINVAL,
				 "the other keys leave out %s, so its port could never match",
				 name);
	}
	for (size_t i = 0; rule->ports.count && i < rule->protos.count; i++) {
		AUTO_FREE char *name = proto_name(rule->protos.items[i].first);

		if (!ports_have_proto(&rule->ports, rule->protos.items[i].first))
			return error_set(err, -EINVAL,
					 "none is for proto %s, so that could never match", name);
	}
	return 0;
}

static void add_depths(int *depths, const port_list *ranges, unsigned int proto)
{
	for (size_t i = 0; i < ranges->count; i++) {
		if (!port_range_is_for(&ranges->items[i], proto))
			continue;
		depths[ranges->items[i].ports.first]++;
		depths[ranges->items[i].ports.last + 1]--;
	}
}

static bool has_port_left(const struct rule *rule, unsigned int proto)
{
	AUTO_FREE int *wanted = memory_zeroed(UINT16_MAX + 2, sizeof(int));
	AUTO_FREE int *excepted = memory_zeroed(UINT16_MAX + 2, sizeof(int));

	wanted[0] = !rule->ports.count;
	add_depths(wanted, &rule->ports, proto);
	add_depths(excepted, &rule->except_ports, proto);
	for (size_t port = 0; port <= UINT16_MAX; port++) {
		if (wanted[port] && !excepted[port])
			return true;
		wanted[port + 1] += wanted[port];
		excepted[port + 1] += excepted[port];
	}
	return false;
}

int satisfiable_except_port(const struct rule *rule, struct error *err)
{
	bool is_covered = false;

	for (unsigned int proto = 0; rule->except_ports.count && proto < PROTO_COUNT; proto++) {
		if (!rule_takes_proto(rule, proto))
			continue;
		if (!proto_has_ports(proto) || has_port_left(rule, proto))
			return 0;
		is_covered = true;
	}
	return is_covered ? error_set(err, -EINVAL, "it covers %s" NEVER,
				      rule->ports.count ? "all of port" : "every port")
			  : 0;
}

/* For a key that only TCP packets have. */
static int check_tcp_only(const struct rule *rule, struct error *err)
{
	if (check_not_connections(rule, err) || check_protos(rule, is_tcp, "is not tcp", err))
		return -EINVAL;
	if (!rule->payload.size && !rule->icmp_types.count)
		return 0;
	return error_set(err, -EINVAL, "it is for tcp, and %s" NEVER,
			 rule->payload.size ? "payload is for udp" : "icmp-type is for ICMP");
}

int satisfiable_tcp_flags(const struct rule *rule, struct error *err)
{
	const struct word *words = keys_find(&rule_keys, "tcp-flags")->words;
	unsigned int set = rule->tcp_flags & UINT8_MAX,
		     clear = rule->tcp_flags >> TCP_FLAGS_CLEAR_SHIFT;
	unsigned int both = set & clear;

	if (!rule->tcp_flags)
		return 0;
	if (both)
		return error_set(err, -EINVAL, "it has both %s and no-%s" NEVER,
				 word_name(words, both & -both), word_name(words, both & -both));
	if (rule->syn && (set & TH_ACK || clear & TH_SYN))
		return error_set(err, -EINVAL, "syn: true means syn and no-ack" NEVER);
	return check_tcp_only(rule, err);
}

int satisfiable_tcp_window(const struct rule *rule, struct error *err)
{
	return rule->tcp_windows.count ? check_tcp_only(rule, err) : 0;
}

int satisfiable_handshake(const struct rule *rule, struct error *err)
{
	const unsigned int never = TH_SYN | TH_RST | TH_ACK << TCP_FLAGS_CLEAR_SHIFT;

	if (!rule->handshake)
		return 0;
	if (rule->direction != INBOUND)
		return error_set(err, -EINVAL,
				 "it is for clients' connections, and this rule has direction: "
				 "out; count this host's own by syn: true");
	if (rule->syn || rule->tcp_flags & never)
		return error_set(err, -EINVAL,
				 "an ACK completes a handshake, and %s leaves that out" NEVER,
				 rule->syn ? "syn" : "tcp-flags");
	return check_tcp_only(rule, err);
}

int satisfiable_ttl(const struct rule *rule, struct error *err)
{
	return rule->ttls.count ? check_not_connections(rule, err) : 0;
}

int satisfiable_syn(const struct rule *rule, struct error *err)
{
	if (!rule->syn || rule_lists_proto(rule, IPPROTO_TCP))
		return 0;
	return error_set(err, -EINVAL, "only tcp has SYN packets, and %s leaves it out",
			 ranges_have(&rule->except_protos, IPPROTO_TCP) ? "except-proto" : "proto");
}

static unsigned int families_of(const prefix_list *list)
{
	unsigned int families = list->count ? 0 : BOTH_FAMILIES;

	for (size_t i = 0; i < list->count; i++)
		families |= 1U << list->items[i].family;
	return families;
}

/* The sources that the rule can match; empty for any. With from-files that is any address. */
static prefix_list sources_of(const struct rule *rule)
{
	return rule->direction == INBOUND && rule->from_files.count ? (prefix_list){0} : rule->from;
}

static unsigned int families_in_common(const struct rule *rule)
{
	prefix_list sources = sources_of(rule);

	return families_of(&sources) & families_of(&rule->to);
}

int satisfiable_to(const struct rule *rule, struct error *err)
{
	if (families_in_common(rule))
		return 0;
	return error_set(err, -EINVAL, "no packet goes from %s" NEVER,
			 families_of(&rule->to) == IPV6 ? "IPv4 to IPv6" : "IPv6 to IPv4");
}

static int compare_prefixes(const void *a, const void *b)
{
	return prefix_compare(a, b);
}

static prefix_list sorted_copy(prefix_list list)
{
	vector_unshare(&list);
	if (list.count)
		qsort(list.items, list.count, sizeof(*list.items), compare_prefixes);
	return list;
}

/*
 * Whether the prefixes of `sorted` together cover all of `prefix`. `at` is a cursor into `sorted`,
 * which calls for ascending prefixes can share.
 */
static bool covers(const prefix_list *sorted, size_t *at, const struct prefix *prefix)
{
	struct address next = prefix->address, last = prefix_last(prefix);

	for (; *at < sorted->count && sorted->items[*at].family <= prefix->family; ++*at) {
		const struct prefix *item = &sorted->items[*at];
		struct address end = prefix_last(item);

		if (item->family != prefix->family || address_compare(&end, &next) < 0)
			continue;
		if (address_compare(&item->address, &next) > 0)
			return false;
		if (address_compare(&end, &last) >= 0)
			return true;
		address_after(end, &next);
	}
	return false;
}

/* The families in which some addresses fit from, to and except. */
static unsigned int families_left(const struct rule *rule)
{
	struct prefix all[] = {{.family = FAMILY_IPV4}, {.family = FAMILY_IPV6}};
	prefix_list given = rule->direction == INBOUND ? sources_of(rule) : rule->to;
	prefix_list remotes =
		sorted_copy(given.count ? given : (prefix_list){.items = all, .count = 2});
	prefix_list except = sorted_copy(rule->except);
	const struct prefix *outer = NULL;
	unsigned int families = 0;
	size_t at = 0;

	for (size_t i = 0; i < remotes.count; i++) {
		if (outer && prefix_contains(outer, &remotes.items[i]))
			continue;
		outer = &remotes.items[i];
		if (!covers(&except, &at, outer))
			families |= 1U << outer->family;
	}
	free(remotes.items);
	free(except.items);
	return families & families_in_common(rule);
}

int satisfiable_except(const struct rule *rule, struct error *err)
{
	bool inbound = rule->direction == INBOUND;

	if (!rule->except.count || families_left(rule))
		return 0;
	if (inbound ? sources_of(rule).count : rule->to.count)
		return error_set(err, -EINVAL, "it covers all of %s" NEVER,
				 inbound ? "from" : "to");
	return error_set(err, -EINVAL, "it covers all addresses" NEVER);
}

int satisfiable_except_files(const struct rule *rule, struct error *err)
{
	if (!rule->from_files.count || (rule->direction == INBOUND && rule->from.count) ||
	    !strings_have_all(&rule->except_files, &rule->from_files))
		return 0;
	return error_set(err, -EINVAL, "it has every file of from-files" NEVER);
}

/* The families that have one of the rule's ICMP types, in a protocol that it allows. */
static unsigned int families_of_types(const struct rule *rule)
{
	unsigned int families = 0;

	if (!rule->icmp_types.count)
		return BOTH_FAMILIES;
	for (size_t i = 0; i < rule->icmp_types.count; i++)
		families |= rule->icmp_types.items[i].first < ICMP_TYPE_COUNT ? IPV4 : IPV6;
	return families & ((rule_lists_proto(rule, IPPROTO_ICMP) ? IPV4 : 0) |
			   (rule_lists_proto(rule, IPPROTO_ICMPV6) ? IPV6 : 0));
}

int satisfiable_icmp_type(const struct rule *rule, struct error *err)
{
	bool is_ipv4;

	if (!rule->icmp_types.count)
		return 0;
	if (check_not_connections(rule, err) ||
	    check_protos(rule, is_icmp_proto, "has no ICMP types", err))
		return -EINVAL;
	if (rule->ports.count || rule->source_ports.count)
		return error_set(err, -EINVAL, "ICMP has no ports" NEVER);
	if (rule->syn || rule->payload.size)
		return error_set(err, -EINVAL, "%s and not for ICMP" NEVER,
				 rule->syn ? "syn is for tcp" : "payload is for udp");
	if (families_of_types(rule) & families_left(rule))
		return 0;
	is_ipv4 = families_of_types(rule) ? families_of_types(rule) == IPV4
					  : !rule_lists_proto(rule, IPPROTO_ICMP);
	return error_set(err, -EINVAL, "proto or the addresses leave out the ICMP of %s" NEVER,
			 is_ipv4 ? "IPv4" : "IPv6");
}

int satisfiable_payload(const struct rule *rule, struct error *err)
{
	if (!rule->payload.size)
		return 0;
	if (check_not_connections(rule, err) ||
	    check_protos(rule, is_udp, "has no UDP payload", err))
		return -EINVAL;
	return rule->syn ? error_set(err, -EINVAL, "it is for udp, and syn is for tcp" NEVER) : 0;
}

int satisfiable_fragment(const struct rule *rule, struct error *err)
{
	return rule->fragment == FRAGMENT_ANY ? 0 : check_not_connections(rule, err);
}

static unsigned int header_bytes(unsigned int proto)
{
	if (proto == IPPROTO_TCP)
		return 20;
	if (proto == IPPROTO_SCTP || proto == IPPROTO_DCCP)
		return 12;
	return proto_has_ports(proto) || is_icmp_proto(proto) ? 8 : 0;
}

/* The least that follows the IP header. A first fragment may end before the payload's pattern. */
static unsigned int least_body_bytes(const struct rule *rule)
{
	bool whole = rule->fragment != FRAGMENT_ONLY;
	unsigned int least = header_bytes(IPPROTO_TCP);

	if (rule->payload.size)
		return header_bytes(IPPROTO_UDP) +
		       (whole ? rule->payload.offset + rule->payload.size : 0);
	if (rule->syn || rule->tcp_windows.count)
		return least;
	if (!whole)
		return 0;
	for (unsigned int proto = 0; proto < PROTO_COUNT; proto++)
		if (rule_takes_proto(rule, proto))
			least = MIN(least, header_bytes(proto));
	return least;
}

int satisfiable_length(const struct rule *rule, struct error *err)
{
	unsigned int least = least_body_bytes(rule);

	if (!rule->lengths.count)
		return 0;
	if (check_not_connections(rule, err))
		return -EINVAL;
	if (families_left(rule) & families_of_types(rule) & IPV4)
		least += IPV4_HEADER_BYTES;
	else
		least += IPV6_HEADER_BYTES +
			 (rule->fragment == FRAGMENT_ONLY ? FRAGMENT_HEADER_BYTES : 0);
	for (size_t i = 0; i < rule->lengths.count; i++)
		if (rule->lengths.items[i].last >= least)
			return 0;
	return error_set(err, -EINVAL,
			 "such a packet has at least %u bytes with its IP header" NEVER, least);
}
