/*
 * The value types that several policy keys share. The comment on each gives the C type of the
 * field, and the members of struct key that the type reads.
 */
#pragma once

#include "base/clock.h"
#include "policy/keys/keys.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

extern const struct value_type value_boolean;	      /* bool */
extern const struct value_type value_choice;	      /* an enum; words */
extern const struct value_type value_flags;	      /* unsigned int; words, each a bit */
extern const struct value_type value_count;	      /* uint32_t; least and most */
extern const struct value_type value_bits;	      /* unsigned int, as "24" or "/24"; most */
extern const struct value_type value_protos;	      /* range_list */
extern const struct value_type value_ranges;	      /* range_list; most */
extern const struct value_type value_ports;	      /* port_list */
extern const struct value_type value_prefixes;	      /* prefix_list */
extern const struct value_type value_interfaces;      /* string_list */
extern const struct value_type value_interface_names; /* string_list, without patterns */
extern const struct value_type value_paths;	      /* string_list */
extern const struct value_type value_name;	      /* char[RULE_NAME_MAX + 1] */
extern const struct value_type value_name_or_none;    /* the same; "" for none */
extern const struct value_type value_duration;	      /* uint64_t, in ns; least and most */
extern const struct value_type value_listen;	      /* struct listen_address */
extern const struct value_type value_redis;	      /* policy.redis */

/* For value_type.clear, where the field is a string_list. */
void value_clear_strings(const struct key *key, void *owner);

static inline void *field_of(const struct key *key, const void *owner)
{
	return (char *)owner + key->offset;
}

/* A rate and a burst, as rules and overrides have them. The caller owns the references. */
int burst_parse(const char *text, enum rate_unit *unit, uint64_t *burst, struct error *err);
json_t *burst_to_json(enum rate_unit unit, uint64_t burst);
json_t *rate_to_json(const struct rate *rate);

int boolean_parse(const char *text, bool *value, struct error *err);

/* For value_type.word. */
const char *boolean_word(size_t index);

/* Case does not matter. An unknown word gets a suggestion, or the list of those that there are. */
int word_parse(const struct word *words, const char *text, unsigned int *value, struct error *err);

/* Digits, with spaces around them or the ".0" that JSON writers add. Moves `text` past them. */
bool read_digits(const char **text, uint64_t most, uint16_t *number);

/* For "any" and "all", which people write where they should leave the key out. */
bool says_any(const char *text);
int refuse_any(const char *text, struct error *err);

/* NULL if there is none. */
const char *word_name(const struct word *words, unsigned int value);

/* "tcp", or the number where there is no name. The caller frees it. */
char *proto_name(unsigned int proto);

/* One item of `port`: "22", "tcp/22" or "udp/5060-5061". */
int port_range_parse(const char *text, struct port_range *range, struct error *err);

/* One item of `proto`. "icmp" stands for that of both families. */
#define PROTO_BOTH_ICMP 256
int proto_parse(const char *text, unsigned int *proto, struct error *err);
