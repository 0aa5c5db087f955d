#include "detect/detector.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "detect/search.h"

/* A search starts as soon as there are enough samples, or after a wait with what there is. */
#define ENOUGH_SAMPLES	300
#define LONGEST_WAIT_NS (250 * NS_PER_MS)
#define LEAST_SAMPLES	24
#define MOST_SAMPLES	1024

/* So a crowd, in which no search finds anything, costs little. */
#define REST_NS (300 * NS_PER_MS)

/* Of what fits no signature. Less may be the end of a burst. */
#define LEAST_REFUSED_SHARE 0.04

/* From so many usual sources on, a search is trusted not to take real traffic for a flood. */
#define TRUSTED_SOURCES 30

#define MOST_KEYS 64 /* of a rule with keys, whose samples one search takes */

/* Samples this near to a refusal are not learnt. */
#define QUIET_NS NS_PER_SECOND

#define REVIEW_PERIOD_NS (250 * NS_PER_MS)

/* A signature that real traffic fits too is not kept through another flood. */
#define COSTLY_SHARE   0.005
#define COSTLY_LIFE_NS (400 * NS_PER_MS)

static struct recent_sample *sample_at(struct detector *detector, uint64_t number)
{
	return &detector->recent[number % RECENT_SAMPLES];
}

static uint64_t oldest_sample(const struct detector *detector)
{
	return detector->added - MIN(detector->added, RECENT_SAMPLES);
}

static double weight_of(const struct recent_sample *sample)
{
	return (double)sample->packets * sample->amount;
}

static struct held_signature *first_fit(struct detector *detector, const union fingerprint *print)
{
	for (size_t i = 0; i < detector->held_count; i++)
		if (signature_fits(&detector->held[i].signature, print))
			return &detector->held[i];
	return NULL;
}

void detector_add(struct detector *detector, const struct rule_sample *sample)
{
	struct recent_sample *recent = sample_at(detector, detector->added++);
	struct held_signature *held = first_fit(detector, &sample->fingerprint);

	*recent = (struct recent_sample){sample->fingerprint, sample->now_ns, sample->weight,
					 sample->amount,      sample->key,    sample->is_refused};
	if (!sample->is_refused)
		return;
	detector->refused_ns = MAX(detector->refused_ns, sample->now_ns);
	if (held) {
		held->weight += weight_of(recent);
		held->refused_ns = sample->now_ns;
	} else if (!detector->unexplained_ns && sample->now_ns > detector->searched_ns) {
		detector->unexplained_ns = sample->now_ns;
	}
}

static void learn(struct detector *detector, uint64_t now_ns)
{
	uint64_t first = MAX(detector->learnt, oldest_sample(detector)), end = first, packets = 0,
		 span_ns;

	if (detector->refused_ns && detector->refused_ns + QUIET_NS > now_ns)
		detector->learnt = first = end = detector->added;
	for (; end < detector->added && sample_at(detector, end)->now_ns + QUIET_NS < now_ns; end++)
		packets += sample_at(detector, end)->packets;
	/* The rate is taken over half a second or more. */
	if (end == first ||
	    (span_ns = now_ns - QUIET_NS - sample_at(detector, first)->now_ns) < NS_PER_SECOND / 2)
		return;
	for (detector->learnt = first; detector->learnt < end; detector->learnt++) {
		const struct usual_packet packet = {sample_at(detector, detector->learnt)->print,
						    packets * NS_PER_SECOND / span_ns + 1};

		baseline_offer(&detector->baseline, &packet, next_random(&detector->random));
	}
}

static void drop_signature(struct detector *detector, struct held_signature *held)
{
	memmove(held, held + 1,
		(--detector->held_count - (size_t)(held - detector->held)) * sizeof(*held));
}

