/*
 * The detector of one adaptive rule. It learns from samples while the rule refuses nothing. While
 * the rule refuses packets that fit no signature, it searches those for more. Needs no kernel or
 * clock, and the same samples always give the same signatures.
 */
#pragma once

#include "detect/baseline.h"

#define RECENT_SAMPLES 4096

struct recent_sample {
	union fingerprint print;
	uint64_t now_ns;
	uint32_t packets; /* that it stands for */
	uint32_t amount;  /* of each, in the rule's unit */
	uint32_t key;
	bool is_refused;
};

struct held_signature {
	struct signature signature;
	double usual_share; /* of real traffic, that fits it too */
	double first_rate;  /* of what fitted it when it was found, in the rule's unit a second */
	double weight;	    /* that has fitted it since the last review */
	uint64_t found_ns;
	uint64_t refused_ns; /* when a sample that fits was last refused */
	uint64_t active_ns;  /* when its flood was last seen */
};

/* All zeroes is a new one; free `baseline.packets.items`. */
struct detector {
	struct held_signature held[SIGNATURES_A_RULE];
	size_t held_count;
	struct baseline baseline;

	struct recent_sample recent[RECENT_SAMPLES]; /* a ring */
	uint64_t added;				     /* samples, ever */
	uint64_t learnt; /* those before this have been offered to the baseline, or passed over */
	uint64_t refused_ns;	 /* when the rule last refused a sample */
	uint64_t unexplained_ns; /* when it first refused one that fits no signature, or 0 */
	uint64_t searched_ns;
	uint64_t search_due_ns;
	uint64_t reviewed_ns;
	uint64_t random;
};

void detector_add(struct detector *detector, const struct rule_sample *sample);

/* Call every 50 ms while detector_is_busy(), else each second. It may change `held`. */
void detector_tick(struct detector *detector, uint64_t now_ns);
bool detector_is_busy(const struct detector *detector, uint64_t now_ns);

/* Takes over a signature that an earlier controller has left in force. */
void detector_adopt(struct detector *detector, const struct signature *signature, uint64_t now_ns);
