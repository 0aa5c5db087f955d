#include "daemon/control/explain_question.h"

#include <errno.h>
#include <string.h>

#include "policy/match.h"
#include "policy/rule.h"
#include "policy/text.h"
#include "policy/values/units.h"
#include "policy/values/values.h"

static int read_address(const char *text, struct prefix *address, struct error *err)
{
	int code = prefix_parse(text, address, err);

	if (!code && address->length != family_bits(address->family))
		return error_set(err, -EINVAL, "%s is a prefix; give one address in it",
				 text_quote(text).text);
	return code;
}

static int read_to(const char *text, struct question *question, struct error *err)
{
	if (read_address(text, &question->local, err))
		return -EINVAL;
	if (question->local.family != question->remote.family)
		return error_set(err, -EINVAL, "one address is IPv4, and the other IPv6");
	return 0;
}

/* For an option that only packets of this protocol have. */
static int imply_proto(struct question *question, uint8_t proto, struct error *err)
{
	if (question->given & QUESTION_PROTO && question->proto != proto)
		return error_set(err, -EINVAL,
				 "it is for another protocol than the options before");
	question->given |= QUESTION_PROTO;
	question->proto = proto;
	return 0;
}

static int read_proto(const char *text, struct question *question, struct error *err)
{
	unsigned int proto = 0;

	if (proto_parse(text, &proto, err))
		return -EINVAL;
	if (proto == PROTO_BOTH_ICMP)
		proto = question->remote.family == FAMILY_IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	return imply_proto(question, (uint8_t)proto, err);
}

static int read_number(const char *text, uint16_t most, uint16_t *number, struct error *err)
{
	uint64_t value = 0;
	int code = count_parse(text, 0, most, &value, err);

	*number = (uint16_t)value;
	return code;
}

static int read_port(const char *text, struct question *question, struct error *err)
{
	struct port_range range;

	if (!strchr(text, '/'))
		return read_number(text, UINT16_MAX, &question->port, err);
	if (port_range_parse(text, &range, err))
		return -EINVAL;
	if (range.ports.first != range.ports.last)
		return error_set(err, -EINVAL, "%s is a range; give one port in it",
				 text_quote(text).text);
	question->port = range.ports.first;
	return imply_proto(question, range.proto, err);
}

static int read_source_port(const char *text, struct question *question, struct error *err)
{
	return read_number(text, UINT16_MAX, &question->source_port, err);
}

static int read_ttl(const char *text, struct question *question, struct error *err)
{
	return read_number(text, UINT8_MAX, &question->ttl, err);
}

/* The flags that are not named are clear. */
static int read_tcp_flags(const char *text, struct question *question, struct error *err)
{
	const struct word *words = keys_find(&rule_keys, "tcp-flags")->words;
	AUTO_FREE char *copy = memory_format("%s", text);
	char *rest;

	for (char *item = strtok_r(copy, ", ", &rest); item; item = strtok_r(NULL, ", ", &rest)) {
		unsigned int flag = 0;

		if (word_parse(words, item, &flag, err))
			return -EINVAL;
		question->tcp_flags |= (uint8_t)flag;
	}
	return imply_proto(question, IPPROTO_TCP, err);
}

static int read_tcp_window(const char *text, struct question *question, struct error *err)
{
	return read_number(text, UINT16_MAX, &question->tcp_window, err)
		       ?: imply_proto(question, IPPROTO_TCP, err);
}

static const struct {
	const char *name;
	enum question_part part;
	int (*read)(const char *text, struct question *question, struct error *err);
} options[] = {
	{"to", QUESTION_LOCAL, read_to},
	{"proto", QUESTION_PROTO, read_proto},
	{"port", QUESTION_PORT, read_port},
	{"source-port", QUESTION_SOURCE_PORT, read_source_port},
	{"ttl", QUESTION_TTL, read_ttl},
	{"tcp-flags", QUESTION_TCP_FLAGS, read_tcp_flags},
	{"tcp-window", QUESTION_TCP_WINDOW, read_tcp_window},
};

static const char *field(const json_t *request, const char *name)
{
	return json_string_value(json_object_get(request, name));
}

int question_read(const struct datapath *datapath, const json_t *request, struct question *question,
		  struct error *err)
{
	const char *interface = field(request, "interface");

	if (read_address(field(request, "address") ?: "", &question->remote, err))
		return -EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		const char *text = field(request, options[i].name);

		if (text && options[i].read(text, question, err))
			return error_wrap(err, -EINVAL, "--%s", options[i].name);
		question->given |= text ? options[i].part : 0;
	}
	if (interface && !(question->interface = explain_interface(datapath, interface)))
		return error_set(err, -ENODEV, "--interface: weir is not attached to %s",
				 text_quote(interface).text);
	question->given |= interface ? QUESTION_INTERFACE : 0;
	return 0;
}
