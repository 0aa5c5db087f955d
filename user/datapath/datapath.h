/* A policy in the kernel: its programs, maps and counters. Hooks (hooks.h) put it on interfaces. */
#pragma once

#include "datapath/runtime.h"
#include "weir/state.h"

struct datapath;
struct hooks;

struct table_usage {
	uint64_t slots; /* 0 for a rule that counts a total */
	uint64_t used;
};

/*
 * Opens the maps pinned in the folder `pins`, with all that they hold, or makes them. With no
 * folder, they are private. Nothing is enforced until datapath_apply().
 */
int datapath_open(const char *pins, struct datapath **datapath, struct error *err);

/* Opens pinned maps to read them. -ENOENT if there are none, or they hold no policy yet. */
int datapath_inspect(const char *pins, struct datapath **datapath, struct error *err);

/* What is pinned stays in force. Takes NULL too. */
void datapath_close(struct datapath *datapath);
void datapath_cleanup(struct datapath **datapath);

/*
 * Puts a policy in force at one instant, on every interface. Rules that stay keep their buckets
 * and counters. After an error, the policy from before is still in force. It keeps copies.
 */
int datapath_apply(struct datapath *datapath, const struct policy *policy,
		   const struct runtime_entries *runtime, struct error *err);

/*
 * Whether datapath_apply() of this policy would have the programs that it needs. If not, they are
 * verified on another thread: when datapath_prepared_fd() is readable, call
 * datapath_finish_preparing(), and then ask again. A policy must be in force.
 */
bool datapath_prepare(struct datapath *datapath, const struct policy *policy);
int datapath_prepared_fd(const struct datapath *datapath);
void datapath_finish_preparing(struct datapath *datapath);

/* Whether a list with this digest is in force. */
bool datapath_has_list(const struct datapath *datapath, uint64_t digest);

/* Call when interfaces have come, gone or changed. What fails is logged, and shown as skipped. */
void datapath_follow_interfaces(struct datapath *datapath);

/* Whether the folder holds hooks, of any release. */
bool datapath_is_attached(const char *pins);

/* Takes all that is pinned in the folder out of the kernel, whichever release put it there. */
void datapath_remove(const char *pins);

/* Puts back the pins and hooks that somebody has removed. It is cheap while none has gone. */
int datapath_mend(struct datapath *datapath, struct error *err);

/* Call every second or so: it sweeps, moves to XDP, and follows a wall clock that has stepped. */
int datapath_maintain(struct datapath *datapath, struct error *err);

/* The policy in force. It is empty until this process has applied one. */
const struct policy *datapath_policy(const struct datapath *datapath);

/* The rules in force, in the policy's order. The datapath owns the strings. */
size_t datapath_rule_count(const struct datapath *datapath);
const char *datapath_rule_name(const struct datapath *datapath, size_t position);
const char *datapath_rule_limit(const struct datapath *datapath, size_t position);
struct rule_counters datapath_rule_counters(const struct datapath *datapath, size_t position);
struct table_usage datapath_rule_usage(const struct datapath *datapath, size_t position);

struct counter datapath_other_counter(const struct datapath *datapath, enum other_traffic kind);

/* NULL for private maps. */
const struct hooks *datapath_hooks(const struct datapath *datapath);