/* Real packets that fit a signature must not keep it alive once its flood has ended. */
static void review(struct detector *detector, uint64_t now_ns)
{
	if (now_ns < detector->reviewed_ns + REVIEW_PERIOD_NS)
		return;
	for (size_t i = detector->held_count; i--;) {
		struct held_signature *held = &detector->held[i];
		double seconds = seconds_of(now_ns - MAX(detector->reviewed_ns, held->found_ns));

		if (held->weight > held->first_rate * seconds / 16)
			held->active_ns = now_ns;
		held->weight = 0;
		if (now_ns > held->active_ns + SIGNATURE_LIFE_NS ||
		    (held->usual_share > COSTLY_SHARE &&
		     detector->refused_ns > held->active_ns + COSTLY_LIFE_NS))
			drop_signature(detector, held);
	}
	detector->reviewed_ns = now_ns;
}

/* What has come since the rule began to refuse packets that fit no signature. */
struct window {
	struct weighted_print samples[MOST_SAMPLES]; /* those that fit none */
	size_t count;
	double weight;
	double refused;
	double passed; /* of all samples, which is about what the cap admits */
	double seconds;
	uint32_t keys[MOST_KEYS]; /* that are over their limit */
	size_t key_count;
};

static bool has_key(const struct window *window, uint32_t key)
{
	for (size_t i = 0; i < window->key_count; i++)
		if (window->keys[i] == key)
			return true;
	return false;
}

static void gather(struct detector *detector, uint64_t now_ns, struct window *window)
{
	uint64_t first = detector->added, start_ns = now_ns;

	while (first > oldest_sample(detector) &&
	       sample_at(detector, first - 1)->now_ns >= detector->unexplained_ns) {
		const struct recent_sample *sample = sample_at(detector, --first);

		if (sample->is_refused && window->key_count < MOST_KEYS &&
		    !has_key(window, sample->key))
			window->keys[window->key_count++] = sample->key;
	}
	for (uint64_t number = detector->added; number > first && window->count < MOST_SAMPLES;) {
		const struct recent_sample *sample = sample_at(detector, --number);

		start_ns = MIN(start_ns, sample->now_ns);
		/* With too many keys to list, the flood is spread over them, and all count. */
		if (window->key_count < MOST_KEYS && !has_key(window, sample->key))
			continue;
		window->passed += sample->is_refused ? 0 : weight_of(sample);
		if (first_fit(detector, &sample->print))
			continue;
		window->samples[window->count++] =
			(struct weighted_print){sample->print, weight_of(sample)};
		window->weight += weight_of(sample);
		window->refused += sample->is_refused ? weight_of(sample) : 0;
	}
	window->seconds = seconds_of(now_ns - start_ns + 1);
}

/* Takes the samples that fit out of the window, and returns their weight. */
static double remove_fitting(struct window *window, const struct signature *signature)
{
	double removed = 0;
	size_t kept = 0;

	for (size_t i = 0; i < window->count; i++) {
		if (signature_fits(signature, &window->samples[i].print))
			removed += window->samples[i].weight;
		else
			window->samples[kept++] = window->samples[i];
	}
	window->count = kept;
	window->weight -= removed;
	return removed;
}

/*
 * A flood that sweeps through addresses or ports leaves each signature behind as soon as it is
 * found. So a new pattern takes in those that are like it, if that does real traffic no harm, or if
 * there are several that are already out of use.
 */
static void absorb_similar(struct detector *detector, const struct usual *usual,
			   struct pattern *pattern, uint64_t idle_since_ns)
{
	struct pattern found = *pattern;
	size_t left_behind = 0;

	for (size_t i = detector->held_count; i--;) {
		struct held_signature *held = &detector->held[i];
		struct pattern other = signature_pattern(&held->signature), both;
		bool is_idle = MAX(held->refused_ns, held->found_ns) < idle_since_ns;
		unsigned int differences;
		double share;

		pattern_union(&found, &other, &differences);
		if (differences > 2 || !(is_idle || detector->held_count > SIGNATURES_A_RULE / 2))
			continue;
		both = pattern_union(pattern, &other, &differences);
		share = usual_share_of(usual, &both);
		if (share <= HARMLESS_SHARE || ((left_behind += is_idle) >= 3 && share < 0.1)) {
			*pattern = both;
			drop_signature(detector, held);
		}
	}
}

