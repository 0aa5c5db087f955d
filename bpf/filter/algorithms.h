/*
 * Runs a rule's algorithm on one TAT: gives it the time and the extension, and stores its result.
 */
#pragma once

#include "algo/connlimit.h"
#include "algo/leaky_bucket.h"
#include "algo/sliding_log.h"
#include "algo/sliding_window.h"
#include "algo/token_bucket.h"
#include "algo/warm_up.h"
#include "filter/overrides.h"

/* Stands for the slot of a key that has none yet. */
#define NO_SLOT 0xffffffffu

INLINE struct extension extension_find(const struct rule_tables *tables, __u32 slot)
{
	struct extension extension = {.words = tables->extension_words};
	__u32 per_page;

	if (!extension.words || slot == NO_SLOT)
		return extension;
	per_page = extensions_a_page(extension.words);
	extension.page = inner_at(&weir_extensions, tables->extensions.id, slot / per_page);
	extension.first = slot % per_page * extension.words;
	return extension;
}

INLINE void request_set_time(struct request *req, __u64 now_ns)
{
	req->now_ns = now_ns;
	req->now_tokens = token_clock(req->limit, now_ns);
}

/*
 * Makes the request's time exact. A TAT that is too far ahead may be from a CPU with a newer clock.
 */
INLINE void request_read_clock(struct request *req, struct cpu_clock *clock)
{
	const struct limit *limit = req->limit;
	bool is_fixed_window = limit->window_ns && !(limit->flags & LIMIT_COUNTS);

	if (clock->exact && likely(tat_ahead(req->seen, req->now_tokens) <=
				   (is_fixed_window ? limit->burst : limit->max_debt)))
		return;
	clock_read(clock);
	request_set_time(req, clock->now_ns);
}

/* A flood writes this once, and then only reads. */
INLINE void tat_mark_refused(const struct request *req)
{
	if (unlikely(!(req->seen & TAT_REFUSED)))
		compare_and_swap(req->tat, req->seen, req->seen | TAT_REFUSED);
}

/* Leaves in req->next what a token bucket or a fixed window makes of the packet. */
INLINE enum take_outcome bucket_decide(struct request *req, struct cpu_clock *clock)
{
	if (likely(clock_may_lag(clock))) {
		enum take_outcome outcome = token_bucket_take_cached(req);

		if (likely(outcome != OUTCOME_NEEDS_CLOCK))
			return outcome;
	}
	request_read_clock(req, clock);
	return token_bucket_take(req);
}

#define ALGORITHM_IS(NAME, rule)                                                                   \
	(HAS(FEATURE_ALGORITHM(ALGORITHM_##NAME)) && (rule)->algorithm == ALGORITHM_##NAME)

INLINE enum take_outcome other_algorithm_decide(struct request *req)
{
#define TAKE(NAME, name, word)                                                                     \
	if (ALGORITHM_IS(NAME, req->rule))                                                         \
		return name##_take(req);
	OTHER_ALGORITHMS(TAKE)
#undef TAKE
	return OUTCOME_REFUSED;
}

INLINE bool algorithm_raise(struct request *req, const struct job_debt *debt)
{
#define RAISE(NAME, name, word)                                                                    \
	if (ALGORITHM_IS(NAME, req->rule))                                                         \
		return name##_raise(req, debt) && request_store(req);
	OTHER_ALGORITHMS(RAISE)
#undef RAISE
	return token_bucket_raise(req, debt) && request_store(req);
}

/*
 * Asks one of the other algorithms about the slot in cpu->slot, or charges it. Returns an enum
 * take_outcome, and leaves the next TAT in cpu->slot.tat. For NO_SLOT it stores nothing.
 */
INLINE int other_algorithm_take(struct cpu_state *cpu, const struct rule_config *rule,
				const struct limit *limit, __u64 *tat, struct check *check)
{
	struct request req = {.rule = rule, .limit = limit, .check = check, .tat = tat};
	enum take_outcome outcome;

	req.seen = cpu->slot.tat;
	req.cost = cpu->slot.cost;
	req.tag = cpu->slot.tag;
	if (tat_is_locked(rule, req.seen))
		return OUTCOME_RETRY;
	req.extension = extension_find(&rule->tables, cpu->slot.number);
	request_set_time(&req, cpu->clock.now_ns);
	/* A key that is being refused is first asked by the cached clock. */
	if (!clock_may_lag(&cpu->clock) || !may_refuse_on_cached_clock(&req))
		request_read_clock(&req, &cpu->clock);
	req.charging = cpu->clock.exact && cpu->slot.charging;

	outcome = other_algorithm_decide(&req);
	if (outcome == OUTCOME_REFUSED)
		req.next = (req.seen | TAT_REFUSED) & ~(req.extension.words ? TAT_LOCKED : 0);
	cpu->slot.tat = req.next;
	if (outcome == OUTCOME_RETRY || cpu->slot.number == NO_SLOT)
		return (int)outcome;
	if (outcome == OUTCOME_REFUSED) {
		request_store(&req);
		return OUTCOME_REFUSED;
	}
	if (!cpu->clock.exact) {
		clock_read(&cpu->clock);
		return OUTCOME_RETRY;
	}
	if (!req.charging)
		return OUTCOME_ADMITTED;
	/* What has gone into an extension cannot be refunded. */
	check->before = tat_is_locked(rule, req.seen) ? req.next : req.seen;
	check->after = req.next;
	return request_store(&req) ? OUTCOME_ADMITTED : OUTCOME_RETRY;
}
