#include "state/replica/replica.h"

#include <stdlib.h>
#include <string.h>

#include "policy/redis.h"

const struct stored_field replica_fields[] = {
	STORED(struct replica, prefix, "prefix", STORED_STRING),
	STORED(struct replica, cursor.epoch, "epoch", STORED_NUMBER),
	STORED(struct replica, cursor.position, "position", STORED_NUMBER),
	STORED(struct replica, synced_ms, "synced_ms", STORED_NUMBER),
	STORED(struct replica, cursor.resync_position, "resync_position", STORED_NUMBER),
	{0},
};

static char *copy_of(const char *text)
{
	return text ? memory_format("%s", text) : NULL;
}

struct replica *replica_new(const char *prefix)
{
	return memory_copy(&(struct replica){.references = 1,
					     .prefix = copy_of(prefix),
					     .settled = prefix_records_new()},
			   1, sizeof(struct replica));
}

struct replica *replica_hold(struct replica *replica)
{
	if (replica)
		replica->references++;
	return replica;
}

void replica_release(struct replica **held)
{
	struct replica *replica = TAKE(*held);

	if (!replica || --replica->references)
		return;
	for (size_t i = 0; i < replica->entries.count; i++)
		record_free(replica_entry_fields, &replica->entries.items[i]);
	free(replica->entries.items);
	prefix_records_release(replica->settled);
	record_free(replica_fields, replica);
	free(replica);
}

bool replica_same(const struct replica *a, const struct replica *b)
{
	if (a == b || !a || !b || a->entries.count != b->entries.count)
		return a == b;
	for (size_t i = 0; i < a->entries.count; i++)
		if (!record_same(replica_entry_fields, &a->entries.items[i], &b->entries.items[i]))
			return false;
	return (a->settled == b->settled || (!a->settled->count && !b->settled->count)) &&
	       record_same(replica_fields, a, b);
}

bool replica_belongs(const struct replica *replica, const struct policy *policy)
{
	return replica && policy->redis && !strcmp(replica->prefix, policy->redis->prefix);
}

struct replica *replica_own(struct replica **held)
{
	struct replica *shared = *held, *own;

	if (shared->references == 1)
		return shared;
	own = memory_copy(shared, 1, sizeof(*own));
	own->references = 1;
	own->settled->references++;
	record_unshare(replica_fields, own);
	vector_unshare(&own->entries);
	for (size_t i = 0; i < own->entries.count; i++)
		record_unshare(replica_entry_fields, &own->entries.items[i]);
	shared->references--;
	return *held = own;
}

static int compare_log_key(const void *log_key, const void *entry)
{
	return strcmp(log_key, ((const struct replica_entry *)entry)->item.log_key);
}

static struct replica_entry *find_unsettled(const struct replica *replica, const char *log_key)
{
	return replica->entries.count
		       ? bsearch(log_key, replica->entries.items, replica->entries.count,
				 sizeof(struct replica_entry), compare_log_key)
		       : NULL;
}

bool replica_shares_records(const struct replica *a, const struct replica *b)
{
	return (a ? a->settled : NULL) == (b ? b->settled : NULL);
}

const struct replica_entry *replica_find(const struct replica *replica, const char *log_key)
{
	return find_unsettled(replica, log_key) ?: prefix_records_find(replica->settled, log_key);
}

size_t replica_count(const struct replica *replica)
{
	return replica->entries.count + replica->settled->count;
}

bool replica_entry_is_settled(const struct replica_entry *entry)
{
	return log_key_is_of_prefix(entry->item.log_key) && !entry->deadline_ms &&
	       !entry->failure && !entry->back;
}

struct replica_entry *replica_insert(struct replica *replica, const char *log_key)
{
	struct replica_entry *entry = find_unsettled(replica, log_key);
	const struct replica_entry *settled;

	if (entry)
		return entry;
	settled = prefix_records_find(replica->settled, log_key);
	entry = vector_add(&replica->entries);
	for (; entry > replica->entries.items && compare_log_key(log_key, entry - 1) < 0; entry--)
		*entry = entry[-1];
	*entry = settled ? *settled
			 : (struct replica_entry){.item = {.log_key = (char *)log_key, .text = ""}};
	record_unshare(replica_entry_fields, entry);
	return entry;
}

void replica_forget_ended(struct replica *replica, uint64_t now_ms)
{
	size_t kept = 0;

	for (size_t i = 0; i < replica->entries.count; i++) {
		struct replica_entry *entry = &replica->entries.items[i];

		/* An ended one must still replace the settled record of its key. */
		if (entry->item.ends_ms > now_ms || entry->deadline_ms ||
		    (replica_entry_is_settled(entry) &&
		     prefix_records_find(replica->settled, entry->item.log_key)))
			replica->entries.items[kept++] = *entry;
		else
			record_free(replica_entry_fields, entry);
	}
	replica->entries.count = kept;
}

bool replica_is_outdated(const struct replica *replica, uint64_t now_ms)
{
	return replica_count(replica) && replica->synced_ms &&
	       now_ms >= replica->synced_ms + TOMBSTONE_MS;
}

size_t replica_count_in_policy(const struct replica *replica)
{
	size_t count = 0;

	for (size_t i = 0; i < replica->entries.count; i++)
		count += log_key_is_in_policy(replica->entries.items[i].item.log_key);
	return count;
}

uint64_t replica_deadline(const struct replica *replica)
{
	uint64_t first_ms = 0;

	for (size_t i = 0; i < replica->entries.count; i++) {
		uint64_t deadline_ms = replica->entries.items[i].deadline_ms;

		if (deadline_ms && (!first_ms || deadline_ms < first_ms))
			first_ms = deadline_ms;
	}
	return first_ms;
}

struct replicated_change replica_in_force(const struct replica *replica, const char *log_key,
					  uint64_t now_ms)
{
	const struct replica_entry *entry = replica_find(replica, log_key);
	CLEANUP(replicated_free) struct replicated_change replicated = {0};
	struct error ignored;

	if (!entry || replicated_read(&entry->item, entry->version, &replicated, &ignored))
		return (struct replicated_change){0};
	return replicated_in_force(&replicated, now_ms);
}
