/*
 * One program on one hook of one interface.
 *
 * Each has an entry IFINDEX_KIND in a folder on bpffs, which is all that a later controller needs,
 * whatever its release: a pinned BPF link or, for a clsact filter, a symbolic link to its priority.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "datapath/programs/programs.h"

#define HOOK_FILTER_HANDLE 0x77656972 /* "weir" */

enum hook_kind {
	HOOK_NATIVE = INGRESS_NATIVE,
	HOOK_GENERIC = INGRESS_GENERIC,
	HOOK_INGRESS = INGRESS_TC,
	HOOK_EGRESS,
	HOOK_HANDOVER, /* tc ingress, for the packets that XDP leaves to it */
	HOOK_KINDS,
};

struct hook {
	const char *folder;
	uint32_t ifindex;
	enum hook_kind kind;
};

/* False if `name` is no hook's entry. */
bool hook_from_name(const char *folder, const char *name, struct hook *hook);

static inline bool hook_kind_is_inbound(enum hook_kind kind)
{
	return kind <= HOOK_INGRESS;
}

enum program_id hook_program(enum hook_kind kind);

/*
 * Attaches ahead of other programs, and never replaces one. `err` gives the cause, without the
 * interface's name.
 */
int hook_attach(struct hook hook, int program_fd, struct error *err);

/* Swaps the hook's program atomically. A link that has this program already is left alone. */
int hook_replace(struct hook hook, int program_fd, struct error *err);

/*
 * Turns a HOOK_HANDOVER into a HOOK_INGRESS, or the reverse. Each packet meets exactly one of them.
 */
int hook_convert(struct hook hook, enum hook_kind kind, int program_fd, struct error *err);

/* False if there is no entry, or its interface has gone. */
bool hook_is_live(struct hook hook);
bool hook_is_clsact(struct hook hook);

void hook_remove(struct hook hook);

/* Adds the interface's clsact qdisc if need be; removes it if weir added it and it is empty. */
int hook_need_clsact(struct hook hook, struct error *err);
void hook_release_clsact(struct hook hook);

/* The entry that says that weir added the interface's clsact qdisc. Marking returns 0 or -errno. */
bool hook_clsact_is_marked(struct hook hook);
int hook_mark_clsact(struct hook hook);
