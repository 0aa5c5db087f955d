/*
 * Which instance and network namespace own a bpffs folder of hooks. The hooks are named by ifindex,
 * which means something only in the namespace that made them.
 */
#pragma once

#include "base/memory.h"
#include "datapath/attach/hook.h"

typedef VECTOR(struct hook) hook_list;

/* Every entry of the folder, live or not. */
hook_list owner_hooks(const char *folder);

/* Whether the folder's hooks are in this process's network namespace. */
bool owner_is_here(const char *folder);

/* Makes the folder, for this namespace. Refuses one that has live hooks in another. */
int owner_claim(const char *folder, struct error *err);

/* Keeps other instances from attaching, until the descriptor is closed. */
int owner_lock(const char *folder);

/* Fails if another instance is attached to the interface. The error names that instance. */
int owner_check_free(const char *folder, uint32_t ifindex, struct error *err);

/* Makes the folder again, as this network namespace's, if it has been removed. */
int owner_mark(const char *folder, struct error *err);
