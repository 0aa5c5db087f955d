/* The one function of the kernel's that the programs call by name; see bpf/challenge/accept.h. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

bool kfuncs_can_assign_request(void);

/* Turns its marker into the call or, on a kernel that lacks it, into a failure. */
void kfuncs_link(struct bpf_insn *code, size_t count);
