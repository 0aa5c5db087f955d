#include "datapath/programs/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include <bpf/libbpf.h>

#include "base/memory.h"
#include "weir.skel.h"

/* libbpf's own words, the verifier's log among them, are for developers. */
static int print_if_debugging(enum libbpf_print_level tat, const char *format, va_list args)
{
	return tat == LIBBPF_WARN && getenv("WEIR_DEBUG") ? vfprintf(stderr, format, args) : 0;
}

__attribute__((constructor)) static void set_up_libbpf(void)
{
	libbpf_set_print(print_if_debugging);
}

static void skeleton_cleanup(struct weir_bpf **skeleton)
{
	weir_bpf__destroy(*skeleton);
}

static int load(const struct programs *programs, enum program_id id, struct error *err)
{
	CLEANUP(skeleton_cleanup) struct weir_bpf *skeleton = weir_bpf__open();
	struct bpf_map *map;
	int code = 0;

	if (!skeleton)
		return error_system(err, -errno, "cannot open the BPF object");

	struct bpf_program *const by_id[PROGRAM_COUNT] = {
		[PROGRAM_XDP] = skeleton->progs.weir_xdp,
		[PROGRAM_INGRESS] = skeleton->progs.weir_ingress,
		[PROGRAM_EGRESS] = skeleton->progs.weir_egress,
		[PROGRAM_HANDOVER] = skeleton->progs.weir_handover,
		[PROGRAM_PACER] = skeleton->progs.weir_pacer,
		[PROGRAM_MAINTENANCE] = skeleton->progs.weir_chore,
	};

	for (unsigned int i = 0; i < PROGRAM_COUNT; i++)
		bpf_program__set_autoload(by_id[i], i == id);
	skeleton->rodata->features = programs->features;
	bpf_object__for_each_map(map, skeleton->obj) {
		int fd = map == skeleton->maps.bss
				 ? programs->maps->global_fd
				 : maps_by_name(programs->maps, bpf_map__name(map));

		if (fd >= 0 && !code)
			code = bpf_map__reuse_fd(map, fd);
	}
	if (!code)
		code = weir_bpf__load(skeleton);
	/* The verifier says EACCES of a program that it does not understand. */
	if (code)
		return bpf_failure(err, code == -EACCES ? -EINVAL : code, "load the BPF program");
	code = fcntl(bpf_program__fd(by_id[id]), F_DUPFD_CLOEXEC, 3);
	return code < 0 ? error_system(err, -errno, "cannot keep the BPF program") : code;
}

struct programs programs_for(const struct maps *maps, uint64_t features)
{
	struct programs programs = {.maps = maps, .features = features};

	for (unsigned int id = 0; id < PROGRAM_COUNT; id++)
		programs.fds[id] = -1;
	return programs;
}

int programs_get(struct programs *programs, enum program_id id, struct error *err)
{
	if (programs->fds[id] < 0)
		programs->fds[id] = load(programs, id, err);
	return programs->fds[id];
}

void programs_close(struct programs *programs)
{
	for (unsigned int id = 0; id < PROGRAM_COUNT; id++)
		cleanup_descriptor(&programs->fds[id]);
}
