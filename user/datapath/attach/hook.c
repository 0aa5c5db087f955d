#include "datapath/attach/hook.h"

#include <errno.h>
#include <linux/if_link.h>
#include <linux/pkt_sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "datapath/attach/driver.h"
#include "datapath/pacing/qdisc.h"

/* From Linux 6.6, which the headers that weir builds with may not know. */
#define ATTACH_TCX_INGRESS 46
#define ATTACH_TCX_EGRESS  47
#define ATTACH_FIRST	   (1u << 3)

#define FILTER_PRIORITY_MAX 32

static const char *const kind_names[HOOK_KINDS] = {"native", "generic", "ingress", "egress",
						   "handover"};

static char *entry_path(struct hook hook)
{
	return memory_format("%s/%u_%s", hook.folder, hook.ifindex, kind_names[hook.kind]);
}

/* This marker exists if weir added the clsact qdisc, and so should remove it later. */
static char *qdisc_mark_path(struct hook hook)
{
	return memory_format("%s/%u_qdisc", hook.folder, hook.ifindex);
}

bool hook_from_name(const char *folder, const char *name, struct hook *hook)
{
	char *rest;

	*hook = (struct hook){.folder = folder, .ifindex = (uint32_t)strtoul(name, &rest, 10)};
	for (; *rest == '_' && hook->kind < HOOK_KINDS; hook->kind++)
		if (!strcmp(rest + 1, kind_names[hook->kind]))
			return true;
	return false;
}

enum program_id hook_program(enum hook_kind kind)
{
	static const enum program_id programs[HOOK_KINDS] = {
		[HOOK_NATIVE] = PROGRAM_XDP,	    [HOOK_GENERIC] = PROGRAM_XDP,
		[HOOK_INGRESS] = PROGRAM_INGRESS,   [HOOK_EGRESS] = PROGRAM_EGRESS,
		[HOOK_HANDOVER] = PROGRAM_HANDOVER,
	};

	return programs[kind];
}

/* 0 if the hook is not a clsact filter. */
static uint32_t filter_priority(struct hook hook)
{
	AUTO_FREE char *path = entry_path(hook);
	char target[16] = "";

	return readlink(path, target, sizeof(target) - 1) > 0 ? (uint32_t)strtoul(target, NULL, 10)
							      : 0;
}

bool hook_is_clsact(struct hook hook)
{
	return filter_priority(hook) != 0;
}

/* The size leaves out the padding, which a compiler need not zero and libbpf would refuse. */
static struct bpf_tc_hook filter_parent(struct hook hook)
{
	return (struct bpf_tc_hook){
		.sz = offsetof(struct bpf_tc_hook, parent) + sizeof(__u32),
		.ifindex = (int)hook.ifindex,
		.attach_point = hook.kind == HOOK_EGRESS ? BPF_TC_EGRESS : BPF_TC_INGRESS,
	};
}

static int put_filter(struct hook hook, int program_fd, uint32_t priority)
{
	struct bpf_tc_hook parent = filter_parent(hook);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program_fd, .flags = BPF_TC_F_REPLACE,
		    .handle = HOOK_FILTER_HANDLE, .priority = priority);

	return bpf_tc_attach(&parent, &filter);
}

bool hook_clsact_is_marked(struct hook hook)
{
	AUTO_FREE char *mark = qdisc_mark_path(hook);

	return !lstat(mark, &(struct stat){0});
}

int hook_mark_clsact(struct hook hook)
{
	AUTO_FREE char *mark = qdisc_mark_path(hook);

	return symlink("weir", mark) && errno != EEXIST ? -errno : 0;
}

int hook_need_clsact(struct hook hook, struct error *err)
{
	CLEANUP(qdisc_list_free) qdisc_list qdiscs = {0};
	struct bpf_tc_hook parent = filter_parent(hook);
	int code = qdisc_list_all(&qdiscs, err);
	struct qdisc qdisc = qdisc_at(&qdiscs, hook.ifindex, TC_H_INGRESS);

	if (!strcmp(qdisc.kind, "ingress"))
		return error_set(
			err, -EEXIST,
			"it has a plain ingress qdisc, which leaves no room for the clsact "
			"qdisc that weir needs; move its filters to clsact");
	if (code || *qdisc.kind)
		return code;
	code = hook_mark_clsact(hook) ?: bpf_tc_hook_create(&parent);
	return code ? error_system(err, code, "cannot add a clsact qdisc") : 0;
}

void hook_release_clsact(struct hook hook)
{
	AUTO_FREE char *mark = qdisc_mark_path(hook);
	struct bpf_tc_hook parent = filter_parent(hook);

	parent.attach_point = BPF_TC_INGRESS | BPF_TC_EGRESS;
	if (!netlink_has_filters(hook.ifindex) && !unlink(mark))
		bpf_tc_hook_destroy(&parent);
}

static int attach_clsact(struct hook hook, int program_fd, struct error *err)
{
	AUTO_FREE char *path = entry_path(hook);
	int code = hook_need_clsact(hook, err);

	if (code)
		return code;

	/*
	 * Tries each priority in turn, since the kernel refuses one that a filter of another kind
	 * holds. The bpffs entry is made before the filter, so that a crash leaves no filter
	 * unrecorded.
	 */
	code = -EINVAL;
	for (uint32_t priority = 1; code == -EINVAL && priority <= FILTER_PRIORITY_MAX;
	     priority++) {
		AUTO_FREE char *target = memory_format("%u", priority);

		unlink(path);
		code = symlink(target, path) ? -errno : put_filter(hook, program_fd, priority);
	}
	if (code)
		hook_remove(hook);
	return code ? error_system(err, code, "cannot add a tc filter") : 0;
}

