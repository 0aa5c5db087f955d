#include "state/replica/replica.h"

#include <stdlib.h>
#include <string.h>

#include "policy/redis.h"

#define OF_ENTRY(member, name, type) STORED(struct replica_entry, member, name, type)

const struct stored_field replica_entry_fields[] = {
	OF_ENTRY(item.log_key, "key", STORED_STRING),
	OF_ENTRY(item.text, "text", STORED_STRING),
	OF_ENTRY(item.ends_ms, "ends_ms", STORED_NUMBER),
	OF_ENTRY(version, "version", STORED_NUMBER),
	OF_ENTRY(deadline_ms, "deadline_ms", STORED_NUMBER),
	OF_ENTRY(back, "back", STORED_STRING),
	OF_ENTRY(back_made_ms, "back_made_ms", STORED_NUMBER),
	OF_ENTRY(failure, "failure", STORED_STRING),
	OF_ENTRY(missing, "missing", STORED_FLAG),
	{0},
};

const struct stored_field replica_fields[] = {
	STORED(struct replica, prefix, "prefix", STORED_STRING),
	STORED(struct replica, cursor.epoch, "epoch", STORED_NUMBER),
	STORED(struct replica, cursor.position, "position", STORED_NUMBER),
	STORED(struct replica, synced_ms, "synced_ms", STORED_NUMBER),
	{0},
};

static char *copy_of(const char *text)
{
	return text ? memory_format("%s", text) : NULL;
}

struct replica *replica_new(const char *prefix)
{
	return memory_copy(&(struct replica){.references = 1, .prefix = copy_of(prefix)}, 1,
			   sizeof(struct replica));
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
	return record_same(replica_fields, a, b);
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

struct replica_entry *replica_find(const struct replica *replica, const char *log_key)
{
	return replica->entries.count
		       ? bsearch(log_key, replica->entries.items, replica->entries.count,
				 sizeof(struct replica_entry), compare_log_key)
		       : NULL;
}

struct replica_entry *replica_insert(struct replica *replica, const char *log_key)
{
	struct replica_entry *entry = replica_find(replica, log_key);

	if (entry)
		return entry;
	entry = vector_add(&replica->entries);
	for (; entry > replica->entries.items && compare_log_key(log_key, entry - 1) < 0; entry--)
		*entry = entry[-1];
	*entry = (struct replica_entry){.item = {copy_of(log_key), copy_of(""), 0}};
	return entry;
}

void replica_forget_ended(struct replica *replica, uint64_t now_ms)
{
	size_t kept = 0;

	for (size_t i = 0; i < replica->entries.count; i++) {
		struct replica_entry *entry = &replica->entries.items[i];

		if (entry->item.ends_ms > now_ms || entry->deadline_ms)
			replica->entries.items[kept++] = *entry;
		else
			record_free(replica_entry_fields, entry);
	}
	replica->entries.count = kept;
}

bool replica_is_outdated(const struct replica *replica, uint64_t now_ms)
{
	return replica->entries.count && replica->synced_ms &&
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
