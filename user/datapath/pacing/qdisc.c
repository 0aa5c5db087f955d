#include "datapath/pacing/qdisc.h"

#include <errno.h>
#include <linux/gen_stats.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Packets with no connected socket share flows by hash, and wait for each other in one. */
#define FQ_HASHED_FLOWS 65536
#define FQ_BUCKETS_LOG	13

static uint32_t option(const struct nlattr *options, uint16_t type)
{
	const struct nlattr *found = netlink_nested(options, type);

	return found ? mnl_attr_get_u32(found) : 0;
}

static int add_qdisc(const struct nlmsghdr *message, void *qdiscs)
{
	const struct tcmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *kind = netlink_attribute(message, sizeof(*header), TCA_KIND);
	const struct nlattr *options = netlink_attribute(message, sizeof(*header), TCA_OPTIONS);
	const struct nlattr *queue = netlink_nested(
		netlink_attribute(message, sizeof(*header), TCA_STATS2), TCA_STATS_QUEUE);
	struct qdisc *qdisc = vector_add((qdisc_list *)qdiscs);

	qdisc->ifindex = (uint32_t)header->tcm_ifindex;
	qdisc->handle = header->tcm_handle;
	qdisc->parent = header->tcm_parent;
	snprintf(qdisc->kind, sizeof(qdisc->kind), "%s", kind ? mnl_attr_get_str(kind) : "");
	if (!strcmp(qdisc->kind, "fq"))
		qdisc->size = (struct fq_size){option(options, TCA_FQ_PLIMIT),
					       option(options, TCA_FQ_FLOW_PLIMIT),
					       option(options, TCA_FQ_HORIZON)};
	if (queue) {
		const struct gnet_stats_queue *figures = mnl_attr_get_payload(queue);

		qdisc->waiting = figures->qlen;
		qdisc->dropped = figures->drops;
	}
	return MNL_CB_OK;
}

int qdisc_list_all(qdisc_list *qdiscs, struct error *err)
{
	struct tcmsg header = {0};
	int code = netlink_dump(NETLINK_ROUTE, RTM_GETQDISC, &header, sizeof(header), add_qdisc,
				qdiscs);

	return code ? error_system(err, code, "cannot list the qdiscs") : 0;
}

void qdisc_list_free(qdisc_list *qdiscs)
{
	free(qdiscs->items);
}

struct qdisc qdisc_at(const qdisc_list *qdiscs, uint32_t ifindex, uint32_t parent)
{
	for (size_t i = 0; i < qdiscs->count; i++)
		if (qdiscs->items[i].ifindex == ifindex && qdiscs->items[i].parent == parent)
			return qdiscs->items[i];
	return (struct qdisc){.ifindex = ifindex, .parent = parent};
}

bool qdisc_is_own(const struct qdisc *qdisc)
{
	return qdisc->handle == QDISC_OWN_HANDLE &&
	       (!strcmp(qdisc->kind, "fq") || !strcmp(qdisc->kind, "mq"));
}

static bool qdisc_is_below(const struct qdisc *qdisc, const struct qdisc *root)
{
	return qdisc->ifindex == root->ifindex && TC_H_MAJ(qdisc->parent) == root->handle;
}

static struct nlmsghdr *about(struct netlink_buffer *buffer, uint16_t type, uint16_t flags,
			      uint32_t ifindex, uint32_t parent)
{
	struct tcmsg header = {.tcm_ifindex = (int)ifindex,
			       .tcm_handle = parent == TC_H_ROOT ? QDISC_OWN_HANDLE : 0,
			       .tcm_parent = parent};

	return netlink_begin(buffer, type, flags, &header, sizeof(header));
}

/* `old` is what is in that place now. */
static int put_fq(const struct qdisc *old, struct fq_size size, bool force, struct error *err)
{
	struct netlink_buffer buffer;
	struct nlmsghdr *request =
		about(&buffer, RTM_NEWQDISC, NLM_F_CREATE | (force ? NLM_F_REPLACE : 0),
		      old->ifindex, old->parent);
	struct nlattr *options;
	int code;

	if ((qdisc_is_own(old) || old->parent != TC_H_ROOT) &&
	    !memcmp(&old->size, &size, sizeof(size)))
		return 0;
	mnl_attr_put_strz(request, TCA_KIND, "fq");
	options = mnl_attr_nest_start(request, TCA_OPTIONS);
	mnl_attr_put_u32(request, TCA_FQ_PLIMIT, size.packets);
	mnl_attr_put_u32(request, TCA_FQ_FLOW_PLIMIT, size.flow_packets);
	mnl_attr_put_u32(request, TCA_FQ_HORIZON, size.horizon_us);
	mnl_attr_put_u32(request, TCA_FQ_ORPHAN_MASK, FQ_HASHED_FLOWS - 1);
	mnl_attr_put_u32(request, TCA_FQ_BUCKETS_LOG, FQ_BUCKETS_LOG);
	mnl_attr_nest_end(request, options);
	code = netlink_ask(request, NULL, NULL);
	if (code == -ENOENT)
		return error_set(err, -EOPNOTSUPP, "this kernel has no fq qdisc (sch_fq)");
	return code ? error_system(err, code, "cannot add an fq qdisc") : 0;
}

/* The kernel's own mq has no handle by which its children could be replaced. */
static int put_mq(uint32_t ifindex, struct error *err)
{
	struct netlink_buffer buffer;
	struct nlmsghdr *request = about(&buffer, RTM_NEWQDISC, NLM_F_CREATE, ifindex, TC_H_ROOT);
	int code;

	mnl_attr_put_strz(request, TCA_KIND, "mq");
	code = netlink_ask(request, NULL, NULL);
	return code ? error_system(err, code, "cannot add an mq qdisc") : 0;
}

int qdisc_put_own(const qdisc_list *qdiscs, const struct qdisc *root, struct fq_size size,
		  bool force, struct error *err)
{
	uint32_t queues = 0;
	int code;

	if (strcmp(root->kind, "mq") != 0)
		return put_fq(root, size, force, err);
	for (size_t i = 0; i < qdiscs->count; i++)
		queues += qdisc_is_below(&qdiscs->items[i], root);
	/* The queues share the room, but any of them may get all of one key's packets. */
	size.packets = MAX(size.packets / MAX(queues, 1), size.flow_packets);
	code = qdisc_is_own(root) ? 0 : put_mq(root->ifindex, err);
	for (uint32_t queue = 1; queue <= queues && !code; queue++) {
		struct qdisc old =
			qdisc_at(qdiscs, root->ifindex, TC_H_MAKE(QDISC_OWN_HANDLE, queue));

		code = put_fq(&old, size, true, err);
	}
	if (code && !qdisc_is_own(root))
		qdisc_remove_own(root->ifindex);
	return code;
}

void qdisc_remove_own(uint32_t ifindex)
{
	CLEANUP(qdisc_list_free) qdisc_list qdiscs = {0};
	struct netlink_buffer buffer;
	struct error ignored;
	struct qdisc root;

	qdisc_list_all(&qdiscs, &ignored);
	root = qdisc_at(&qdiscs, ifindex, TC_H_ROOT);
	if (qdisc_is_own(&root))
		netlink_ask(about(&buffer, RTM_DELQDISC, 0, ifindex, TC_H_ROOT), NULL, NULL);
}