static int xdp_failure(struct hook hook, int program_fd, int code, struct error *err)
{
	if (code == -EBUSY || code == -EEXIST)
		return error_set(err, code, "another XDP program is attached");
	if (hook.kind == HOOK_NATIVE && driver_explain_refusal(hook.ifindex, program_fd, err))
		return error_wrap(err, code, "native XDP is refused");
	return error_system(err, code, "its driver refuses XDP");
}

int hook_attach(struct hook hook, int program_fd, struct error *err)
{
	static const struct {
		enum bpf_attach_type type;
		uint32_t flags;
	} ways[HOOK_KINDS] = {
		[HOOK_NATIVE] = {BPF_XDP, XDP_FLAGS_DRV_MODE},
		[HOOK_GENERIC] = {BPF_XDP, XDP_FLAGS_SKB_MODE},
		[HOOK_INGRESS] = {ATTACH_TCX_INGRESS, ATTACH_FIRST},
		[HOOK_EGRESS] = {ATTACH_TCX_EGRESS, ATTACH_FIRST},
		[HOOK_HANDOVER] = {ATTACH_TCX_INGRESS, ATTACH_FIRST},
	};
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = ways[hook.kind].flags);
	const char *wanted = getenv("WEIR_TC_HOOK");
	bool xdp = hook_program(hook.kind) == PROGRAM_XDP;
	AUTO_FREE char *path = entry_path(hook);
	AUTO_CLOSE int link = -EINVAL;

	unlink(path);
	if (xdp || !wanted || strcmp(wanted, "clsact") != 0)
		link = bpf_link_create(program_fd, (int)hook.ifindex, ways[hook.kind].type,
				       &options);
	if (link == -EINVAL && !xdp)
		return attach_clsact(hook, program_fd, err);
	if (link < 0)
		return xdp ? xdp_failure(hook, program_fd, link, err)
			   : bpf_failure(err, link, "attach to tc");
	return bpf_obj_pin(link, path) ? error_system(err, -errno, "cannot pin %s", path) : 0;
}

static int open_link(struct hook hook)
{
	AUTO_FREE char *path = entry_path(hook);

	return bpf_obj_get(path);
}

static struct bpf_link_info link_info(int link)
{
	struct bpf_link_info info = {0};
	uint32_t size = sizeof(info);

	bpf_obj_get_info_by_fd(link, &info, &size);
	return info;
}

static int update_link(struct hook hook, int program_fd)
{
	AUTO_CLOSE int link = open_link(hook);
	struct bpf_prog_info program = {0};
	uint32_t size = sizeof(program);

	if (!bpf_obj_get_info_by_fd(program_fd, &program, &size) &&
	    link_info(link).prog_id == program.id)
		return 0;
	return bpf_link_update(link, program_fd, NULL);
}

int hook_replace(struct hook hook, int program_fd, struct error *err)
{
	uint32_t priority = filter_priority(hook);
	int code =
		priority ? put_filter(hook, program_fd, priority) : update_link(hook, program_fd);

	return code && hook_is_live(hook) ? bpf_failure(err, code, "replace the BPF program") : 0;
}

/*
 * The order of the two steps is safe against a crash: an entry that is named HOOK_INGRESS always
 * has the program that judges every packet.
 */
int hook_convert(struct hook hook, enum hook_kind kind, int program_fd, struct error *err)
{
	struct hook converted = {hook.folder, hook.ifindex, kind};
	AUTO_FREE char *from = entry_path(hook);
	AUTO_FREE char *to = entry_path(converted);
	int code = kind == HOOK_INGRESS ? hook_replace(hook, program_fd, err) : 0;

	if (code)
		return code;
	if (rename(from, to))
		return error_system(err, -errno, "cannot rename %s", from);
	return kind == HOOK_INGRESS ? 0 : hook_replace(converted, program_fd, err);
}

bool hook_is_live(struct hook hook)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = HOOK_FILTER_HANDLE,
		    .priority = filter_priority(hook));
	struct bpf_tc_hook parent = filter_parent(hook);
	AUTO_CLOSE int link = filter.priority ? -1 : open_link(hook);

	if (filter.priority)
		return !bpf_tc_query(&parent, &filter);
	/* A tcx link has its ifindex in the same place. */
	return link >= 0 && link_info(link).xdp.ifindex;
}

void hook_remove(struct hook hook)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = HOOK_FILTER_HANDLE,
		    .priority = filter_priority(hook));
	struct bpf_tc_hook parent = filter_parent(hook);
	AUTO_CLOSE int link = filter.priority ? -1 : open_link(hook);
	AUTO_FREE char *path = entry_path(hook);

	if (link >= 0 && hook.kind == HOOK_NATIVE)
		driver_detach(link, hook.ifindex, link_info(link).prog_id);
	else if (link >= 0)
		bpf_link_detach(link);
	if (filter.priority) {
		bpf_tc_detach(&parent, &filter);
		hook_release_clsact(hook);
	}
	unlink(path);
}
