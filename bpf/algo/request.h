/*
 * What an algorithm is given, and what it answers. The headers in this folder call no helper and
 * touch no map, so the controller compiles them too, to read keys back by the same arithmetic.
 *
 * An algorithm NAME has these functions:
 *
 *   NAME_take(req)    says whether a packet fits. If it does and `charging` is set, it leaves the
 *                     key's next TAT in `next`, which the caller stores. A new key comes with a TAT
 *                     that has run out, and with no extension.
 *   NAME_raise(req, debt)  sets `next` so that the key has used at least what a fleet says.
 */
#pragma once

#include "weir/state.h"

enum take_outcome {
	OUTCOME_ADMITTED,
	OUTCOME_REFUSED,
	OUTCOME_RETRY,	     /* another CPU got in the way, or the key must first get a slot */
	OUTCOME_NEEDS_CLOCK, /* the cached clock cannot settle it */
};

/* The words that a slot has beside its TAT. */
struct extension {
	struct extension_page *page; /* NULL if there are none */
	__u32 first;
	__u32 words;
};

/* One packet before one key of one limit. */
struct request {
	const struct rule_config *rule;
	const struct limit *limit; /* the rule's own, or an override's */
	struct check *check;
	__u64 cost;    /* in tokens */
	__u64 reserve; /* the tokens of a token bucket that this packet must leave for others */
	__u64 now_ns;
	__u64 now_tokens;
	bool charging; /* else the packet only asks */

	__u64 *tat;
	__u64 seen; /* what *tat was */
	__u64 next;
	__u32 tag;
	struct extension extension;
};

INLINE __u64 request_debt(const struct request *req)
{
	return tat_debt(req->limit, req->seen, req->now_tokens);
}

INLINE __u64 *extension_word(const struct request *req, __u64 index)
{
	return &req->extension.page
			->words[bounded(req->extension.first + index, EXTENSION_PAGE_WORDS)];
}

/*
 * A loop over an extension is a GLOBAL function, or the verifier would walk it for each way that
 * leads there. Such a function can be given no request, and makes do with these parts of one.
 */
#define EXTENSION_PARAMETERS struct extension_page *page, __u64 first_and_words, __u64 seen
#define EXTENSION_ARGUMENTS(req)                                                                   \
	(req)->extension.page, (__u64)(req)->extension.first << 32 | (req)->extension.words,       \
		(req)->seen
#define EXTENSION_REQUEST                                                                          \
	{                                                                                          \
		.extension = {page, (__u32)(first_and_words >> 32), (__u32)first_and_words},       \
		.seen = seen                                                                       \
	}

/* For loops. From a plain comparison the verifier would learn the size, and go on from each. */
INLINE bool is_below(__u64 index, __u64 count)
{
	return sign_mask(index - count);
}

/* Words past the end read as 0, and so do those at a negative index. */
INLINE __u64 extension_read(const struct request *req, __u64 index)
{
	return READ_ONCE(*extension_word(req, index)) & sign_mask(index - req->extension.words) &
	       ~sign_mask(index);
}

/* Makes the extension this CPU's until the caller stores `next`. False after a race. */
INLINE bool request_lock(struct request *req)
{
	if (!req->extension.page || !compare_and_swap(req->tat, req->seen, req->seen | TAT_LOCKED))
		return false;
	req->seen |= TAT_LOCKED;
	return true;
}

/* Stores `next`, and goes on from there. False if the TAT is no longer as it was seen. */
INLINE bool request_store(struct request *req)
{
	if (req->next != req->seen && !compare_and_swap(req->tat, req->seen, req->next))
		return false;
	req->seen = req->next;
	return true;
}
