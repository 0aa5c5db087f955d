/*
 * Sliding logs. The token clock runs LOG_SPAN in a period, and the TAT is when the newest packet
 * runs out. The extension has, newest first, how much life each packet before it had left then.
 *
 *   63              10 9       3 2        1       0
 *   +-----------------+---------+--------+-------+---------+
 *   | reading         | packets | locked | fresh | refused |
 *   +-----------------+---------+--------+-------+---------+
 */
#pragma once

#include "algo/request.h"

#define LOG_SPAN	  (1ull << 52)
#define LOG_MAX_PACKETS	  EXTENSION_MAX_WORDS
#define LOG_TAT_BITS	  0x3ffull
#define LOG_PACKETS_SHIFT 3
#define LOG_FRESH	  TAT_ESTIMATED /* all packets came at once; the extension is stale */

/* How many packets the log holds. The oldest may have run out since. */
INLINE __u64 log_packets(const struct request *req)
{
	return (req->seen & LOG_TAT_BITS) >> LOG_PACKETS_SHIFT;
}

/* What is left of the newest packet's life. */
INLINE __u64 log_newest_life(const struct request *req)
{
	__u64 life =
		tat_debt(req->limit, req->seen & ~LOG_TAT_BITS, req->now_tokens & ~LOG_TAT_BITS);

	return life < LOG_SPAN ? life : LOG_SPAN;
}

/* The same for the packet that has `newer` packets after it. The key must have an extension. */
INLINE __u64 log_life(const struct request *req, __u64 newer, __u64 newest_life)
{
	__u64 is_logged = sign_mask((req->seen & LOG_FRESH) - 1) & sign_mask(-newer);
	__u64 lag = (LOG_SPAN - extension_read(req, newer - 1)) & is_logged;

	return subtract_or_zero(newest_life, lag) & sign_mask(newer - log_packets(req));
}

INLINE __u64 log_tat(const struct request *req, __u64 newest_life, __u64 packets)
{
	packets = packets < LOG_MAX_PACKETS ? packets : LOG_MAX_PACKETS;
	return ((req->now_tokens & ~LOG_TAT_BITS) + newest_life) | packets << LOG_PACKETS_SHIFT;
}

/* Shifts the log by `added` packets that come now. Returns how many before the newest are alive. */
GLOBAL __u64 log_shift(EXTENSION_PARAMETERS, __u64 added, __u64 newest_life)
{
	struct request req = EXTENSION_REQUEST;
	__u64 last = log_packets(&req) + added - 1, alive = 0;

	last = last < req.extension.words ? last : req.extension.words;
	for (__u64 done = 0; page && done < LOG_MAX_PACKETS && is_below(done, last); done++) {
		__u64 newer = last - done, is_new = sign_mask(newer - added);
		__u64 life = (LOG_SPAN & is_new) |
			     (log_life(&req, newer - added, newest_life) & ~is_new);

		WRITE_ONCE(*extension_word(&req, newer - 1), life);
		alive -= sign_mask(-life);
	}
	return alive;
}

INLINE void log_append(struct request *req, __u64 added, __u64 newest_life)
{
	__u64 alive = log_shift(EXTENSION_ARGUMENTS(req), added, newest_life);

	req->next = log_tat(req, LOG_SPAN, alive + 1) | (req->seen & TAT_REFUSED);
	/* A CPU with a newer clock has logged a packet, and the TAT must not go back. */
	if (newest_life == LOG_SPAN)
		req->next = (req->seen & ~LOG_TAT_BITS) | (req->next & LOG_TAT_BITS);
}

/* More packets than the log holds pass when it is empty. */
INLINE enum take_outcome sliding_log_take(struct request *req)
{
	__u64 room = subtract_or_zero(req->limit->burst, req->cost) >> COUNT_SHIFT;
	__u64 newest_life = log_newest_life(req), added = req->cost >> COUNT_SHIFT;

	if (!limit_admits(req->limit, 0, req->cost))
		return OUTCOME_REFUSED;
	if (!newest_life || !req->extension.page) {
		req->next = log_tat(req, LOG_SPAN, added) | LOG_FRESH;
		return OUTCOME_ADMITTED;
	}
	if (room < log_packets(req) && log_life(req, room, newest_life))
		return READ_ONCE(*req->tat) == req->seen ? OUTCOME_REFUSED : OUTCOME_RETRY;
	if (!req->charging)
		return OUTCOME_ADMITTED;
	if (!request_lock(req))
		return OUTCOME_RETRY;
	log_append(req, added, newest_life);
	return OUTCOME_ADMITTED;
}

/* As many of the newest packets as the debt has come to last until its end. */
INLINE bool sliding_log_raise(struct request *req, const struct job_debt *debt)
{
	__u64 life = tat_ahead(token_clock(req->limit, debt->until_ns), req->now_tokens);
	__u64 packets = debt->tokens >> COUNT_SHIFT, old_newest = log_newest_life(req), newest;

	life = life < LOG_SPAN ? life & ~LOG_TAT_BITS : LOG_SPAN;
	req->next = req->seen;
	if (!req->extension.page)
		return false;
	if (!packets || log_life(req, packets - 1, old_newest) >= life)
		return true;
	if (!request_lock(req))
		return false;
	newest = larger(old_newest, life);
	for (__u64 i = 0; i < LOG_MAX_PACKETS && is_below(i, req->extension.words); i++)
		WRITE_ONCE(*extension_word(req, i),
			   LOG_SPAN - newest +
				   larger(log_life(req, i + 1, old_newest),
					  life & sign_mask(i + 1 - packets)));
	req->next =
		log_tat(req, newest, larger(packets, log_packets(req))) | (req->seen & TAT_REFUSED);
	return true;
}
