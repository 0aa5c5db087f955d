/* A signature as a prefix of each field of a fingerprint. Needs no kernel or clock. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "weir/signature.h"

enum trait {
	TRAIT_FAMILY,
	TRAIT_PROTO,
	TRAIT_FRAGMENT,
	TRAIT_FLAGS,
	TRAIT_SOURCE_PORT,
	TRAIT_PORT,
	TRAIT_LENGTH,
	TRAIT_WINDOW,
	TRAIT_OPTION_BYTES,
	TRAIT_TTL,
	TRAIT_LEAD, /* and the next three, of two bytes each */
	TRAIT_SOURCE = TRAIT_LEAD + LEAD_BYTES / 2,
	TRAIT_DESTINATION,
	TRAIT_COUNT,
};

/* The packets that have the first `bits` of each field in common with `example`. */
struct pattern {
	union fingerprint example;
	uint8_t bits[TRAIT_COUNT];
};

unsigned int trait_width(enum trait trait);
uint64_t trait_value(enum trait trait, const union fingerprint *print);

/* Whether a pattern may have a prefix of this length. Few may, so that signatures read well. */
bool trait_allows(enum trait trait, unsigned int bits);

/* How many of each field's first bits two fingerprints have in common. */
void traits_in_common(const union fingerprint *a, const union fingerprint *b,
		      uint8_t bits[TRAIT_COUNT]);

/* A guess at the part of real traffic that fits, for a host of which little has been learnt. */
double pattern_prior(const struct pattern *pattern);

/* The narrowest pattern that holds both. `differences` gets the count of fields that it widens. */
struct pattern pattern_union(const struct pattern *a, const struct pattern *b,
			     unsigned int *differences);

struct signature pattern_signature(const struct pattern *pattern);
struct pattern signature_pattern(const struct signature *signature);

static inline bool signature_fits(const struct signature *signature, const union fingerprint *print)
{
	uint64_t differing = 0;

	for (size_t i = 0; i < FINGERPRINT_BYTES / 8; i++)
		differing |=
			(print->words[i] & signature->mask.words[i]) ^ signature->value.words[i];
	return !differing;
}
