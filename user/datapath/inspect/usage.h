/* Reads what a key has used, by the kernel's own arithmetic on a copy of its slot. */
#pragma once

#include "algo/usage.h"
#include "datapath/maps/tables.h"

/* A total is slot 0. `now_ns` is on the packet path's clock, and may be in the future. */
struct key_usage usage_read(const struct rule_view *view, size_t slot, uint64_t now_ns);

/*
 * What the key's next packets would find under the override `id`. `slot` is -1 if it has none.
 * `capacity` and `remaining` are what would pass at once, and so are whole and never negative.
 */
struct key_usage usage_outlook(const struct rule_view *view, ssize_t slot, uint32_t id,
			       uint64_t now_ns);

/* Whether a quota has gone on to its next window by itself. */
bool share_has_rolled_at(const struct rule_config *rule, uint64_t now_ns);
