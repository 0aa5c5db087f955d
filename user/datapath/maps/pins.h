/*
 * Where an instance pins its maps and hooks, so that they outlive the controller:
 *
 *   /sys/fs/bpf/weir/INSTANCE/hooks/    see hook.h
 *   /sys/fs/bpf/weir/INSTANCE/root_N/   see roots.h; N is ROOT_VERSION
 *   /sys/fs/bpf/weir/INSTANCE/maps_N/   see maps.h; N is LAYOUT_VERSION
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* The instance's folder, which the caller frees. Without `create`, -ENOENT if there is none. */
int pins_locate(const char *instance, bool create, char **folder, struct error *err);

/* Removes a folder and all in it. */
void pins_remove(const char *folder);

/* With the folders above it. Returns 0 or -errno. */
int pins_make_folder(const char *folder);

/* Pins a map, program or link, unless that name is taken. */
int pins_put(const char *folder, const char *name, int fd, struct error *err);
