/* Refuses a machine on which the packet path could not do what it promises. */
#pragma once

#include <stdbool.h>
#include <sys/utsname.h>

#include "base/error.h"

int host_check(struct error *err);

/* Whether one packet's hook may interrupt another's on a CPU. `config` is the kernel's, or NULL. */
bool kernel_preempts_softirqs(const struct utsname *kernel, const char *config);
