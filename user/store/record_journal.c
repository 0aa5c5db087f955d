#include "store/record_journal.h"

#define NAME "fleet-bans"

/* Takes the settled entries out of the replica. With `keeps`, they go to its prefix records. */
static void take_settled(struct replica *replica, bool keeps)
{
	size_t kept = 0;

	for (size_t i = 0; i < replica->entries.count; i++) {
		struct replica_entry *entry = &replica->entries.items[i];

		if (!replica_entry_is_settled(entry)) {
			replica->entries.items[kept++] = *entry;
			continue;
		}
		if (keeps)
			prefix_records_put(replica->settled, entry);
		record_free(replica_entry_fields, entry);
	}
	replica->entries.count = kept;
}

void record_journal_start_over(struct journal *journal, struct replica *replica)
{
	journal->name = NAME;
	journal->is_stale = true;
	if (!replica)
		return;
	take_settled(replica, false);
	replica->cursor.position = 0;
}

static void take_block(void *records, struct reader *block)
{
	while (reader_has_more(block)) {
		struct replica_entry entry = {0};

		record_take(replica_entry_fields, &entry, block);
		block->failed |= !entry.item.log_key || !entry.item.text ||
				 !replica_entry_is_settled(&entry);
		if (!block->failed)
			prefix_records_put(records, &entry);
		record_free(replica_entry_fields, &entry);
	}
}

int record_journal_read(struct journal *journal, struct replica *replica, struct error *err)
{
	int code;

	journal->name = NAME;
	if (!replica || !(code = journal_read(journal, take_block, replica->settled, err)))
		return 0;
	record_journal_start_over(journal, replica);
	return code;
}

static void put_entry(void *out, struct replica_entry *entry)
{
	record_put(replica_entry_fields, entry, out);
}

static void put_unmoved(const struct replica *replica, bytes *out)
{
	for (size_t i = 0; i < replica->entries.count; i++)
		if (replica_entry_is_settled(&replica->entries.items[i]))
			put_entry(out, &replica->entries.items[i]);
}

static void put_all(void *context, bytes *out)
{
	const struct replica *replica = context;

	prefix_records_each(replica->settled, put_entry, out);
	put_unmoved(replica, out);
}

int record_journal_sync(struct journal *journal, struct replica **replica, struct error *err)
{
	bool has_new;
	int code;

	if (!*replica)
		return 0;
	put_unmoved(*replica, &journal->pending);
	has_new = journal->pending.count;
	journal->is_stale |= (*replica)->settled->is_rewritten;
	(*replica)->settled->is_rewritten = false;
	if (!(code = journal_sync(journal, put_all, *replica, err)) && has_new)
		take_settled(replica_own(replica), true);
	return code;
}

void record_journal_remove(struct journal *journal)
{
	struct error ignored;

	journal->is_appendable = false;
	journal->is_stale =
		journal->folder && store_remove(journal->folder, journal->name, &ignored);
}