/* False if all the room is taken by signatures whose floods go on. */
static bool make_room(struct detector *detector, uint64_t now_ns)
{
	struct held_signature *stalest = detector->held;

	if (detector->held_count < SIGNATURES_A_RULE)
		return true;
	for (size_t i = 1; i < SIGNATURES_A_RULE; i++)
		if (detector->held[i].active_ns < stalest->active_ns)
			stalest = &detector->held[i];
	if (stalest->active_ns + 2 * REVIEW_PERIOD_NS > now_ns)
		return false;
	drop_signature(detector, stalest);
	return true;
}

/* Returns whether it found any. What they leave shows in later samples, if it is still too much. */
static bool add_signatures(struct detector *detector, struct window *window, uint64_t now_ns)
{
	struct usual usual = baseline_usual(&detector->baseline);
	double enough = window->passed * (usual.sources >= TRUSTED_SOURCES ? 0.7 : 2);
	struct pattern pattern;
	size_t found = 0;

	while ((!found || window->weight > enough) && found < SIGNATURES_A_RULE &&
	       pattern_search(window->samples, window->count, &usual, &detector->random,
			      &pattern)) {
		struct held_signature held = {.found_ns = now_ns, .active_ns = now_ns};

		/* The rest may be real. Later samples show whether the cap still refuses it. */
		if (found && usual.sources && usual_share_of(&usual, &pattern) > COSTLY_SHARE)
			break;
		absorb_similar(detector, &usual, &pattern,
			       now_ns - (uint64_t)(window->seconds / 2 * NS_PER_SECOND));
		if (!make_room(detector, now_ns))
			break;
		held.signature = pattern_signature(&pattern);
		held.usual_share = usual.sources ? usual_share_of(&usual, &pattern) : 0;
		held.first_rate = remove_fitting(window, &held.signature) / window->seconds;
		detector->held[detector->held_count++] = held;
		found++;
	}
	free(usual.prints.items);
	return found;
}

static void search(struct detector *detector, uint64_t now_ns)
{
	AUTO_FREE struct window *window = memory_zeroed(1, sizeof(*window));
	uint64_t waited_ns = now_ns - MIN(now_ns, detector->unexplained_ns);

	gather(detector, now_ns, window);
	if (window->count < (waited_ns < LONGEST_WAIT_NS ? ENOUGH_SAMPLES : LEAST_SAMPLES) &&
	    waited_ns < 8 * LONGEST_WAIT_NS)
		return;
	if (window->count >= LEAST_SAMPLES &&
	    window->refused >= LEAST_REFUSED_SHARE * window->weight &&
	    !add_signatures(detector, window, now_ns))
		detector->search_due_ns = now_ns + REST_NS;
	detector->searched_ns = now_ns;
	detector->unexplained_ns = 0;
}

void detector_tick(struct detector *detector, uint64_t now_ns)
{
	learn(detector, now_ns);
	review(detector, now_ns);
	if (detector->unexplained_ns && now_ns >= detector->search_due_ns)
		search(detector, now_ns);
}

bool detector_is_busy(const struct detector *detector, uint64_t now_ns)
{
	return detector->held_count || detector->unexplained_ns ||
	       (detector->refused_ns && detector->refused_ns + 2 * NS_PER_SECOND > now_ns);
}

void detector_adopt(struct detector *detector, const struct signature *signature, uint64_t now_ns)
{
	if (detector->held_count < SIGNATURES_A_RULE)
		detector->held[detector->held_count++] = (struct held_signature){
			*signature, .found_ns = now_ns, .active_ns = now_ns};
}
