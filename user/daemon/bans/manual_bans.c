#include "daemon/bans/manual_bans.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "datapath/maps/bans.h"
#include "state/tracked_bans.h"

/* After a failed write. Each try encodes all bans, which takes about a twentieth of this. */
#define REST_NS_PER_BAN 2000

int manual_bans_read(struct manual_bans *bans, struct error *err)
{
	const struct clock_anchor now = anchor_now();

	if (getrandom(&bans->list.seed, sizeof(bans->list.seed), 0) < 0)
		return error_system(err, -errno, "cannot get random numbers");
	return ban_journal_read(&bans->journal, &now, &bans->list, err);
}

static bool fill_table(const struct ban_list *list, struct ban_table *table)
{
	for (size_t i = 0; i < list->bans.count; i++) {
		const struct manual_ban *ban = &list->bans.items[i];

		if (ban->label && !ban_table_extend(table, &ban->prefix, ban->until_ns))
			return false;
	}
	return true;
}

static int replace_table(struct manual_bans *bans, size_t room, struct error *err)
{
	for (;; room *= 2) {
		CLEANUP(ban_table_free)
		struct ban_table *table = ban_table_new(bans->datapath, room, err);

		if (table && !fill_table(&bans->list, table))
			continue;
		if (!table || ban_table_install(table, err))
			return error_wrap(err, -ENOMEM, "no room for the bans");
		ban_table_free(&bans->table);
		bans->table = TAKE(table);
		bans->is_table_short = false;
		return 0;
	}
}

int manual_bans_install(struct manual_bans *bans, struct datapath *datapath, struct error *err)
{
	bans->datapath = datapath;
	return bans->list.count || ban_table_is_in_use(datapath)
		       ? replace_table(bans, bans->list.count, err)
		       : 0;
}

void manual_bans_close(struct manual_bans *bans)
{
	ban_table_free(&bans->table);
	ban_journal_free(&bans->journal);
	ban_list_free(&bans->list);
}

int manual_bans_reserve(struct manual_bans *bans, size_t count, size_t most, struct error *err)
{
	if (count && bans->list.count + count > most && manual_bans_expire(bans) + count > most)
		return error_set(err, -E2BIG,
				 "that would make over %zu bans; put them in a list file", most);
	return !count || ban_table_has_room(bans->table, count)
		       ? 0
		       : replace_table(bans, bans->list.count + count, err);
}

static char *describe_ban(const struct prefix *prefix, const struct ban_label *label)
{
	return memory_format("ban %s%s%s", prefix_format(prefix).text, *label->name ? " by " : "",
			     label->name);
}

static void note_change(struct ban_changes *changes, const struct manual_ban *ban,
			uint64_t before_ns)
{
	AUTO_FREE char *name = NULL, *before = NULL, *after = NULL;
	const char *reason = ban->until_ns ? ban->label->reason : "";
	uint64_t now_ns;

	if (!changes || changes->count++ >= MOST_PREFIX_LINES || !changes->lines)
		return;
	now_ns = boot_ns();
	name = describe_ban(&ban->prefix, ban->label);
	before = describe_expiry(before_ns, now_ns);
	after = describe_expiry(ban->until_ns, now_ns);
	lines_add(changes->lines, "%s: %s -> %s%s%s", name, before, after,
		  *reason ? "; reason: " : "", reason);
}

void manual_bans_note_longer(const struct manual_ban *ban, struct ban_changes *changes)
{
	AUTO_FREE char *name = NULL, *left = NULL;

	if (changes->count++ >= MOST_PREFIX_LINES)
		return;
	name = describe_ban(&ban->prefix, ban->label);
	left = describe_expiry(ban->until_ns, boot_ns());
	lines_add(changes->lines, "%s: stays %s; to shorten it, unban it first", name, left);
}

static void set_unstored(struct manual_bans *bans, const struct manual_ban *ban)
{
	const struct prefix prefix = ban->prefix;

	ban_list_set(&bans->list, &prefix, ban->label, ban->until_ns);
	if (bans->table &&
	    !ban_table_set(bans->table, &prefix, ban_list_until(&bans->list, &prefix)))
		bans->is_table_short = true;
}

void manual_bans_set(struct manual_bans *bans, const struct prefix *prefix, struct ban_label *label,
		     uint64_t until_ns, struct ban_changes *changes)
{
	CLEANUP(ban_label_release) struct ban_label *held = ban_label_hold(label);
	const struct manual_ban *old = ban_list_find(&bans->list, prefix, label);
	const struct manual_ban ban = {*prefix, until_ns, held, 0};
	uint64_t before_ns = old ? old->until_ns : 0;

	if (before_ns == until_ns)
		return;
	if (until_ns || before_ns > boot_ns())
		note_change(changes, &ban, before_ns);
	ban_journal_add(&bans->journal, &ban.prefix, held, until_ns);
	set_unstored(bans, &ban);
	if (until_ns)
		bans->first_end_ns = MIN(bans->first_end_ns, until_ns);
	if (until_ns > before_ns && bans->on_ban)
		bans->on_ban(bans->context, &ban);
}

