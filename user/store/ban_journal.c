/*
 * The first block starts with a clock anchor. Each record is a number and a ban. If the number is
 * 1, a label comes between them, which holds until the next in the block.
 */
#include "store/ban_journal.h"

#include "policy/text.h"

static const struct stored_field label_fields[] = {
	{"origin", STORED_CHOICE, offsetof(struct ban_label, origin), ORIGIN_COUNT},
	STORED(struct ban_label, name, "name", STORED_STRING),
	STORED(struct ban_label, reason, "reason", STORED_STRING),
	{0},
};

static const struct stored_field ban_fields[] = {
	STORED(struct manual_ban, prefix, "prefix", STORED_PREFIX),
	STORED(struct manual_ban, until_ns, "until_ns", STORED_NUMBER),
	{0},
};

struct reading {
	struct ban_list *list;
	const struct clock_anchor *now;
	struct clock_anchor then;
	bool has_anchor;
};

static void take_label(struct reader *block, struct ban_label **label)
{
	struct ban_label stored = {0};

	record_take(label_fields, &stored, block);
	ban_label_release(label);
	*label = ban_label_new(stored.origin, stored.name, stored.reason);
	block->failed |= !text_is_visible((*label)->name) || !text_is_visible((*label)->reason);
	record_free(label_fields, &stored);
}

static void take_block(void *context, struct reader *block)
{
	CLEANUP(ban_label_release) struct ban_label *label = NULL;
	struct reading *reading = context;

	if (!reading->has_anchor)
		record_take(anchor_fields, &reading->then, block);
	reading->has_anchor = true;
	while (reader_has_more(block)) {
		struct manual_ban ban = {0};

		if (reader_number(block) || !label)
			take_label(block, &label);
		record_take(ban_fields, &ban, block);
		ban.until_ns = anchor_translate(&reading->then, reading->now, ban.until_ns);
		if (!block->failed)
			ban_list_set(reading->list, &ban.prefix, label,
				     ban.until_ns > reading->now->boot_ns ? ban.until_ns : 0);
	}
}

int ban_journal_read(struct ban_journal *journal, const struct clock_anchor *now,
		     struct ban_list *list, struct error *err)
{
	struct reading reading = {.list = list, .now = now};
	int code;

	journal->file.name = "bans";
	code = journal_read(&journal->file, take_block, &reading, err);
	/* Times that are appended must be on the anchor's clock. */
	journal->file.is_stale = reading.has_anchor && !anchor_is_same_boot(&reading.then, now);
	return code;
}

static void put_ban(const struct manual_ban *ban, const struct ban_label *last, bytes *out)
{
	bytes_add_number(out, ban->label != last);
	if (ban->label != last)
		record_put(label_fields, ban->label, out);
	record_put(ban_fields, ban, out);
}

void ban_journal_add(struct ban_journal *journal, const struct prefix *prefix,
		     struct ban_label *label, uint64_t until_ns)
{
	put_ban(&(struct manual_ban){*prefix, until_ns, ban_label_hold(label), 0}, journal->label,
		&journal->file.pending);
	ban_label_release(&journal->label);
	journal->label = label;
}

static void put_all(void *context, bytes *out)
{
	const struct clock_anchor now = anchor_now();
	const struct ban_list *list = context;
	const struct ban_label *last = NULL;

	if (list->count)
		record_put(anchor_fields, &now, out);
	for (size_t i = 0; i < list->bans.count; i++) {
		if (!list->bans.items[i].label)
			continue;
		put_ban(&list->bans.items[i], last, out);
		last = list->bans.items[i].label;
	}
}

int ban_journal_sync(struct ban_journal *journal, const struct ban_list *list, struct error *err)
{
	ban_label_release(&journal->label);
	return journal_sync(&journal->file, put_all, (void *)list, err);
}

void ban_journal_free(struct ban_journal *journal)
{
	ban_label_release(&journal->label);
	bytes_free(&journal->file.pending);
}
