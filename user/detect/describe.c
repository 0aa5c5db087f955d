#include "detect/describe.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/bytes.h"
#include "policy/values/values.h"

struct description {
	struct pattern pattern;
	int proto; /* -1 if it may be any */
	bytes words;
	bytes keys;
	bool is_exact;
};

/* Takes `value`. `key` is NULL where a rule cannot say it. */
static void add(struct description *out, const char *words, const char *key, char *value)
{
	bytes_format(&out->words, "%s%s%s%s", out->words.count ? ", " : "", words,
		     *words ? " " : "", value);
	if (key)
		bytes_format(&out->keys, "%s%s=%s", out->keys.count ? " " : "", key, value);
	out->is_exact &= key != NULL;
	free(value);
}

static void add_range(struct description *out, enum trait trait, const char *words, const char *key)
{
	uint64_t first = trait_value(trait, &out->pattern.example);
	uint64_t last = first + (1ull << (trait_width(trait) - out->pattern.bits[trait])) - 1;

	if (out->pattern.bits[trait])
		add(out, words, key,
		    first == last ? memory_format("%" PRIu64, first)
				  : memory_format("%" PRIu64 "-%" PRIu64, first, last));
}

static void add_prefix(struct description *out, enum trait trait, const char *word)
{
	enum family family = out->pattern.example.family;
	const uint64_t address[2] = {htobe64(trait_value(trait, &out->pattern.example))};
	struct prefix prefix = prefix_from_bytes(
		family, address, MIN(out->pattern.bits[trait], family_bits(family)));

	if (prefix.length)
		add(out, word, word, memory_format("%s", prefix_format(&prefix).text));
}

static void add_tcp_flags(struct description *out)
{
	static const char *const names[] = {"fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr"};
	CLEANUP(bytes_free) bytes set = {0}, all = {0};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		bool is_set = out->pattern.example.flags >> i & 1;

		if (is_set)
			bytes_format(&set, "%s%s", set.count ? "+" : "", names[i]);
		bytes_format(&all, "%s%s%s", i ? "," : "", is_set ? "" : "no-", names[i]);
	}
	bytes_format(&out->words, ", flags %s", set.count ? set.items : "none");
	bytes_format(&out->keys, " tcp-flags=%s", all.items);
}

static void add_icmp_type(struct description *out)
{
	bytes_format(&out->words, ", type %u", out->pattern.example.flags);
	bytes_format(&out->keys, " icmp-type=ipv%c/%u", out->proto == PROTO_ICMP ? '4' : '6',
		     out->pattern.example.flags);
}

/* The bytes that the packets surely have, with ".." for one that may be any. */
static void add_lead(struct description *out, const struct signature *signature, size_t size)
{
	CLEANUP(bytes_free) bytes hex = {0};
	size_t start = 0, end;

	while (size && !signature->mask.lead[size - 1])
		size--;
	for (size_t i = 0; i < size; i++)
		bytes_format(&hex, signature->mask.lead[i] ? "%02x" : "..",
			     signature->value.lead[i]);
	if (!size)
		return;
	bytes_format(&out->words, ", %s %s",
		     out->pattern.example.option_bytes ? "options" : "payload", hex.items);
	while (!signature->mask.lead[start])
		start++;
	for (end = start; end < size && signature->mask.lead[end];)
		end++;
	if (out->proto == PROTO_UDP)
		bytes_format(&out->keys, " 'payload={offset: %zu, hex: %.*s}'", start,
			     (int)(2 * (end - start)), hex.items + 2 * start);
	out->is_exact &= out->proto == PROTO_UDP && end == size;
}

/* How many bytes of the lead the shortest packet has; the rest are zeroes that stand for none. */
static size_t lead_size(const struct description *out)
{
	const union fingerprint *example = &out->pattern.example;
	size_t headers =
		(example->family == FAMILY_IPV4 ? 20u : 40u) + (out->proto == PROTO_TCP ? 20u : 8u);

	if (out->pattern.bits[TRAIT_LENGTH] < 16 && example->words[0])
		return LEAD_BYTES;
	return MIN(example->length - MIN(example->length, headers), LEAD_BYTES);
}

/* A rule can say that only by the length, of a packet that has no payload either. */
static void add_no_options(struct description *out)
{
	bytes_format(&out->words, ", no options");
	out->is_exact &= out->pattern.bits[TRAIT_LENGTH] == 16 && !lead_size(out);
}

static void add_transport(struct description *out, const struct signature *signature)
{
	const struct pattern *pattern = &out->pattern;
	bool is_later = pattern->example.fragment == FRAGMENT_KIND_LATER;
	bool is_icmp_proto = out->proto == PROTO_ICMP || out->proto == PROTO_ICMPV6;

	if (out->proto == PROTO_TCP && pattern->bits[TRAIT_FLAGS] && !is_later)
		add_tcp_flags(out);
	if (is_icmp_proto && !is_later && pattern->bits[TRAIT_FLAGS])
		add_icmp_type(out);
	/* Other protocols have no ports, and nor has a fragment whose first was not seen. */
	if ((out->proto < 0 || is_later) && pattern->bits[TRAIT_SOURCE_PORT] == 16 &&
	    !pattern->example.source_port && !pattern->example.port) {
		add(out, "", NULL, memory_format("no ports"));
	} else if (out->proto < 0 || proto_has_ports((unsigned int)out->proto)) {
		add_range(out, TRAIT_SOURCE_PORT, "from port", "source-port");
		add_range(out, TRAIT_PORT, "to port", "port");
	}
	if (is_later)
		return;
	if (out->proto == PROTO_TCP)
		add_range(out, TRAIT_WINDOW, "window", "tcp-window");
	if (out->proto == PROTO_TCP && pattern->example.option_bytes)
		add_range(out, TRAIT_OPTION_BYTES, "option bytes", NULL);
	else if (out->proto == PROTO_TCP && pattern->bits[TRAIT_OPTION_BYTES])
		add_no_options(out);
	add_lead(out, signature, lead_size(out));
}

json_t *signature_json(const struct signature *signature)
{
	struct description out = {.pattern = signature_pattern(signature), .is_exact = true};
	const struct pattern *pattern = &out.pattern;
	json_t *json;

	out.proto = pattern->bits[TRAIT_PROTO] ? pattern->example.proto : -1;
	if (out.proto < 0)
		bytes_format(&out.words, "any protocol");
	else
		add(&out, "", "proto", proto_name((unsigned int)out.proto));
	if (pattern->example.fragment) {
		bytes_format(&out.words, ", %s fragments",
			     pattern->example.fragment == FRAGMENT_KIND_FIRST ? "first" : "later");
		bytes_format(&out.keys, "%sfragment=true", out.keys.count ? " " : "");
		out.is_exact = false;
	}
	add_transport(&out, signature);
	add_range(&out, TRAIT_LENGTH, "length", "length");
	add_range(&out, TRAIT_TTL, "TTL", "ttl");
	add_prefix(&out, TRAIT_SOURCE, "from");
	add_prefix(&out, TRAIT_DESTINATION, "to");
	json = json_pack("{ss ss sb}", "words", out.words.items, "keys", out.keys.items ?: "",
			 "exact", out.is_exact);
	bytes_free(&out.words);
	bytes_free(&out.keys);
	return json;
}
