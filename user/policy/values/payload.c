/* A rule's payload as it is written: {offset, hex} or {offset, text}. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/text.h"
#include "policy/values/rule_values.h"
#include "policy/values/values.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"
#define HEX_GAPS   " \t\n:,-"

struct written_payload {
	uint64_t given;
	struct payload payload;
};

static int add_byte(struct payload *payload, uint8_t byte, struct error *err)
{
	if (payload->size == PAYLOAD_MAX_BYTES)
		return error_set(err, -EINVAL, "there are more than the limit of %d bytes",
				 PAYLOAD_MAX_BYTES);
	payload->bytes[payload->size++] = byte;
	return 0;
}

static int parse_hex(const struct key *key, void *owner, const char *text, struct error *err)
{
	for (const char *at = text; *(at += strspn(at, HEX_GAPS));) {
		size_t digits;

		if (!strncasecmp(at, "0x", 2) || !strncmp(at, "\\x", 2))
			at += 2;
		digits = strspn(at, HEX_DIGITS);
		if (!digits || digits % 2)
			return error_set(err, -EINVAL,
					 "%s is not pairs of hex digits, such as ff00 or ff 00",
					 text_quote(text).text);
		for (; digits; digits -= 2, at += 2)
			if (add_byte(field_of(key, owner),
				     (uint8_t)strtoul((char[]){at[0], at[1], '\0'}, NULL, 16), err))
				return -EINVAL;
	}
	return 0;
}

/*
 * Parses the YAML node itself, since leading and trailing spaces count. Only ASCII is allowed: YAML
 * would turn "\xff" into two bytes of UTF-8.
 */
static int parse_text(void *owner, const struct node *value, struct fault *fault)
{
	fault->line = value->line;
	for (const char *at = value->text; *at; at++) {
		if (!isascii(*at) || !strncmp(at, "\\x", 2))
			return fault_set(fault, value->line,
					 "text takes only ASCII; write other bytes with hex");
		if (add_byte(&((struct written_payload *)owner)->payload, (uint8_t)*at,
			     &fault->error))
			return error_wrap(&fault->error, -EINVAL, "text");
	}
	return 0;
}

static const struct value_type value_hex = {.parse = parse_hex};
static const struct value_type value_text = {.parse_node = parse_text};

#define FIELD(member) offsetof(struct written_payload, member)

enum {
	KEY_OFFSET,
	KEY_HEX,
	KEY_TEXT
};

static const struct key keys[] = {
	[KEY_OFFSET] = {.name = "offset",
			.type = &value_count,
			.offset = FIELD(payload.offset),
			.most = PAYLOAD_MAX_OFFSET},
	[KEY_HEX] = {.name = "hex", .type = &value_hex, .offset = FIELD(payload)},
	[KEY_TEXT] = {.name = "text", .type = &value_text},
};

static const struct key_table payload_keys = {keys, ARRAY_SIZE(keys), FIELD(given), "in a payload"};

static int parse_payload(void *owner, const struct node *value, struct fault *fault)
{
	struct written_payload in = {0};
	struct key_lines lines;

	if (value->kind == NODE_MAPPING && keys_read(&payload_keys, &in, value, &lines, fault))
		return error_wrap(&fault->error, -EINVAL, "payload");
	if (in.given & 1U << KEY_HEX && in.given & 1U << KEY_TEXT)
		return fault_set(fault, value->line, "payload: give hex or text, not both");
	if (!in.payload.size)
		return fault_set(fault, value->line,
				 "payload: needs 1 to %d bytes, as in {offset: 0, hex: ff00} or "
				 "{offset: 4, text: status}",
				 PAYLOAD_MAX_BYTES);
	((struct rule *)owner)->payload = in.payload;
	return 0;
}

static json_t *format_payload(const struct key *key, const void *owner)
{
	const struct payload *payload = field_of(key, owner);
	char hex[2 * PAYLOAD_MAX_BYTES + 1];

	if (!payload->size)
		return NULL;
	for (size_t i = 0; i < payload->size; i++)
		snprintf(hex + 2 * i, 3, "%02x", payload->bytes[i]);
	return json_pack("{si ss}", "offset", (int)payload->offset, "hex", hex);
}

const struct value_type rule_value_payload = {
	.parse_node = parse_payload, .format = format_payload, .is_small = true};
