/* The kinds of value that only rules have. The owner of each is a struct rule. */
#pragma once

#include "policy/keys/keys.h"
#include "policy/values/units.h"

extern const struct value_type rule_value_per;
extern const struct value_type rule_value_rate;
extern const struct value_type rule_value_burst;
extern const struct value_type rule_value_strikes;
extern const struct value_type rule_value_mark;
extern const struct value_type rule_value_fragment;
extern const struct value_type rule_value_icmp_types;
extern const struct value_type rule_value_payload;

/* "0x10", or "0x10/0xff". */
struct unit_text rule_format_mark(const struct rule *rule);
