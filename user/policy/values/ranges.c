/* Lists of numbers and ranges: plain ones, protocols, and ports that may name their protocol. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/match.h"
#include "policy/text.h"
#include "policy/values/values.h"
#include "weir/packet.h"

static const struct word proto_words[] = {
	{"tcp", IPPROTO_TCP},	       {"udp", IPPROTO_UDP},
	{"icmp", PROTO_BOTH_ICMP},     {"icmpv6", IPPROTO_ICMPV6},
	{"ipv6-icmp", IPPROTO_ICMPV6}, {"sctp", IPPROTO_SCTP},
	{"dccp", IPPROTO_DCCP},	       {"udplite", IPPROTO_UDPLITE},
	{"gre", IPPROTO_GRE},	       {"esp", IPPROTO_ESP},
	{"igmp", IPPROTO_IGMP},	       {"ospf", PROTO_OSPF},
	{"vrrp", PROTO_VRRP},	       {0},
};

static const char *proto_word(size_t index)
{
	return proto_words[index].name;
}

static int range_parse(const char *text, uint64_t most, struct range *range, struct error *err)
{
	const char *rest = text;
	bool valid = read_digits(&rest, most, &range->first);

	range->last = range->first;
	if (valid && *rest == '-') {
		rest++;
		valid = read_digits(&rest, most, &range->last);
	}
	if (!valid || *rest)
		return error_set(
			err, -EINVAL, "%s is not a number from 0 to %u or a range such as %s%s",
			text_quote(text).text, (unsigned int)most,
			most > UINT8_MAX ? "8000-8100" : "200-255",
			valid && isdigit((unsigned char)*rest) ? "; put commas in a list" : "");
	if (range->first > range->last)
		return error_set(err, -EINVAL, "the range %s runs backwards; write %u-%u",
				 text_quote(text).text, range->last, range->first);
	return 0;
}

static int parse_range(const struct key *key, void *owner, const char *text, struct error *err)
{
	range_list *list = field_of(key, owner);
	struct range range;

	if (says_any(text))
		return refuse_any(text, err);
	if (strchr(text, '/') && isalpha((unsigned char)*text))
		return error_set(err, -EINVAL,
				 "%s: only port and except-port take a protocol; use proto",
				 text_quote(text).text);
	if (range_parse(text, key->most, &range, err))
		return -EINVAL;
	*vector_add(list) = range;
	return 0;
}

static json_t *range_to_json(struct range range)
{
	return range.first == range.last ? json_integer(range.first)
					 : json_sprintf("%u-%u", range.first, range.last);
}

static json_t *format_ranges(const struct key *key, const void *owner)
{
	const range_list *ranges = field_of(key, owner);
	json_t *list = ranges->count ? json_array() : NULL;

	for (size_t i = 0; i < ranges->count; i++)
		json_array_append_new(list, range_to_json(ranges->items[i]));
	return list;
}

static void clear_ranges(const struct key *key, void *owner)
{
	range_list *list = field_of(key, owner);

	free(list->items);
	*list = (range_list){0};
}

const struct value_type value_ranges = {
	.parse = parse_range, .format = format_ranges, .clear = clear_ranges};

int proto_parse(const char *text, unsigned int *proto, struct error *err)
{
	const char *rest = text;
	uint16_t number;

	if (!isdigit((unsigned char)*text))
		return word_parse(proto_words, text, proto, err);
	if (!read_digits(&rest, UINT8_MAX, &number) || *rest)
		return error_set(err, -EINVAL, "%s is not a protocol number from 0 to 255",
				 text_quote(text).text);
	*proto = number;
	return 0;
}

static void add_proto(range_list *list, unsigned int proto)
{
	*vector_add(list) = (struct range){(uint16_t)proto, (uint16_t)proto};
}

static int parse_proto(const struct key *key, void *owner, const char *text, struct error *err)
{
	range_list *list = field_of(key, owner);
	unsigned int proto = 0;

	if (key->if_empty && says_any(text))
		return refuse_any(text, err);
	if (proto_parse(text, &proto, err))
		return -EINVAL;
	if (proto == PROTO_BOTH_ICMP)
		add_proto(list, IPPROTO_ICMP);
	add_proto(list, proto == PROTO_BOTH_ICMP ? IPPROTO_ICMPV6 : proto);
	return 0;
}

char *proto_name(unsigned int proto)
{
	const char *name = word_name(proto_words, proto == IPPROTO_ICMP ? PROTO_BOTH_ICMP : proto);

	return name ? memory_format("%s", name) : memory_format("%u", proto);
}

static json_t *format_protos(const struct key *key, const void *owner)
{
	const range_list *protos = field_of(key, owner);
	json_t *list = protos->count ? json_array() : NULL;

	for (size_t i = 0; i < protos->count; i++) {
		unsigned int proto = protos->items[i].first;
		const char *name;

		if (proto == IPPROTO_ICMP && i + 1 < protos->count &&
		    protos->items[i + 1].first == IPPROTO_ICMPV6) {
			proto = PROTO_BOTH_ICMP;
			i++;
		}
		name = word_name(proto_words, proto);
		json_array_append_new(list, name ? json_string(name) : json_integer(proto));
	}
	return list;
}

const struct value_type value_protos = {
	.parse = parse_proto, .format = format_protos, .clear = clear_ranges, .word = proto_word};

/* `before` and `after` are the two sides of the slash in "tcp/22". */
static int port_proto_parse(const char *before, const char *after, uint8_t *proto,
			    struct error *err)
{
	unsigned int number = 0;

