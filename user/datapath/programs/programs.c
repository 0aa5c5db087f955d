#include "datapath/programs/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "common.skel.h"
#include "datapath/programs/kfuncs.h"
#include "datapath/programs/specialise.h"
#include "weir.skel.h"

/* Of the load that this thread is doing. libbpf's callback takes no argument for it. */
static __thread uint64_t loading_features;

/* libbpf calls this when it has linked a program, just before it loads that. */
static int prepare_load(struct bpf_program *program, struct bpf_prog_load_opts *options, long flags)
{
	CLEANUP(specialised_free)
	struct specialised cut = specialise(bpf_program__insns(program),
					    bpf_program__insn_cnt(program), loading_features);

	kfuncs_link(cut.code.items, cut.code.count);
	options->prog_flags |= (uint32_t)flags;
	options->func_info_cnt =
		specialised_move_records(&cut, (void *)options->func_info, options->func_info_cnt,
					 options->func_info_rec_size);
	options->line_info_cnt =
		specialised_move_records(&cut, (void *)options->line_info, options->line_info_cnt,
					 options->line_info_rec_size);
	return bpf_program__set_insns(program, cut.code.items, cut.code.count);
}

/* libbpf's own words, the verifier's log among them, are for developers. */
static int print_if_debugging(enum libbpf_print_level level, const char *format, va_list args)
{
	return level == LIBBPF_WARN && getenv("WEIR_DEBUG") ? vfprintf(stderr, format, args) : 0;
}

__attribute__((constructor)) static void set_up_libbpf(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .prog_prepare_load_fn = prepare_load);

	libbpf_set_print(print_if_debugging);
	libbpf_register_prog_handler("weir.tc", BPF_PROG_TYPE_SCHED_CLS, 0, &handler);
	handler.cookie = BPF_F_XDP_HAS_FRAGS;
	libbpf_register_prog_handler("weir.xdp", BPF_PROG_TYPE_XDP, BPF_XDP, &handler);
}

static void object_cleanup(struct bpf_object **object)
{
	bpf_object__close(*object);
}

static struct bpf_object *object_open(uint64_t features)
{
	size_t size;
	const void *elf = features & ~COMMON_FEATURES ? weir_bpf__elf_bytes(&size)
						      : common_bpf__elf_bytes(&size);
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "weir_bpf");

	return bpf_object__open_mem(elf, size, &options);
}

static int reuse_maps(struct bpf_object *object, const struct maps *maps)
{
	const struct bpf_map *global = bpf_object__find_map_by_name(object, ".bss");
	struct bpf_map *map;
	int code = 0;

	bpf_object__for_each_map(map, object) {
		int fd = map == global ? maps->global_fd : maps_by_name(maps, bpf_map__name(map));

		if (fd >= 0 && !code)
			code = bpf_map__reuse_fd(map, fd);
	}
	return code;
}

static int load(struct programs *programs, unsigned int wanted, struct error *err)
{
	static const char *const names[PROGRAM_COUNT] = {
		[PROGRAM_XDP] = "policy_xdp",	       [PROGRAM_INGRESS] = "policy_ingress",
		[PROGRAM_EGRESS] = "policy_egress",    [PROGRAM_HANDOVER] = "policy_handover",
		[PROGRAM_MAINTENANCE] = "maintenance",
	};
	CLEANUP(object_cleanup) struct bpf_object *object = object_open(programs->features);
	struct bpf_program *by_id[PROGRAM_COUNT];
	int code;

	if (!object)
		return error_system(err, -errno, "cannot open the BPF object");
	for (unsigned int id = 0; id < PROGRAM_COUNT; id++) {
		by_id[id] = bpf_object__find_program_by_name(object, names[id]);
		bpf_program__set_autoload(by_id[id], wanted >> id & 1);
	}
	loading_features = programs->features;
	if ((code = reuse_maps(object, programs->maps)) || (code = bpf_object__load(object)))
		return bpf_load_failure(err, code);
	for (unsigned int id = 0; id < PROGRAM_COUNT; id++)
		if (wanted >> id & 1 &&
		    (programs->fds[id] = fcntl(bpf_program__fd(by_id[id]), F_DUPFD_CLOEXEC, 3)) < 0)
			return error_system(err, -errno, "cannot keep the BPF program");
	return 0;
}

struct programs programs_for(const struct maps *maps, uint64_t features)
{
	struct programs programs = {.maps = maps, .features = features};

	for (unsigned int id = 0; id < PROGRAM_COUNT; id++)
		programs.fds[id] = -1;
	return programs;
}

int programs_load(struct programs *programs, unsigned int wanted, struct error *err)
{
	for (unsigned int id = 0; id < PROGRAM_COUNT; id++)
		if (programs->fds[id] >= 0)
			wanted &= ~(1u << id);
	return wanted ? load(programs, wanted, err) : 0;
}

int programs_get(struct programs *programs, enum program_id id, struct error *err)
{
	int code = programs_load(programs, 1u << id, err);

	return code ? code : programs->fds[id];
}

void programs_close(struct programs *programs)
{
	for (unsigned int id = 0; id < PROGRAM_COUNT; id++)
		cleanup_descriptor(&programs->fds[id]);
}
