#include "state/replica/log_record.h"

#include <stdlib.h>

void log_records_add(log_record_list *list, const char *log_key, const char *text, uint64_t ends_ms)
{
	*vector_add(list) = (struct log_record){memory_format("%s", log_key),
						memory_format("%s", text), ends_ms};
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
