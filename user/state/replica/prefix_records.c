#include "state/replica/prefix_records.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MOST_KEPT (CHANGE_LOG_MAX_KEYS + CHANGE_LOG_MAX_KEYS / 2)

/* A sweep visits all records, so with many it is put off. */
#define RECORDS_A_MS_OF_REST 20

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
	OF_ENTRY(item.spare_ms, "spare_ms", STORED_NUMBER),
	{0},
};

static int compare_entries(const void *a, const void *b)
{
	return strcmp(((const struct replica_entry *)a)->item.log_key,
		      ((const struct replica_entry *)b)->item.log_key);
}

static void entry_free(void *entry)
{
	record_free(replica_entry_fields, entry);
	free(entry);
}

struct prefix_records *prefix_records_new(void)
{
	return memory_copy(&(struct prefix_records){.references = 1}, 1,
			   sizeof(struct prefix_records));
}

void prefix_records_release(struct prefix_records *records)
{
	if (--records->references)
		return;
	tdestroy(records->tree, entry_free);
	free(records);
}

struct replica_entry *prefix_records_find(const struct prefix_records *records, const char *log_key)
{
	struct replica_entry **node =
		tfind(&(struct replica_entry){.item.log_key = (char *)log_key}, &records->tree,
		      compare_entries);

	return node ? *node : NULL;
}

static void remove_entry(struct prefix_records *records, const char *log_key)
{
	struct replica_entry *entry = prefix_records_find(records, log_key);

	if (!entry)
		return;
	tdelete(entry, &records->tree, compare_entries);
	records->count--;
	records->missing_count -= entry->missing;
	entry_free(entry);
}

void prefix_records_put(struct prefix_records *records, const struct replica_entry *entry)
{
	struct replica_entry *copy = memory_copy(entry, 1, sizeof(*copy));

	record_unshare(replica_entry_fields, copy);
	remove_entry(records, copy->item.log_key);
	if (!tsearch(copy, &records->tree, compare_entries))
		abort(); /* out of memory */
	records->count++;
	records->missing_count += copy->missing;
	records->first_end_ms = MIN(records->first_end_ms, copy->item.ends_ms);
}

void prefix_records_forget(struct prefix_records *records, const char *log_key)
{
	remove_entry(records, log_key);
	records->is_rewritten = true;
}

struct walk {
	void (*visit)(void *context, struct replica_entry *entry);
	void *context;
};

static void on_node(const void *node, VISIT order, void *data)
{
	const struct walk *walk = data;

	if (order == postorder || order == leaf)
		walk->visit(walk->context, *(struct replica_entry *const *)node);
}

void prefix_records_each(const struct prefix_records *records,
			 void (*visit)(void *context, struct replica_entry *entry), void *context)
{
	twalk_r(records->tree, on_node, &(struct walk){visit, context});
}

static void mark_missing(void *context, struct replica_entry *entry)
{
	(void)context;
	entry->missing = true;
}

void prefix_records_mark_missing(struct prefix_records *records)
{
	prefix_records_each(records, mark_missing, NULL);
	records->missing_count = records->count;
	records->is_rewritten |= records->count > 0;
}

struct gathering {
	uint64_t now_ms;
	log_record_list *items;
};

static void gather_if_missing(void *context, struct replica_entry *entry)
{
	const struct gathering *gathering = context;

	if (entry->missing && entry->item.ends_ms > gathering->now_ms &&
	    gathering->items->count < CHANGE_LOG_MAX_BATCH)
		log_records_add_copy(gathering->items, &entry->item);
}

void prefix_records_gather_missing(const struct prefix_records *records, uint64_t now_ms,
				   log_record_list *items)
{
	if (records->missing_count)
		prefix_records_each(records, gather_if_missing, &(struct gathering){now_ms, items});
}

struct sweep {
	uint64_t now_ms;
	bool is_crowded;
	uint64_t first_end_ms;
	VECTOR(const char *) ended;
};

static void sort_for_sweep(void *context, struct replica_entry *entry)
{
	const struct log_record *item = &entry->item;
	struct sweep *sweep = context;

	if (item->ends_ms <= sweep->now_ms ||
	    (sweep->is_crowded && item->spare_ms && item->spare_ms <= sweep->now_ms))
		*vector_add(&sweep->ended) = item->log_key;
	else
		sweep->first_end_ms = MIN(sweep->first_end_ms, item->ends_ms);
}

void prefix_records_sweep(struct prefix_records *records, uint64_t now_ms)
{
	struct sweep sweep = {now_ms, records->count > MOST_KEPT, UINT64_MAX, {0}};

	if ((now_ms < records->first_end_ms && !sweep.is_crowded) ||
	    now_ms - records->swept_ms < records->count / RECORDS_A_MS_OF_REST)
		return;
	prefix_records_each(records, sort_for_sweep, &sweep);
	for (size_t i = 0; i < sweep.ended.count; i++)
		remove_entry(records, sweep.ended.items[i]);
	free(sweep.ended.items);
	records->first_end_ms = sweep.first_end_ms;
	records->swept_ms = now_ms;
	records->is_rewritten |= sweep.is_crowded && sweep.ended.count;
}
