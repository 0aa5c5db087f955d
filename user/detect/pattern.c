#include "detect/pattern.h"

#include <endian.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#define AT(member) offsetof(union fingerprint, member)
#define BITS(n)	   (1ull << ((n)-1))
#define LEAD(n)	   [TRAIT_LEAD + (n)] = {AT(lead) + 2 * (size_t)(n), 16, BITS(8) | BITS(16), 0.5, true}

static const struct {
	size_t offset;
	unsigned int width;
	uint64_t lengths; /* of the prefixes that are allowed */
	double prior;	  /* the chance that a real packet has the same value as a flood */
	bool is_big_endian;
} traits[TRAIT_COUNT] = {
	[TRAIT_FAMILY] = {AT(family), 8, BITS(8), 0.9, false},
	[TRAIT_PROTO] = {AT(proto), 8, BITS(8), 0.7, false},
	[TRAIT_FRAGMENT] = {AT(fragment), 8, BITS(8), 0.03, false},
	[TRAIT_FLAGS] = {AT(flags), 8, BITS(8), 0.6, false},
	[TRAIT_SOURCE_PORT] = {AT(source_port), 16, BITS(1) | BITS(2) | BITS(6) | BITS(16), 0.002,
			       false},
	[TRAIT_PORT] = {AT(port), 16, BITS(1) | BITS(2) | BITS(4) | BITS(6) | BITS(16), 0.6, false},
	[TRAIT_LENGTH] = {AT(length), 16,
			  BITS(6) | BITS(7) | BITS(8) | BITS(9) | BITS(10) | BITS(12) | BITS(16),
			  0.15, false},
	[TRAIT_WINDOW] = {AT(window), 16, BITS(1) | BITS(2) | BITS(4) | BITS(16), 0.3, false},
	[TRAIT_OPTION_BYTES] = {AT(option_bytes), 8, BITS(8), 0.5, false},
	[TRAIT_TTL] = {AT(hop_limit), 8, BITS(1) | BITS(2) | BITS(3) | BITS(4) | BITS(8), 0.08,
		       false},
	LEAD(0),
	LEAD(1),
	LEAD(2),
	LEAD(3),
	[TRAIT_SOURCE] = {AT(source), 64,
			  BITS(8) | BITS(12) | BITS(16) | BITS(20) | BITS(24) | BITS(32) |
				  BITS(40) | BITS(48) | BITS(56) | BITS(64),
			  0, false},
	[TRAIT_DESTINATION] = {AT(destination), 64, BITS(24) | BITS(32) | BITS(48) | BITS(64), 0.9,
			       false},
};

unsigned int trait_width(enum trait trait)
{
	return traits[trait].width;
}

uint64_t trait_value(enum trait trait, const union fingerprint *print)
{
	const uint8_t *at = print->bytes + traits[trait].offset;
	uint16_t pair;

	if (traits[trait].width != 16)
		return traits[trait].width == 8 ? *at : print->words[traits[trait].offset / 8];
	memcpy(&pair, at, sizeof(pair));
	return traits[trait].is_big_endian ? be16toh(pair) : pair;
}

static void trait_set(enum trait trait, union fingerprint *print, uint64_t value)
{
	uint16_t pair = traits[trait].is_big_endian ? htobe16((uint16_t)value) : (uint16_t)value;

	if (traits[trait].width == 8)
		print->bytes[traits[trait].offset] = (uint8_t)value;
	else if (traits[trait].width == 16)
		memcpy(print->bytes + traits[trait].offset, &pair, sizeof(pair));
	else
		print->words[traits[trait].offset / 8] = value;
}

bool trait_allows(enum trait trait, unsigned int bits)
{
	return !bits || traits[trait].lengths & BITS(bits);
}

void traits_in_common(const union fingerprint *a, const union fingerprint *b,
		      uint8_t bits[TRAIT_COUNT])
{
	union fingerprint differing;

	for (size_t i = 0; i < FINGERPRINT_BYTES / 8; i++)
		differing.words[i] = a->words[i] ^ b->words[i];
#pragma GCC unroll 16
	for (enum trait trait = 0; trait < TRAIT_COUNT; trait++) {
		uint64_t value = trait_value(trait, &differing);
		unsigned int width = traits[trait].width;

		bits[trait] = (uint8_t)(value ? (unsigned int)__builtin_clzll(value) - (64 - width)
					      : width);
	}
	if (differing.family)
		bits[TRAIT_SOURCE] = bits[TRAIT_DESTINATION] = 0;
}

/* Short packets are the most common: each doubling of the length is taken to hold half as many. */
static double length_prior(unsigned int first, unsigned int count)
{
	const double shortest = 40;

	return fmax(shortest / fmax(first, shortest) - shortest / (first + count),
		    traits[TRAIT_LENGTH].prior);
}

/*
 * No bit may count for more than a half, or a field that a flood fills at random would seem to set
 * it apart. A whole field that is 0 is mostly one that the protocol does not have.
 */
static double trait_prior(const struct pattern *pattern, enum trait trait)
{
	unsigned int bits = pattern->bits[trait], width = traits[trait].width;

	if (trait == TRAIT_SOURCE)
		return pow(0.6, pattern->example.family == FAMILY_IPV4 ? MIN(bits, 32)
								       : bits - MIN(bits, 16));
	if (trait == TRAIT_LENGTH && bits && bits < width)
		return length_prior(pattern->example.length & ~0u << (width - bits),
				    1u << (width - bits));
	if (bits == width && !trait_value(trait, &pattern->example))
		return 1;
	return pow(traits[trait].prior, (double)bits / width);
}

double pattern_prior(const struct pattern *pattern)
{
	double prior = 1;

	for (enum trait trait = 0; trait < TRAIT_COUNT; trait++)
		prior *= trait_prior(pattern, trait);
	return prior;
}

struct pattern pattern_union(const struct pattern *a, const struct pattern *b,
			     unsigned int *differences)
{
	struct pattern both = {.example = a->example};

	*differences = 0;
	traits_in_common(&a->example, &b->example, both.bits);
	for (enum trait trait = 0; trait < TRAIT_COUNT; trait++) {
		both.bits[trait] = MIN(both.bits[trait], MIN(a->bits[trait], b->bits[trait]));
		while (!trait_allows(trait, both.bits[trait]))
			both.bits[trait]--;
		*differences += both.bits[trait] < MIN(a->bits[trait], b->bits[trait]);
	}
	return both;
}

struct signature pattern_signature(const struct pattern *pattern)
{
	struct signature signature = {0};

	for (enum trait trait = 0; trait < TRAIT_COUNT; trait++)
		if (pattern->bits[trait])
			trait_set(trait, &signature.mask,
				  ~0ull << (traits[trait].width - pattern->bits[trait]));
	if (signature.mask.source || signature.mask.destination)
		signature.mask.family = UINT8_MAX;
	for (size_t i = 0; i < FINGERPRINT_BYTES / 8; i++)
		signature.value.words[i] = pattern->example.words[i] & signature.mask.words[i];
	return signature;
}

struct pattern signature_pattern(const struct signature *signature)
{
	struct pattern pattern = {.example = signature->value};

	for (enum trait trait = 0; trait < TRAIT_COUNT; trait++)
		pattern.bits[trait] =
			(uint8_t)__builtin_popcountll(trait_value(trait, &signature->mask));
	return pattern;
}
