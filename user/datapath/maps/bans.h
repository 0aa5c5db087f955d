/* The bans that sources earn through `ban-after`. The packet path makes and ends them. */
#pragma once

#include "datapath/datapath.h"

struct earned_ban {
	struct prefix prefix;
	char rule[RULE_NAME_MAX + 1];
	enum ban_scope scope;
	uint64_t until_ns; /* on the boot clock */
};

typedef VECTOR(struct earned_ban) earned_ban_list;

/* Those in force, at most MAX_EARNED_BANS. The caller frees `items`. */
earned_ban_list bans_earned(const struct datapath *datapath);

/* Grows with every ban that is made, renewed or lifted. */
uint64_t bans_version(const struct datapath *datapath);

/* Call before the first datapath_apply(), which then adds those that the kernel lacks. */
void bans_restore(struct datapath *datapath, const earned_ban_list *bans);

/* For datapath_apply(): once a config is in force, and before any hook moves to it. */
void bans_install_restored(struct datapath *datapath);

/* Bans a source as if it had earned that here. A ban that lasts longer stays. */
void bans_give(struct datapath *datapath, const struct prefix *prefix, const char *rule,
	       uint64_t until_ns);

/*
 * Lifts the earned bans that overlap the prefixes, and adds to `lifted` how many for each. Refills
 * their buckets, and all a prefix's buckets in each per-source rule where it has at most a million.
 */
void bans_lift(struct datapath *datapath, const prefix_list *sorted, size_t *lifted);