	if (isdigit((unsigned char)*before))
		return error_set(err, -EINVAL, "the protocol comes first, by name, as in %s/%s",
				 isalpha((unsigned char)*after) ? text_show(after).text : "tcp",
				 text_show(isalpha((unsigned char)*after) ? before : after).text);
	if (proto_parse(before, &number, err))
		return -EINVAL;
	if (!proto_has_ports(number))
		return error_set(err, -EINVAL, "%s has no ports", text_quote(before).text);
	*proto = (uint8_t)number;
	return 0;
}

int port_range_parse(const char *text, struct port_range *range, struct error *err)
{
	const char *slash = strchr(text, '/');
	AUTO_FREE char *before =
		slash ? memory_format("%.*s", (int)strcspn(text, "/ \t"), text) : NULL;

	range->proto = 0;
	if (slash && (slash != strrchr(text, '/') ||
		      text[strlen(before) + strspn(text + strlen(before), " \t")] != '/'))
		return error_set(err, -EINVAL, "%s is more than one port; put commas in a list",
				 text_quote(text).text);
	if (slash && port_proto_parse(before, slash + 1, &range->proto, err))
		return -EINVAL;
	return range_parse(slash ? slash + 1 : text, UINT16_MAX, &range->ports, err);
}

static int parse_port(const struct key *key, void *owner, const char *text, struct error *err)
{
	port_list *list = field_of(key, owner);
	struct port_range range;

	if (says_any(text))
		return refuse_any(text, err);
	if (port_range_parse(text, &range, err))
		return -EINVAL;
	*vector_add(list) = range;
	return 0;
}

static json_t *port_to_json(const struct port_range *range)
{
	const char *proto = word_name(proto_words, range->proto);
	struct range ports = range->ports;

	if (!range->proto)
		return range_to_json(ports);
	return ports.first == ports.last ? json_sprintf("%s/%u", proto, ports.first)
					 : json_sprintf("%s/%u-%u", proto, ports.first, ports.last);
}

static json_t *format_ports(const struct key *key, const void *owner)
{
	const port_list *ports = field_of(key, owner);
	json_t *list = ports->count ? json_array() : NULL;

	for (size_t i = 0; i < ports->count; i++)
		json_array_append_new(list, port_to_json(&ports->items[i]));
	return list;
}

static void clear_ports(const struct key *key, void *owner)
{
	port_list *list = field_of(key, owner);

	free(list->items);
	*list = (port_list){0};
}

static const char *port_word(size_t index)
{
	static const char *const words[] = {"tcp/", "udp/", NULL};

	return words[index];
}

const struct value_type value_ports = {
	.parse = parse_port, .format = format_ports, .clear = clear_ports, .word = port_word};
