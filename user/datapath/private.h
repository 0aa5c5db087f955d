/* The inside of struct datapath, for this folder and for tests that run the programs themselves. */
#pragma once

#include "datapath/attach/hooks.h"
#include "datapath/challenge/firewall.h"
#include "datapath/compile/limit.h"
#include "datapath/datapath.h"
#include "datapath/inspect/events.h"
#include "datapath/maps/bans.h"
#include "datapath/maps/maps.h"
#include "datapath/programs/preload.h"

typedef VECTOR(struct job_flow) flow_list;

/* For each override id: 1 + where that override is in its rule, or 0. */
typedef VECTOR(uint32_t) position_list;

struct datapath {
	struct maps maps;
	struct programs programs;
	struct preload preload; /* the programs that are to come next */
	struct hooks *hooks;	/* NULL for private maps */
	struct config *config;	/* in force; NULL before the first policy */
	struct policy policy;
	struct runtime_entries runtime;
	position_list override_positions[MAX_RULES]; /* for each rule of the policy */
	bool applied; /* by this process; until then the hooks run programs that it does not hold */
	char *pins;
	bool replay;

	bool has_unused_tables;
	uint64_t swept_ns[COUNTER_IDS];
	uint64_t timestamps_swept_ns;
	uint64_t filters_rebuilt_ns;
	flow_list imported;	       /* known sources, until there is a table for them */
	earned_ban_list restored_bans; /* until there is a map for them */

	uint64_t cookie_epoch; /* in which a secret was last drawn */
	struct firewall_memory firewall;
	bool has_own_flows;
	struct ring_buffer *events;
	struct event_reading *event_reading;
	rule_sample_handler *on_rule_sample;
	void *rule_sample_context;
	uint64_t ports_checked_ns;
};

/* The time that the packet path sees. */
static inline uint64_t datapath_now_ns(const struct datapath *datapath)
{
	return datapath->replay ? datapath->maps.global->replay_ns : boot_ns();
}

static inline struct moment datapath_moment(const struct datapath *datapath)
{
	uint64_t now_ns = datapath_now_ns(datapath);

	return (struct moment){now_ns, datapath->replay ? now_ns : utc_ns()};
}

/* The one that is not in force. */
struct config *datapath_idle_config(const struct datapath *datapath);

/*
 * Puts the idle configuration in force. On return no packet is still reading the other. After an
 * error the old one is in force.
 */
int datapath_switch(struct datapath *datapath, struct error *err);

/* The position in the policy of the rule in force that has this identity, or -1. */
int datapath_rule_position(const struct datapath *datapath, uint32_t identity);
const struct rule_config *datapath_rule_at(const struct datapath *datapath, size_t position);

/* What the packet path would find in trees of the configuration in force. */
uint32_t datapath_tree_lookup(const struct datapath *datapath,
			      const struct range_tree trees[FAMILY_COUNT], enum family family,
			      const struct address *address);

/* The override that has this id, in a rule of the policy; or NULL. */
const struct override *datapath_override(const struct datapath *datapath, size_t position,
					 uint32_t id);
