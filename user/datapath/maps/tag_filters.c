#include "datapath/maps/tag_filters.h"

#include <string.h>

static int rebuild(const struct datapath *datapath, enum tracker_table table, __u64 *copy,
		   struct error *err)
{
	const struct table_ref *ref = tracker_table_of(datapath->config, table);
	uint64_t now_ns = datapath_now_ns(datapath);
	CLEANUP(view_close) struct view view = {0};
	int code = ref->sets ? view_table(&datapath->maps, ref, TABLE_LINES(ref->sets), &view, err)
			     : 0;
	const struct table_set *sets = view.data;

	/* A packet that writes an entry after the scan has passed it sets its bit itself. */
	memset(copy, 0, TAG_FILTER_BITS / 8);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	for (size_t line = 0; line < view.size / sizeof(*sets); line++)
		for (size_t way = 0; way < SET_WAYS; way++)
			if (sets[line].values[way] &&
			    entry_unless_expired(datapath->config, sets[line].values[way], now_ns))
				tag_filter_add(copy, sets[line].tags[way]);
	return code;
}

int tag_filters_rebuild(struct datapath *datapath, struct error *err)
{
	struct global_state *global = datapath->maps.global;
	uint32_t idle = !global->filter_copy;
	int code = 0;

	datapath->filters_rebuilt_ns = datapath_now_ns(datapath);
	for (enum tracker_table table = 0; table < TRACKER_TABLES && !code; table++)
		code = rebuild(datapath, table, global->tag_filters[table].copies[idle], err);
	if (!code)
		__atomic_store_n(&global->filter_copy, idle, __ATOMIC_RELEASE);
	return code;
}
