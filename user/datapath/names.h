/* Hashes of names that every release and host agrees on. */
#pragma once

#include <stdint.h>

#include "weir/table.h"

static inline uint64_t name_hash(const char *name)
{
	uint64_t hash = 0;

	while (*name)
		hash = hash_finish(hash + (uint8_t)*name++);
	return hash;
}

/* As struct interface_info has it. */
static inline uint32_t interface_name_hash(const char *name)
{
	return (uint32_t)name_hash(name) | 1;
}
