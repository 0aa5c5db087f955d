/*
 * All manual bans, in a hash table by prefix. Each ban has an owner, and a prefix is banned while
 * any owner's ban of it holds. Needs no kernel, file or clock.
 */
#pragma once

#include "datapath/runtime.h"

#define BAN_NAME_MAX 64

/* The way by which a ban came. Stored. */
enum ban_origin {
	ORIGIN_ROOT,
	ORIGIN_GROUP, /* the socket of `ban-group` */
	ORIGIN_FLEET,
	ORIGIN_COUNT,
};

/* What the bans of one request share. Its origin and name are the owner. */
struct ban_label {
	unsigned int references;
	enum ban_origin origin;
	char *name; /* "" without --by */
	char *reason;
};

struct manual_ban {
	struct prefix prefix;
	uint64_t until_ns;
	struct ban_label *label; /* NULL in an unused item */
	uint32_t next;		 /* 1 + the index of the next in its chain, or 0 */
};

/* All zeroes is empty. An item keeps its index for as long as it is used. */
struct ban_list {
	VECTOR(struct manual_ban) bans;
	size_t count; /* in use; some may have ended */
	uint32_t *chains;
	uint32_t chain_count;
	uint32_t unused;
	uint64_t seed; /* secret, so that nobody can make one chain long */
};

int ban_name_check(const char *name, struct error *err);

/* Takes NULL for "". */
struct ban_label *ban_label_new(enum ban_origin origin, const char *name, const char *reason);
struct ban_label *ban_label_hold(struct ban_label *label);
void ban_label_release(struct ban_label **held);

/* Root's bans without a name are the ones that `undo` and --confirm take back. */
extern const struct ban_label operator_label;

bool ban_owners_equal(const struct ban_label *a, const struct ban_label *b);

/* The bans of exactly this prefix, one after the other: the first for NULL, and NULL at the end. */
struct manual_ban *ban_list_next(const struct ban_list *list, const struct prefix *prefix,
				 const struct manual_ban *after);
struct manual_ban *ban_list_find(const struct ban_list *list, const struct prefix *prefix,
				 const struct ban_label *owner);

/* When the last ban of exactly this prefix ends, or 0. */
uint64_t ban_list_until(const struct ban_list *list, const struct prefix *prefix);

/* Of the bans in force that hold all of `prefix`, the one that lasts longest; or NULL. */
const struct manual_ban *ban_list_covering(const struct ban_list *list, const struct prefix *prefix,
					   uint64_t now_ns);

/* Replaces the ban that the label's owner has of the prefix. 0 removes it. */
void ban_list_set(struct ban_list *list, const struct prefix *prefix, struct ban_label *label,
		  uint64_t until_ns);

void ban_list_free(struct ban_list *list);
