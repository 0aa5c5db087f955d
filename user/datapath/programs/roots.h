/* The root programs of bpf/root.bpf.c, which are what interfaces hold, and their slots. */
#pragma once

#include "datapath/programs/programs.h"

/* The root programs come first, by enum program_id. */
enum root_object {
	ROOT_PACER = HOOK_PROGRAMS,
	ROOT_XDP_SLOTS,
	ROOT_TC_SLOTS,
	ROOT_OBJECTS,
};

struct roots {
	int fds[ROOT_OBJECTS];
};

/*
 * Opens those that are pinned under `pins`, or else loads and pins them; with NULL they are
 * private. roots_close() follows, even after an error.
 */
int roots_open(struct roots *roots, const char *pins, struct error *err);
void roots_close(struct roots *roots);

/* Pins those that are not pinned. */
int roots_pin_all(const struct roots *roots, const char *pins, struct error *err);

/*
 * Makes a root program jump to the one of `programs`, which is loaded if need be. No packet passes
 * between the old and the new. Returns the root's descriptor, which `roots` owns, or -errno.
 */
int roots_point(const struct roots *roots, enum program_id id, struct programs *programs,
		struct error *err);

/* Frees the program of a root that is attached nowhere. */
void roots_clear(const struct roots *roots, enum program_id id);
