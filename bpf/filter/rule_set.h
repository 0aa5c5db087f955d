/* Sets of rules. A program for at most 64 rules touches only their first word. */
#pragma once

#include "lib/bpf.h"

#define FOR_EACH_WORD(i, statement)                                                                \
	do {                                                                                       \
		TURN(i, 0, statement)                                                              \
		if (HAS(FEATURE_OVER_64_RULES)) {                                                  \
			TURN(i, 1, statement) TURN(i, 2, statement) TURN(i, 3, statement)          \
		}                                                                                  \
	} while (0)

_Static_assert(RULE_SET_WORDS == 4, "FOR_EACH_WORD is written out");

/* The verifier walks every turn that a loop may take, so small policies get small bounds. */
INLINE bool may_have_more_rules_than(__u32 count)
{
	if (!HAS(FEATURE_SEVERAL_RULES))
		return count < 1;
	if (!HAS(FEATURE_OVER_8_RULES))
		return count < 8;
	return count < (HAS(FEATURE_OVER_64_RULES) ? MAX_RULES : 64);
}

/*
 * Repeats a call that deals with one rule, while it says that more are left. The verifier walks
 * every turn once for each way that leads to the loop, so a turn must be no more than that call.
 */
#define REPEAT_FOR_RULES(call)                                                                     \
	for (__u32 turn = 0; may_have_more_rules_than(turn) && (call); turn++) {                   \
	}

INLINE void rule_set_copy(struct rule_set *set, const struct rule_set *from)
{
	FOR_EACH_WORD(i, set->words[i] = from->words[i]);
}

INLINE void rule_set_intersect(struct rule_set *set, const struct rule_set *a,
			       const struct rule_set *b)
{
	FOR_EACH_WORD(i, set->words[i] = a->words[i] & b->words[i]);
}

INLINE void rule_set_keep(struct rule_set *set, const struct rule_set *others)
{
	rule_set_intersect(set, set, others);
}

INLINE bool rule_sets_meet(const struct rule_set *a, const struct rule_set *b)
{
	__u64 common = 0;

	FOR_EACH_WORD(i, common |= a->words[i] & b->words[i]);
	return common;
}

INLINE bool rule_set_is_empty(const struct rule_set *set)
{
	return !rule_sets_meet(set, set);
}

INLINE void rule_set_remove(struct rule_set *set, __u32 index)
{
	set->words[bounded(index / 64, RULE_SET_WORDS)] &= ~(1ull << index % 64);
}

/* Which bit is the lowest one set: each 6-bit window of the multiplier is different. */
INLINE __u32 lowest_bit(__u64 word)
{
	static const __u8 positions[64] = {
		0,  1,	2,  7,	3,  13, 8,  19, 4,  25, 14, 28, 9,  34, 20, 40,
		5,  17, 26, 38, 15, 46, 29, 48, 10, 31, 35, 54, 21, 50, 41, 57,
		63, 6,	12, 18, 24, 27, 33, 39, 16, 37, 45, 47, 30, 53, 49, 56,
		62, 11, 23, 32, 36, 44, 52, 55, 61, 22, 43, 51, 60, 42, 59, 58,
	};
	__u64 bit = word & -word;

	/*
	 * Else clang 17 sees a count of trailing zeroes, and crashes for want of that instruction.
	 */
	opaque(bit);
	return positions[bit * 0x0218a392cd3d5dbf >> 58];
}

/* Removes the first rule of a set that is not empty, and returns its index. */
INLINE __u32 rule_set_pop(struct rule_set *set)
{
	__u64 at = 0, word;

	if (!HAS(FEATURE_SEVERAL_RULES)) {
		set->words[0] = 0;
		return 0;
	}
	if (HAS(FEATURE_OVER_64_RULES)) {
		__u64 all_empty = 1;

		FOR_EACH_WORD(i, at += all_empty &= ~sign_mask(set->words[i] | -set->words[i]));
		at = bounded(at, RULE_SET_WORDS);
	}
	word = set->words[at];
	set->words[at] = word & (word - 1);
	return (__u32)bounded(64 * at + lowest_bit(word), MAX_RULES);
}
