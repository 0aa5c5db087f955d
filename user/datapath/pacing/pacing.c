#include "datapath/pacing/pacing.h"

#include <errno.h>
#include <linux/pkt_sched.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "datapath/attach/interfaces.h"
#include "datapath/attach/owner.h"
#include "datapath/pacing/backlog.h"
#include "datapath/pacing/ifb.h"

/* A failed try may make and delete a device. That link event would trigger a retry at once. */
#define RETRY_NS NS_PER_SECOND

/* The inputs of one pass over all interfaces. */
struct round {
	const struct hooks *hooks;
	const struct attach_spec *spec;
	bool only_grow; /* another policy is still in force */
	qdisc_list qdiscs;
	struct backlog backlogs[POLICY_MAX_RULES];
};

/* A summary of all the egress qdiscs of an interface. */
struct qdisc_summary {
	struct qdisc root;
	char other[16]; /* a kind that is neither fq nor mq, or "" */
	bool chosen;	/* by the operator */
	struct fq_size least;
	uint32_t room; /* for packets, in all its queues */
};

static bool is_default(const struct qdisc *qdisc)
{
	static const char *const kinds[] = {"noqueue", "pfifo_fast", "fq_codel", "fq", "mq"};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (!strcmp(qdisc->kind, kinds[i]))
			return !qdisc->handle;
	return false;
}

static struct qdisc_summary summarize(const qdisc_list *qdiscs, uint32_t ifindex)
{
	struct qdisc_summary summary = {.root = qdisc_at(qdiscs, ifindex, TC_H_ROOT)};
	struct fq_size *least = &summary.least;

	if (*summary.root.kind)
		*least = (struct fq_size){UINT32_MAX, UINT32_MAX, UINT32_MAX};
	for (size_t i = 0; i < qdiscs->count; i++) {
		const struct qdisc *qdisc = &qdiscs->items[i];

		if (qdisc->ifindex != ifindex || qdisc->parent == TC_H_INGRESS)
			continue;
		summary.chosen |= !is_default(qdisc) && !qdisc_is_own(&summary.root);
		if (!strcmp(qdisc->kind, "mq"))
			continue;
		if (strcmp(qdisc->kind, "fq") != 0 && !*summary.other)
			memcpy(summary.other, qdisc->kind, sizeof(summary.other));
		summary.room += qdisc->size.packets;
		least->packets = MIN(least->packets, qdisc->size.packets);
		least->flow_packets = MIN(least->flow_packets, qdisc->size.flow_packets);
		least->horizon_us = MIN(least->horizon_us, qdisc->size.horizon_us);
	}
	return summary;
}

static bool holds(struct fq_size size, struct fq_size need)
{
	return size.packets >= need.packets && size.flow_packets >= need.flow_packets &&
	       size.horizon_us >= need.horizon_us;
}

static int put_own(const struct round *round, const struct qdisc_summary *summary,
		   const struct backlog *backlog, bool force, struct error *err)
{
	struct fq_size size = backlog_ample_size(backlog);

	if (backlog->least_packets > BACKLOG_MAX_PACKETS)
		return error_set(err, -E2BIG,
				 "rate x max-delay is %llu packets, and weir's queue holds at most "
				 "%u; lower max-delay",
				 (unsigned long long)backlog->least_packets, BACKLOG_MAX_PACKETS);
	if (round->only_grow && qdisc_is_own(&summary->root))
		size = (struct fq_size){MAX(size.packets, summary->room),
					MAX(size.flow_packets, summary->least.flow_packets),
					MAX(size.horizon_us, summary->least.horizon_us)};
	return qdisc_put_own(&round->qdiscs, &summary->root, size, force, err);
}

static int set_up_outbound(const struct round *round, uint32_t ifindex,
			   const struct backlog *backlog, struct error *err)
{
	struct qdisc_summary summary = summarize(&round->qdiscs, ifindex);
	struct fq_size need = backlog_least_size(backlog);

	if (!qdisc_is_own(&summary.root) && holds(summary.least, need))
		return 0;
	if (!summary.chosen)
		return put_own(round, &summary, backlog, false, err);
	if (*summary.other)
		return error_set(err, -EEXIST,
				 "it needs the fq qdisc, and weir does not replace the %s that is "
				 "there; remove that, or use algorithm: token-bucket",
				 summary.other);
	return error_set(
		err, -ENOBUFS,
		"its fq qdisc, which weir does not change, needs a limit and flow_limit of "
		"at least %u and a horizon of %u ms; raise them, or lower max-delay",
		need.flow_packets, howmany(need.horizon_us, 1000));
}

static int set_up_inbound(const struct round *round, struct hook hook, struct pacing *pacing,
			  const struct backlog *backlog, struct error *err)
{
	int ifb_index = ifb_open(hook.ifindex, err), code;
	struct qdisc_summary summary;

	if (ifb_index < 0)
		return ifb_index;
	summary = summarize(&round->qdiscs, (uint32_t)ifb_index);
	if ((code = put_own(round, &summary, backlog, true, err)))
		return code;
	if (pacing->has_own_filter && ifb_is_fed(hook.ifindex, (uint32_t)ifb_index))
		return 0;
	code = ifb_feed(hook, (uint32_t)ifb_index, round->hooks->roots.fds[ROOT_PACER], err);
	pacing->has_own_filter = !code;
	return code;
}

