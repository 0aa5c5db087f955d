/* Addresses and prefixes as people write them. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/memory.h"
#include "weir/address.h"

/* Host bits are always zero, and an IPv4-mapped IPv6 prefix is always held as IPv4. */
struct prefix {
	struct address address;
	enum family family;
	unsigned int length;
};

typedef VECTOR(struct prefix) prefix_list;

struct prefix_text {
	char text[52];
};

void prefixes_free(prefix_list *list);

/* 32 or 128. */
unsigned int family_bits(enum family family);

/* Reads "192.0.2.1", "192.0.2.9/24" or "2001:db8::/32". */
int prefix_parse(const char *text, struct prefix *prefix, struct error *err);

/* A whole address is written without a length. */
struct prefix_text prefix_format(const struct prefix *prefix);

/* From 4 or 16 bytes in network order, cut to `length` bits. */
struct prefix prefix_from_bytes(enum family family, const void *bytes, unsigned int length);

/* The prefix of this length that holds it. */
struct prefix prefix_shortened(const struct prefix *prefix, unsigned int length);

/* The first address with all 128 - length bits after the prefix set, in either family. */
struct address prefix_last(const struct prefix *prefix);

bool prefix_contains(const struct prefix *outer, const struct prefix *inner);

/* The first of the list that contains it, or NULL. */
const struct prefix *prefixes_covering(const prefix_list *list, const struct prefix *prefix);

/* Orders by family, then address, then length, so that a prefix precedes those inside it. */
int prefix_compare(const struct prefix *a, const struct prefix *b);

/* Puts them in that order, and drops repeats. */
void prefixes_sort(prefix_list *list);

/* One of a sorted list that holds `prefix` or lies in it, or NULL. */
const struct prefix *prefixes_overlapping(const prefix_list *sorted, const struct prefix *prefix);

int address_compare(const struct address *a, const struct address *b);