static bool is_lifted_by(const struct manual_ban *ban, const struct ban_label *lifter)
{
	if (!lifter)
		return !ban_owners_equal(ban->label, &operator_label);
	return !strcmp(ban->label->name, lifter->name) &&
	       (lifter->origin != ORIGIN_GROUP || ban->label->origin == ORIGIN_GROUP);
}

static void lift(struct manual_bans *bans, const struct ban_edit *edit, struct ban_changes *changes)
{
	const struct manual_ban *ban = ban_list_next(&bans->list, &edit->prefix, NULL), *next;

	for (; ban; ban = next) {
		next = ban_list_next(&bans->list, &edit->prefix, ban);
		if (is_lifted_by(ban, edit->label))
			manual_bans_set(bans, &edit->prefix, ban->label, 0, changes);
	}
}

void manual_bans_edit(struct manual_bans *bans, const ban_edit_list *edits,
		      struct ban_changes *changes)
{
	for (size_t i = 0; i < edits->count; i++) {
		const struct ban_edit *edit = &edits->items[i];

		if (edit->kind == BAN_EDIT_SET)
			manual_bans_set(bans, &edit->prefix, edit->label, edit->until_ns, changes);
		else if (edit->kind == BAN_EDIT_LIFT)
			lift(bans, edit, changes);
		else
			bans_give(bans->datapath, &edit->prefix, edit->label->name, edit->until_ns);
	}
}

void manual_bans_lift_unwanted(struct manual_bans *bans, const struct history *history,
			       const timed_prefix_list *wanted, const struct history *spared)
{
	uint64_t now_ns = boot_ns();

	for (enum state_id id = 0; id < STATE_FILE; id++) {
		const struct runtime *runtime = history->states[id].runtime;
		const timed_prefix_list *tracked = runtime ? &runtime->entries.bans : wanted;

		for (size_t i = 0; tracked != wanted && i < tracked->count; i++) {
			const struct prefix *prefix = &tracked->items[i].prefix;
			const struct timed_prefix *entry = timed_find(wanted, prefix);
			const struct manual_ban *ban;

			if ((entry && entry->until_ns > now_ns) ||
			    (spared && history_tracks_ban(spared, prefix)))
				continue;
			if ((ban = ban_list_find(&bans->list, prefix, &operator_label)))
				manual_bans_set(bans, prefix, ban->label, 0, NULL);
		}
	}
}

void manual_bans_add_wanted(struct manual_bans *bans, const timed_prefix_list *wanted,
			    struct ban_label *label)
{
	CLEANUP(ban_label_release) struct ban_label *plain = ban_label_new(ORIGIN_ROOT, NULL, NULL);
	uint64_t now_ns = boot_ns();

	for (size_t i = 0; i < wanted->count; i++) {
		const struct timed_prefix *entry = &wanted->items[i];
		const struct manual_ban *old = ban_list_find(&bans->list, &entry->prefix, plain);

		if (entry->until_ns > now_ns && (!old || old->until_ns != entry->until_ns))
			manual_bans_set(bans, &entry->prefix,
					label
						?: old ? old->label
						       : plain,
					entry->until_ns, NULL);
	}
}

void manual_bans_sync(struct manual_bans *bans)
{
	struct error err;
	int code;

	if (boot_ns() < bans->retry_ns) {
		ban_journal_free(&bans->journal);
	} else {
		code = ban_journal_sync(&bans->journal, &bans->list, &err);
		health_set(bans->health, PROBLEM_BAN_JOURNAL, code ? err.text : NULL);
		bans->retry_ns = code ? boot_ns() + bans->list.count * REST_NS_PER_BAN : 0;
	}
	code = bans->is_table_short
		       ? replace_table(bans, bans->list.count + bans->list.count / 4, &err)
		       : 0;
	health_set(bans->health, PROBLEM_BAN_TABLE, code ? err.text : NULL);
}

/* The journal needs no record of this, since it has their ends. */
size_t manual_bans_expire(struct manual_bans *bans)
{
	uint64_t now_ns = boot_ns();

	if (now_ns < bans->first_end_ns)
		return bans->list.count;
	bans->first_end_ns = FOREVER_NS;
	for (size_t i = 0; i < bans->list.bans.count; i++) {
		const struct manual_ban *ban = &bans->list.bans.items[i];

		if (ban->label && ban->until_ns <= now_ns)
			set_unstored(bans, &(struct manual_ban){ban->prefix, 0, ban->label, 0});
		else if (ban->label)
			bans->first_end_ns = MIN(bans->first_end_ns, ban->until_ns);
	}
	if (!bans->list.count)
		ban_list_free(&bans->list);
	return bans->list.count;
}
