/*
 * Sliding windows. The token clock jumps by WINDOW_JUMP at the end of each slot of time, so a key's
 * debt has two parts:
 *
 *   63                           48 47                     3 2      1       0
 *   +------------------------------+------------------------+--------+-------+---------+
 *   | jumps until all has run out  | the window's sum       | locked | fresh | refused |
 *   +------------------------------+------------------------+--------+-------+---------+
 *
 * Within a slot a packet only adds to the sum. The first one of a later slot rolls the window, and
 * needs the extension, which has the counts of the slots before the newest, newest first.
 */
#pragma once

#include "algo/request.h"

#define WINDOW_JUMP	 (1ull << 48)
#define WINDOW_MAX_SLOTS 60
#define WINDOW_FRESH	 TAT_ESTIMATED /* all of the sum is from one slot; the extension is stale */

INLINE __u64 window_sum(__u64 debt)
{
	return debt % WINDOW_JUMP & ~(TAT_FLAGS | TAT_LOCKED);
}

/* The TAT of a key whose newest slot is the present one. */
INLINE __u64 window_tat(const struct request *req, __u64 sum)
{
	return req->now_tokens + (req->rule->slots - 1ull) * WINDOW_JUMP + sum;
}

/* Slots since the key's newest. Negative if a CPU with a newer clock has rolled the window. */
INLINE __s64 window_age(const struct request *req)
{
	__u64 debt = request_debt(req);

	return debt ? req->rule->slots - 1ll - (__s64)(debt / WINDOW_JUMP) : 0;
}

/* The count of the slot that lies `index` + 1 before the newest. */
INLINE __u64 window_older(const struct request *req, __u64 index)
{
	return extension_read(req, index) & sign_mask((req->seen & WINDOW_FRESH) - 1);
}

/* What the newest `slots` hold, of a window with this sum. The key must have an extension. */
INLINE __u64 window_newest(const struct request *req, __u64 sum, __u64 slots)
{
	for (__u64 i = 0; i < WINDOW_MAX_SLOTS && is_below(i, req->extension.words); i++)
		sum -= window_older(req, slots - 1 + i);
	return sum;
}

/* Moves the counts of a window with this sum back by `age` slots. Returns what is left in it. */
GLOBAL __u64 window_shift(EXTENSION_PARAMETERS, __u64 sum, __u64 age)
{
	struct request req = EXTENSION_REQUEST;
	__u64 newest, left = 0;

	if (!page)
		return 0;
	newest = window_newest(&req, sum, 1);
	for (__u64 done = 0; done < WINDOW_MAX_SLOTS && is_below(done, req.extension.words);
	     done++) {
		__u64 index = req.extension.words - 1 - done;
		__u64 was_newest = sign_mask(((index + 1) ^ age) - 1);
		__u64 count = window_older(&req, index - age) | (newest & was_newest);

		WRITE_ONCE(*extension_word(&req, index), count);
		left += count;
	}
	return window_sum(left);
}

/* Makes the present slot the key's newest, and forgets those that have left the window. */
INLINE bool window_roll(struct request *req)
{
	__s64 age = window_age(req);
	__u64 sum;

	if (likely(age <= 0))
		return true;
	if (!request_lock(req))
		return false;
	sum = window_shift(EXTENSION_ARGUMENTS(req), window_sum(request_debt(req)), (__u64)age);
	req->next = sum ? window_tat(req, sum) | (req->seen & TAT_REFUSED) : req->now_tokens;
	return request_store(req);
}

INLINE enum take_outcome sliding_window_take(struct request *req)
{
	__u64 debt;

	if (!window_roll(req))
		return OUTCOME_RETRY;
	debt = request_debt(req);
	if (!limit_admits(req->limit, window_sum(debt), req->cost))
		return OUTCOME_REFUSED;
	req->next = debt ? req->seen + req->cost : window_tat(req, req->cost) | WINDOW_FRESH;
	return OUTCOME_ADMITTED;
}

/*
 * The slots that last until the debt's end come to hold its tokens. What they lack is first taken
 * from older ones. Another host's slots may turn a little sooner or later, so the nearest edge
 * counts.
 */
INLINE bool sliding_window_raise(struct request *req, const struct job_debt *debt)
{
	__u64 end = token_clock(req->limit, debt->until_ns + req->limit->window_ns / 2);
	__u64 jumps = tat_ahead(end, req->now_tokens) / WINDOW_JUMP, held, sum;
	__u64 slots = subtract_or_zero(req->rule->slots, jumps) + 1;

	if (!req->extension.page || !window_roll(req) || window_age(req))
		return false;
	req->next = jumps && !request_debt(req) ? window_tat(req, 0) | WINDOW_FRESH : req->seen;
	if (!request_store(req))
		return false;
	if (!jumps || window_newest(req, window_sum(request_debt(req)), slots) >= debt->tokens)
		return true;
	if (!request_lock(req))
		return false;
	held = window_newest(req, window_sum(request_debt(req)), 1);
	sum = larger(held, debt->tokens & sign_mask(slots - 2));
	for (__u64 i = 0; i < WINDOW_MAX_SLOTS && is_below(i, req->extension.words); i++) {
		__u64 newer = sum;

		held += window_older(req, i);
		sum = larger(held, debt->tokens & sign_mask(slots - 3 - i));
		WRITE_ONCE(*extension_word(req, i), sum - newer);
	}
	req->next = window_tat(req, sum) | (req->seen & TAT_REFUSED);
	return true;
}
