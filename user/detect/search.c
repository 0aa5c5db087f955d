#include "detect/search.h"
#include "weir/config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define TRIES 5

/* Of a pattern's packets, for a field to count as shared. */
#define NEARLY_ALL 0.96

#define LEAST_SAMPLES 8
#define LEAST_SHARE   0.02

/* How many times more common than usual a pattern must be, and how much a step must add to that. */
#define LEAST_LIFT	1.8
#define LEAST_STEP_LIFT 1.4

/* In standard deviations. It is high, since thousands of patterns are tried on the same noise. */
#define LEAST_SIGNIFICANCE 4.5

/* A pattern that so much of the usual traffic fits scores half. */
#define TOLERABLE_SHARE 0.1

/* Random sources pass for a drift once in 2,048 times with so few, and less often with more. */
#define LEAST_DRIFT_PAIRS 12

#define MOST_BITS 64

/* One packet, by what it has in common with the pattern's example. */
struct likeness {
	uint8_t bits[TRAIT_COUNT];
	double weight;
};

/* The packets that fit the pattern so far. */
struct group {
	struct likeness *packets;
	size_t count;
	double weight;
	/* What would be left of that with each prefix of each field. */
	double with[TRAIT_COUNT][MOST_BITS + 1];
};

struct growth {
	const struct usual *usual;
	struct pattern pattern;
	struct group now;
	struct group before; /* of the usual packets, which weigh 1 each */
	double all_weight;
	size_t all_count;
};

static bool fits(const struct likeness *packet, const struct pattern *pattern)
{
	bool result = true;

	for (enum trait trait = 0; trait < TRAIT_COUNT; trait++)
		result &= packet->bits[trait] >= pattern->bits[trait];
	return result;
}

static void narrow(struct group *group, const struct pattern *pattern)
{
	size_t kept = 0;

	memset(group->with, 0, sizeof(group->with));
	for (size_t i = 0; i < group->count; i++) {
		const struct likeness *packet = &group->packets[i];

		if (!fits(packet, pattern))
			continue;
		for (enum trait trait = 0; trait < TRAIT_COUNT; trait++)
			group->with[trait][packet->bits[trait]] += packet->weight;
		group->packets[kept++] = *packet;
	}
	group->count = kept;
	for (enum trait trait = 0; trait < TRAIT_COUNT; trait++)
		for (unsigned int bits = trait_width(trait); bits; bits--)
			group->with[trait][bits - 1] += group->with[trait][bits];
	group->weight = group->with[0][0];
}

static void take_shared_fields(struct growth *growth)
{
	const struct group *now = &growth->now;

	for (enum trait trait = 0; trait < TRAIT_COUNT; trait++)
		for (unsigned int bits = growth->pattern.bits[trait] + 1u;
		     bits <= trait_width(trait); bits++)
			if (trait_allows(trait, bits) &&
			    now->with[trait][bits] >= NEARLY_ALL * now->weight)
				growth->pattern.bits[trait] = (uint8_t)bits;
	narrow(&growth->now, &growth->pattern);
	narrow(&growth->before, &growth->pattern);
}

/* Whether a share of `count` samples is truly above one that `sources` usual sources showed. */
static bool is_significant(double share, double count, double usual, double sources)
{
	double pooled = (share * count + usual * sources) / (count + sources);
	double variance = sources >= 1 ? pooled * (1 - pooled) * (1 / count + 1 / sources)
				       : usual * (1 - usual) / count;

	return share - usual >= LEAST_SIGNIFICANCE * sqrt(variance);
}

static double share_before(const struct growth *growth)
{
	return usual_share(growth->usual, growth->before.count, &growth->pattern);
}

/*
 * Scores narrowing the pattern to `bits` of `trait`: the part of the flood that it keeps, times how
 * much rarer real packets become in it. 0 if the step is no good. `usual_before` is the share of
 * usual traffic that fits without the step.
 */
static double step_gain(const struct growth *growth, enum trait trait, unsigned int bits,
			double usual_before)
{
	const struct group *now = &growth->now;
	double kept = now->with[trait][bits] / now->weight, usual;
	struct pattern next = growth->pattern;

	if (kept * (double)now->count < LEAST_SAMPLES ||
	    now->with[trait][bits] < LEAST_SHARE * growth->all_weight)
		return 0;
	next.bits[trait] = (uint8_t)bits;
	/* What is already harmless gains nothing by becoming more so. */
	usual = MAX(usual_share(growth->usual, (size_t)growth->before.with[trait][bits], &next),
		    HARMLESS_SHARE / 10) /
		usual_before;
	if (kept < LEAST_STEP_LIFT * usual)
		return 0;
	/* Few usual packets may be left to tell by, but then the flood's own uniformity does. */
	if (!is_significant(kept, (double)now->count, usual,
			    (double)growth->usual->sources * usual_before) &&
	    (growth->before.with[trait][bits] > 0 ||
	     !is_significant(kept, (double)now->count,
			     pattern_prior(&next) / pattern_prior(&growth->pattern), 0)))
		return 0;
	return kept * log(kept / usual);
}

