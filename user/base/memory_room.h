/* Asks before a large job whether there is memory for it, since running out ends the process. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Refuses if the machine, the cgroup or the address space has no room for so many more bytes. */
int memory_check_room(uint64_t size, struct error *err);
