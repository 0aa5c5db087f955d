#include "state/replica/log_record.h"

#include <stdlib.h>

void log_records_add(log_record_list *list, const char *log_key, const char *text, uint64_t ends_ms)
{
	*vector_add(list) = (struct log_record){memory_format("%s", log_key),
						memory_format("%s", text), ends_ms, 0};
}

void log_records_add_copy(log_record_list *list, const struct log_record *item)
{
	log_records_add(list, item->log_key, item->text, item->ends_ms);
	list->items[list->count - 1].spare_ms = item->spare_ms;
}

void log_records_free(log_record_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->items[i].log_key);
		free(list->items[i].text);
	}
	free(list->items);
	*list = (log_record_list){0};
}
