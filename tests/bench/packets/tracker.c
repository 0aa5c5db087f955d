#include "tracker.h"

#include <stdlib.h>

#include "datapath/maps/maintenance.h"

static void fill(struct datapath *datapath, enum tracker_table table, enum flow_state state,
		 uint64_t count)
{
	flow_list entries = {0};
	struct error err;

	for (uint64_t i = 1; i <= count; i++)
		*vector_add(&entries) =
			(struct job_flow){hash_finish(i), flow_make(boot_ns(), state, 0, 0)};
	if (maintenance_add_entries(datapath, datapath->config,
				    tracker_table_of(datapath->config, table), &entries, &err))
		harness_die(err.text);
	free(entries.items);
}

void tracker_fill(struct bpf_object *rivals, struct datapath *datapath)
{
	fill(datapath, TRACKER_FLOWS, FLOW_OPEN, POLICY_DEFAULT_FLOWS);
	fill(datapath, TRACKER_KNOWN, FLOW_KNOWN,
	     (uint64_t)KNOWN_CLIENTS_EACH * POLICY_DEFAULT_FLOWS);
}
