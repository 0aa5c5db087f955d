/*
 * Cuts a linked BPF program down to a set of features, before the kernel sees it.
 *
 * HAS() in bpf/lib/bpf.h leaves a marker with a mask of features, and then a jump to the code for a
 * program that lacks them all. This decides each such jump, and removes what can then not be
 * reached. Constants in .rodata would leave a load behind at each test, and Linux 6.1 would still
 * verify the functions that only dead code calls.
 */
#pragma once

#include <linux/bpf.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"

struct specialised {
	VECTOR(struct bpf_insn) code;
	uint32_t *offsets; /* for each old instruction: where it is now, or else what follows it */
};

struct specialised specialise(const struct bpf_insn *code, size_t count, uint64_t features);
void specialised_free(struct specialised *program);

/*
 * Moves BTF func_info or line_info records, which start with an instruction's offset, to the new
 * code. It drops those of removed code, and returns how many are left.
 */
uint32_t specialised_move_records(const struct specialised *program, void *records, uint32_t count,
				  uint32_t size);
