#include "datapath/maps/known.h"

#include <string.h>

#include "datapath/private.h"
#include "weir/flow.h"

bool known_export(const struct datapath *datapath, struct known_sources *known)
{
	const struct config *config = datapath->config;
	const struct table_ref *table = &config->known;
	CLEANUP(view_close) struct view view = {0};
	uint64_t now_ns = datapath_now_ns(datapath);
	const struct table_set *sets;
	struct error ignored;

	*known = (struct known_sources){0};
	if (!(config->features & FEATURE_KNOWN) ||
	    view_table(&datapath->maps, table, TABLE_LINES(table->sets), &view, &ignored))
		return false;
	memcpy(known->secret, datapath->maps.global->known_secret, sizeof(known->secret));
	sets = view.data;
	for (uint32_t line = 0; line < TABLE_LINES(table->sets); line++) {
		for (size_t way = 0; way < SET_WAYS; way++) {
			uint64_t entry = sets[line].values[way];

			if (!known_unless_expired(config, entry, now_ns))
				continue;
			*vector_add(&known->sources) = (struct known_source){
				hash_of_slot(line, sets[line].tags[way], table->sets),
				flow_age_ticks(entry, now_ns) << FLOW_TICK_SHIFT,
			};
		}
	}
	return true;
}

void known_import(struct datapath *datapath, const struct known_sources *known)
{
	uint64_t now_ns = datapath_now_ns(datapath);

	if (datapath->config)
		return;
	memcpy(datapath->maps.global->known_secret, known->secret, sizeof(known->secret));
	for (size_t i = 0; i < known->sources.count; i++) {
		const struct known_source *source = &known->sources.items[i];

		if (source->age_ns < KNOWN_MAX_NS)
			*vector_add(&datapath->imported) = (struct job_flow){
				source->hash,
				flow_make(now_ns - source->age_ns, FLOW_KNOWN, 0, 0),
			};
	}
}
