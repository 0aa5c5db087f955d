#include "daemon/bans/named.h"

#include <errno.h>

#include "daemon/bans/unban.h"
#include "daemon/changes/host_guard.h"

/* Whatever the group's programs do, root has room for more bans. */
#define MOST_FOR_GROUP (MAX_BANS / 4 * 3)

#define MOST_OWNERS 32 /* of one prefix */

static const unsigned int shortest_for_group[FAMILY_COUNT] = {8, 16};

/* The group has no SSH session to guard, and no --force, so it may ban no network of this host. */
static int check_for_group(const struct policy *policy, const prefix_list *prefixes,
			   struct error *err)
{
	CLEANUP(prefixes_free) prefix_list subnets = {0};
	bool has_subnets = false;

	for (size_t i = 0; i < prefixes->count; i++) {
		const struct prefix *prefix = &prefixes->items[i];

		if (prefix->length == family_bits(prefix->family))
			continue;
		if (prefix->length < shortest_for_group[prefix->family])
			return error_set(
				err, -EPERM, "%s is wider than /%u; only root may ban that",
				prefix_format(prefix).text, shortest_for_group[prefix->family]);
		if (!has_subnets)
			subnets = guard_subnets(policy);
		has_subnets = true;
		for (size_t j = 0; j < subnets.count; j++)
			if (prefix_contains(prefix, &subnets.items[j]))
				return error_set(err, -EPERM,
						 "%s covers %s, a whole subnet of a limited "
						 "interface; only root may ban that",
						 prefix_format(prefix).text,
						 prefix_format(&subnets.items[j]).text);
	}
	return 0;
}

/*
 * The guards work on states, which is slow. So they get only the prefixes that they might refuse.
 */
static int check_guards(struct committer *committer, const struct change *change, struct error *err)
{
	CLEANUP(prefixes_free) prefix_list risky = {0};
	CLEANUP(state_release) struct state after = {0};
	struct change narrowed = *change;

	for (size_t i = 0; !change->force && i < change->prefixes.count; i++) {
		const struct prefix *prefix = &change->prefixes.items[i];

		if (!prefix->length || (change->session.server_port &&
					prefix_contains(prefix, &change->session.client)))
			*vector_add(&risky) = *prefix;
	}
	narrowed.prefixes = risky;
	return risky.count ? commit_rehearse(committer, &narrowed, &after, err)
			   : change_check(change, state_in_force(committer), boot_ns(), err);
}

static int reserve(struct manual_bans *bans, const prefix_list *prefixes,
		   const struct ban_label *label, struct error *err)
{
	size_t added = 0;

	for (size_t i = 0; i < prefixes->count; i++) {
		const struct manual_ban *ban = NULL;
		unsigned int others = 0;

		while ((ban = ban_list_next(&bans->list, &prefixes->items[i], ban)) &&
		       !ban_owners_equal(ban->label, label))
			others++;
		if (!ban && others >= MOST_OWNERS)
			return error_set(err, -E2BIG, "%s is banned by %d names already",
					 prefix_format(&prefixes->items[i]).text, MOST_OWNERS);
		added += !ban;
	}
	return manual_bans_reserve(bans, added,
				   label->origin == ORIGIN_GROUP ? MOST_FOR_GROUP : MAX_BANS, err);
}

static int ban(struct committer *committer, const struct change *change, struct ban_label *label,
	       struct ban_changes *changes, struct error *err)
{
	uint64_t until_ns = change->for_ns ? boot_ns() + change->for_ns : FOREVER_NS;
	const struct policy *policy = &state_in_force(committer)->snapshot->policy;
	struct manual_bans *bans = committer->bans;
	int code;

	if ((label->origin == ORIGIN_GROUP &&
	     (code = check_for_group(policy, &change->prefixes, err))) ||
	    (code = check_guards(committer, change, err)) ||
	    (code = reserve(bans, &change->prefixes, label, err)))
		return code;
	for (size_t i = 0; i < change->prefixes.count; i++) {
		const struct prefix *prefix = &change->prefixes.items[i];
		const struct manual_ban *old = ban_list_find(&bans->list, prefix, label);

		if (old && old->until_ns > until_ns)
			manual_bans_note_longer(old, changes);
		else
			manual_bans_set(bans, prefix, label, until_ns, changes);
	}
	return 0;
}

static void unban(struct manual_bans *bans, struct change *change, struct ban_label *label,
		  struct ban_changes *changes)
{
	unban_expand(change, &bans->list);
	for (size_t i = 0; i < change->prefixes.count; i++) {
		const struct prefix *prefix = &change->prefixes.items[i];
		struct ban_edit edit = {BAN_EDIT_LIFT, *prefix, label, 0};

		manual_bans_edit(bans, &(ban_edit_list){.items = &edit, .count = 1}, changes);
		if (changes->count < MOST_PREFIX_LINES &&
		    ban_list_until(&bans->list, prefix) > boot_ns() &&
		    label->origin != ORIGIN_GROUP) {
			lines_add(changes->lines,
				  "%s is still banned by another; see `weir explain`",
				  prefix_format(prefix).text);
			changes->count++;
		}
	}
}

int named_ban_change(struct committer *committer, struct change *change, enum ban_origin origin,
		     const char *author, struct outcome *outcome, struct error *err)
{
	CLEANUP(ban_label_release)
	struct ban_label *label = ban_label_new(origin, change->by, change->reason);
	struct ban_changes changes = {&outcome->changes, 0};
	int code;

	if (change->kind == CHANGE_UNBAN)
		unban(committer->bans, change, label, &changes);
	else if ((code = ban(committer, change, label, &changes, err)))
		return code;
	lines_add_rest(&outcome->changes, changes.count);
	commit_log(change, author, outcome);
	return 0;
}