static bool take_best_field(struct growth *growth)
{
	double usual_before = share_before(growth), best = 0;
	struct pattern chosen = growth->pattern;

	for (enum trait trait = 0; usual_before > HARMLESS_SHARE && trait < TRAIT_COUNT; trait++) {
		for (unsigned int bits = growth->pattern.bits[trait] + 1u;
		     bits <= trait_width(trait); bits++) {
			double gain = trait_allows(trait, bits)
					      ? step_gain(growth, trait, bits, usual_before)
					      : 0;

			if (gain <= best)
				continue;
			best = gain;
			chosen = growth->pattern;
			chosen.bits[trait] = (uint8_t)bits;
		}
	}
	growth->pattern = chosen;
	if (best > 0)
		narrow(&growth->now, &chosen);
	return best > 0;
}

/* Returns how good the pattern is, or 0 if it sets nothing apart. */
static double grow(struct growth *growth)
{
	double share, usual;

	narrow(&growth->now, &growth->pattern);
	do
		take_shared_fields(growth);
	while (growth->now.count >= LEAST_SAMPLES && take_best_field(growth));
	share = growth->now.weight / growth->all_weight;
	usual = MAX(share_before(growth), HARMLESS_SHARE / 2);
	if (growth->now.count < LEAST_SAMPLES || share < LEAST_LIFT * usual ||
	    !is_significant(share, (double)growth->all_count, usual,
			    (double)growth->usual->sources))
		return 0;
	return share * log(share / usual) / (1 + usual / TOLERABLE_SHARE);
}

static const union fingerprint *draw(const struct weighted_print *samples, size_t count,
				     double all_weight, uint64_t *random)
{
	double left = all_weight * (double)(next_random(random) % 65536) / 65536;
	size_t i = 0;

	while (i + 1 < count && (left -= samples[i].weight) >= 0)
		i++;
	return &samples[i].print;
}

/* A wide range that a flood is in just now may be one that it is counting through. */
static bool is_incidental(const struct pattern *pattern, enum trait trait)
{
	unsigned int bits = pattern->bits[trait];

	if (trait == TRAIT_SOURCE)
		return bits < (pattern->example.family == FAMILY_IPV4 ? 24 : 48);
	if (trait == TRAIT_SOURCE_PORT || trait == TRAIT_PORT)
		return bits < 16 &&
		       (bits < 6 || trait_value(trait, &pattern->example) >= WELL_KNOWN_PORTS);
	return (trait == TRAIT_TTL || trait == TRAIT_WINDOW) && bits == 1;
}

/* Whether the source has always risen, or always fallen, from a sample to one half a window on. */
static bool source_drifts(const struct weighted_print *samples, size_t count,
			  const struct pattern *pattern)
{
	struct signature signature = pattern_signature(pattern);
	AUTO_FREE uint64_t *sources = memory_zeroed(count, sizeof(*sources));
	size_t fitting = 0, rises = 0, falls = 0, pairs;

	for (size_t i = 0; i < count; i++)
		if (signature_fits(&signature, &samples[i].print))
			sources[fitting++] = samples[i].print.source;
	pairs = fitting / 2;
	for (size_t i = 0; i < pairs; i++) {
		rises += sources[i] < sources[pairs + i];
		falls += sources[i] > sources[pairs + i];
	}
	return pairs >= LEAST_DRIFT_PAIRS && MAX(rises, falls) == pairs;
}

/*
 * Takes out the incidental fields that spare no real traffic. A source prefix that the flood is
 * seen to move through must do more to stay: it is not enough that the prior speaks for it.
 */
static void drop_incidental_fields(const struct usual *usual, bool has_drifting_source,
				   struct pattern *pattern)
{
	double most = MAX(HARMLESS_SHARE / 2, 1.1 * usual_share_of(usual, pattern));
	double prior_allowance = TOLERABLE_SHARE / (double)(usual->sources + 1);

	for (enum trait trait = 0; trait < TRAIT_COUNT; trait++) {
		bool drifts = trait == TRAIT_SOURCE && has_drifting_source;
		struct pattern wider = *pattern;

		wider.bits[trait] = 0;
		if (pattern->bits[trait] && (drifts || is_incidental(pattern, trait)) &&
		    usual_share_of(usual, &wider) <= MAX(most, drifts ? prior_allowance : 0))
			*pattern = wider;
	}
}

bool pattern_search(const struct weighted_print *samples, size_t count, const struct usual *usual,
		    uint64_t *random, struct pattern *found)
{
	AUTO_FREE struct likeness *likenesses =
		memory_zeroed(count + usual->prints.count, sizeof(*likenesses));
	AUTO_FREE struct growth *growth = memory_zeroed(1, sizeof(*growth));
	double all_weight = 0, best = 0;

	for (size_t i = 0; i < count; i++)
		all_weight += samples[i].weight;
	for (int try = 0; try < TRIES && count >= LEAST_SAMPLES; try++) {
		const union fingerprint *example = draw(samples, count, all_weight, random);
		double score;

		*growth = (struct growth){
			.usual = usual,
			.pattern.example = *example,
			.now = {.packets = likenesses, .count = count},
			.before = {.packets = likenesses + count, .count = usual->prints.count},
			.all_weight = all_weight,
			.all_count = count,
		};
		for (size_t i = 0; i < count + usual->prints.count; i++) {
			traits_in_common(example,
					 i < count ? &samples[i].print
						   : &usual->prints.items[i - count],
					 likenesses[i].bits);
			likenesses[i].weight = i < count ? samples[i].weight : 1;
		}
		if ((score = grow(growth)) > best) {
			best = score;
			*found = growth->pattern;
		}
	}
	if (best > 0)
		drop_incidental_fields(usual, source_drifts(samples, count, found), found);
	return best > 0;
}
