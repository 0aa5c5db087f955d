#include "state/replica/replica.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "policy/redis.h"

static char *copy_of(const char *text)
{
	return text ? memory_format("%s", text) : NULL;
}

static void entry_unshare(struct replica_entry *entry)
{
	entry->item.log_key = copy_of(entry->item.log_key);
	entry->item.text = copy_of(entry->item.text);
	entry->back = copy_of(entry->back);
	entry->failure = copy_of(entry->failure);
}

static void entry_free(struct replica_entry *entry)
{
	free(entry->item.log_key);
	free(entry->item.text);
	free(entry->back);
	free(entry->failure);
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
		entry_free(&replica->entries.items[i]);
	free(replica->entries.items);
	free(replica->prefix);
	free(replica->text);
	free(replica);
}

bool replica_same(struct replica *a, struct replica *b)
{
	return a == b || (a && b && !strcmp(replica_text(a), replica_text(b)));
}

bool replica_belongs(const struct replica *replica, const struct policy *policy)
{
	return replica && policy->redis && !strcmp(replica->prefix, policy->redis->prefix);
}

struct replica *replica_own(struct replica **held)
{
	struct replica *shared = *held, *own;

	if (shared->references == 1) {
		free(TAKE(shared->text));
		return shared;
	}
	own = replica_new(shared->prefix);
	own->cursor = shared->cursor;
	own->synced_ms = shared->synced_ms;
	own->entries = shared->entries;
	vector_unshare(&own->entries);
	for (size_t i = 0; i < own->entries.count; i++)
		entry_unshare(&own->entries.items[i]);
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
	struct replica_entry *place = replica_find(replica, log_key);

	if (place)
		return place;
	place = vector_add(&replica->entries);
	for (; place > replica->entries.items && compare_log_key(log_key, place - 1) < 0; place--)
		*place = place[-1];
	*place = (struct replica_entry){.item = {copy_of(log_key), copy_of(""), 0}};
	return place;
}

void replica_forget_ended(struct replica *replica, uint64_t now_ms)
{
	size_t kept = 0;

	for (size_t i = 0; i < replica->entries.count; i++) {
		struct replica_entry *entry = &replica->entries.items[i];

		if (entry->item.ends_ms > now_ms || entry->deadline_ms)
			replica->entries.items[kept++] = *entry;
		else
			entry_free(entry);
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

const char *replica_text(struct replica *replica)
{
	json_auto_t *json = NULL;
	json_t *rows;

	if (replica->text)
		return replica->text;
	rows = json_array();
	for (size_t i = 0; i < replica->entries.count; i++) {
		const struct replica_entry *entry = &replica->entries.items[i];

		json_array_append_new(
			rows, json_pack("[ss III s?I o? b]", entry->item.log_key, entry->item.text,
					(json_int_t)entry->item.ends_ms, (json_int_t)entry->version,
					(json_int_t)entry->deadline_ms, entry->back,
					(json_int_t)entry->back_made_ms,
					entry->failure ? json_text(entry->failure) : NULL,
					entry->missing));
	}
	json = json_pack("{ss sI sI sI so}", "prefix", replica->prefix, "epoch",
			 (json_int_t)replica->cursor.epoch, "position",
			 (json_int_t)replica->cursor.position, "synced_ms",
			 (json_int_t)replica->synced_ms, "decrees", rows);
	return replica->text = json_dumps(json, JSON_COMPACT);
}

static bool parse_entry(json_t *row, struct replica *replica)
{
	json_int_t ends, version, deadline, back_made;
	json_t *back, *failure;
	char *log_key, *text;
	int missing;

	if (json_unpack(row, "[ss III oI o b]", &log_key, &text, &ends, &version, &deadline, &back,
			&back_made, &failure, &missing))
		return false;
	*vector_add(&replica->entries) = (struct replica_entry){
		.item = {copy_of(log_key), copy_of(text), (uint64_t)ends},
		.version = (uint64_t)version,
		.deadline_ms = (uint64_t)deadline,
		.back = copy_of(json_string_value(back)),
		.back_made_ms = (uint64_t)back_made,
		.failure = copy_of(json_string_value(failure)),
		.missing = missing,
	};
	return true;
}

struct replica *replica_parse(json_t *json)
{
	CLEANUP(replica_release) struct replica *replica = NULL;
	json_int_t epoch, position, synced = 0;
	const char *prefix;
	json_t *rows;

	if (json_unpack(json, "{ss sI sI s?I so}", "prefix", &prefix, "epoch", &epoch, "position",
			&position, "synced_ms", &synced, "decrees", &rows))
		return NULL;
	replica = replica_new(prefix);
	replica->cursor = (struct change_log_cursor){(uint64_t)epoch, (uint64_t)position};
	replica->synced_ms = (uint64_t)synced;
	for (size_t i = 0; i < json_array_size(rows); i++)
		if (!parse_entry(json_array_get(rows, i), replica))
			return NULL;
	return TAKE(replica);
}
