#include "datapath/programs/roots.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/memory.h"
#include "datapath/maps/pins.h"
#include "root.skel.h"

static const char *const pin_names[ROOT_OBJECTS] = {
	[PROGRAM_XDP] = "xdp",	      [PROGRAM_INGRESS] = "ingress",
	[PROGRAM_EGRESS] = "egress",  [PROGRAM_HANDOVER] = "handover",
	[ROOT_PACER] = "pacer",	      [ROOT_XDP_SLOTS] = "xdp_slots",
	[ROOT_TC_SLOTS] = "tc_slots",
};

static void skeleton_cleanup(struct root_bpf **skeleton)
{
	root_bpf__destroy(*skeleton);
}

static int load(struct roots *roots, struct error *err)
{
	CLEANUP(skeleton_cleanup) struct root_bpf *skeleton = root_bpf__open_and_load();

	if (!skeleton)
		return bpf_load_failure(err, -errno);

	const int fds[ROOT_OBJECTS] = {
		[PROGRAM_XDP] = bpf_program__fd(skeleton->progs.weir_xdp),
		[PROGRAM_INGRESS] = bpf_program__fd(skeleton->progs.weir_ingress),
		[PROGRAM_EGRESS] = bpf_program__fd(skeleton->progs.weir_egress),
		[PROGRAM_HANDOVER] = bpf_program__fd(skeleton->progs.weir_handover),
		[ROOT_PACER] = bpf_program__fd(skeleton->progs.weir_pacer),
		[ROOT_XDP_SLOTS] = bpf_map__fd(skeleton->maps.weir_xdp_slots),
		[ROOT_TC_SLOTS] = bpf_map__fd(skeleton->maps.weir_tc_slots),
	};

	for (size_t i = 0; i < ROOT_OBJECTS; i++)
		if ((roots->fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 3)) < 0)
			return error_system(err, -errno, "cannot keep the BPF program");
	return 0;
}

static bool reopen(struct roots *roots, const char *folder)
{
	for (size_t i = 0; i < ROOT_OBJECTS; i++) {
		AUTO_FREE char *path = memory_format("%s/%s", folder, pin_names[i]);

		if ((roots->fds[i] = bpf_obj_get(path)) < 0)
			return false;
	}
	return true;
}

static char *folder_in(const char *pins)
{
	return memory_format("%s/root_%d", pins, ROOT_VERSION);
}

int roots_pin_all(const struct roots *roots, const char *pins, struct error *err)
{
	AUTO_FREE char *folder = folder_in(pins);
	int code = 0;

	for (size_t i = 0; i < ROOT_OBJECTS && !code; i++)
		code = pins_put(folder, pin_names[i], roots->fds[i], err);
	return code;
}

int roots_open(struct roots *roots, const char *pins, struct error *err)
{
	AUTO_FREE char *folder = pins ? folder_in(pins) : NULL;
	int code;

	for (size_t i = 0; i < ROOT_OBJECTS; i++)
		roots->fds[i] = -1;
	if (folder && reopen(roots, folder))
		return 0;
	roots_close(roots);
	if ((code = load(roots, err)) || !folder)
		return code;
	/*
	 * Nothing is attached before all are pinned, so a folder that lacks some can be made anew.
	 */
	pins_remove(folder);
	return roots_pin_all(roots, pins, err);
}

void roots_close(struct roots *roots)
{
	for (size_t i = 0; i < ROOT_OBJECTS; i++)
		cleanup_descriptor(&roots->fds[i]);
}

static int slots_fd(const struct roots *roots, enum program_id id)
{
	return roots->fds[id == PROGRAM_XDP ? ROOT_XDP_SLOTS : ROOT_TC_SLOTS];
}

int roots_point(const struct roots *roots, enum program_id id, struct programs *programs,
		struct error *err)
{
	int fd = programs_get(programs, id, err);

	if (fd < 0)
		return fd;
	if (bpf_map_update_elem(slots_fd(roots, id), &(uint32_t){id}, &fd, BPF_ANY))
		return bpf_failure(err, -errno, "replace the BPF program");
	return roots->fds[id];
}

void roots_clear(const struct roots *roots, enum program_id id)
{
	bpf_map_delete_elem(slots_fd(roots, id), &(uint32_t){id});
}