static bool is_for(const struct rule *rule, const struct interface_info *info)
{
	return !rule->interfaces.count || (info && interface_is_among(info, &rule->interfaces));
}

static struct backlog backlog_at(const struct round *round, uint32_t ifindex,
				 enum direction direction)
{
	const struct interface_info *info = interface_info_find(round->hooks->global, ifindex);
	const struct policy *policy = round->spec->policy;
	struct backlog sum = {0};

	for (size_t i = 0; i < policy->rules.count; i++)
		if (policy->rules.items[i].direction == direction &&
		    is_for(&policy->rules.items[i], info))
			backlog_add(&sum, &round->backlogs[i]);
	return sum;
}

static int set_up_queue(const struct round *round, struct attachment *attachment,
			enum direction direction, struct error *err)
{
	struct hook hook = {round->hooks->folder, attachment->ifindex, HOOK_EGRESS};
	struct backlog backlog = backlog_at(round, hook.ifindex, direction);
	struct pacing *pacing = &attachment->pacing[direction];
	bool inbound = direction == INBOUND;
	int code = 0;

	if (backlog.least_packets) {
		pacing->wanted = true;
		code = inbound ? set_up_inbound(round, hook, pacing, &backlog, err)
			       : set_up_outbound(round, hook.ifindex, &backlog, err);
	}
	/* A half-built ifb redirect would drop every packet sent into it, so it is removed too. */
	if (!round->only_grow && pacing->wanted && (!backlog.least_packets || (code && inbound))) {
		if (inbound)
			ifb_remove(hook);
		else
			qdisc_remove_own(hook.ifindex);
		pacing->wanted = code != 0;
	}
	return code ? error_wrap(err, code, "cannot pace %s packets on %s",
				 inbound ? "inbound" : "outbound", attachment->name)
		    : 0;
}

static void round_end(struct round *round)
{
	qdisc_list_free(&round->qdiscs);
}

static int round_begin(struct round *round, struct error *err)
{
	const struct policy *policy = round->spec->policy;

	for (size_t i = 0; i < policy->rules.count; i++)
		round->backlogs[i] = backlog_of_rule(&policy->rules.items[i]);
	return round->spec->features & FEATURE_PACING ? qdisc_list_all(&round->qdiscs, err) : 0;
}

int pacing_add(struct hooks *hooks, const interface_list *interfaces,
	       const struct attach_spec *spec, struct error *err)
{
	CLEANUP(round_end) struct round round = {.hooks = hooks, .spec = spec, .only_grow = true};
	int code = round_begin(&round, err);

	for (size_t i = 0; i < interfaces->count && !code; i++) {
		struct attachment *attachment = hooks_attachment(hooks, interfaces->items[i].index);

		for (enum direction way = INBOUND; attachment && way <= OUTBOUND && !code; way++) {
			struct pacing *pacing = &attachment->pacing[way];

			pacing->retry_ns = 0;
			code = set_up_queue(&round, attachment, way, err);
			/* A problem that was there before must not block every other change. */
			if (code && !strcmp(pacing->problem, err->text))
				code = 0;
		}
	}
	return code;
}

static void follow(const struct round *round, struct attachment *attachment,
		   enum direction direction)
{
	struct pacing *pacing = &attachment->pacing[direction];
	struct error err;

	if (boot_ns() < pacing->retry_ns)
		return;
	if (!set_up_queue(round, attachment, direction, &err)) {
		*pacing->problem = '\0';
		return;
	}
	if (strcmp(pacing->problem, err.text) != 0)
		log_line("degraded: %s", err.text);
	snprintf(pacing->problem, sizeof(pacing->problem), "%.*s", (int)sizeof(pacing->problem) - 1,
		 err.text);
	pacing->retry_ns = boot_ns() + RETRY_NS;
}

void pacing_follow(struct hooks *hooks, const struct attach_spec *spec)
{
	CLEANUP(round_end) struct round round = {.hooks = hooks, .spec = spec};
	struct error err;

	if (round_begin(&round, &err)) {
		log_line("%s", err.text);
		return;
	}
	for (size_t i = 0; i < hooks->attached.count; i++) {
		follow(&round, &hooks->attached.items[i], INBOUND);
		follow(&round, &hooks->attached.items[i], OUTBOUND);
	}
}

void pacing_remove(struct hook hook)
{
	struct error ignored;

	/* A stale hook's ifindex may since have gone to an interface of another instance. */
	if (!hook_is_live(hook) && owner_check_free(hook.folder, hook.ifindex, &ignored))
		return;
	qdisc_remove_own(hook.ifindex);
	ifb_remove(hook);
}

bool pacing_queue(const qdisc_list *qdiscs, uint32_t ifindex, enum direction direction,
		  struct qdisc *queue)
{
	struct qdisc_summary summary =
		summarize(qdiscs, direction == INBOUND ? ifb_find(ifindex) : ifindex);

	*queue = summary.root;
	queue->size.packets = summary.room;
	return summary.least.packets > 0;
}
