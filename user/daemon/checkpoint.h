/*
 * Carries what weir has learnt by itself across a reboot: earned bans, known sources, fleet shares
 * and usual traffic. Each is stored when it has changed, and less often the larger it is.
 */
#pragma once

#include "daemon/health.h"
#include "detect/adaptive.h"
#include "fleet/fleet.h"

/* Start with the first three. With no folder, nothing is stored. */
struct checkpoint {
	const char *folder;
	struct datapath *datapath;
	struct health *health;

	uint64_t bans_version;
	uint64_t bans_due_ns;
	uint64_t known_checksum;
	uint64_t known_due_ns;
	uint64_t shares_checksum;
	uint64_t shares_due_ns;
	uint64_t baselines_due_ns;
	const struct adaptive *adaptive; /* NULL until a policy is in force */
};

/* Call before the first policy is put in force. */
void checkpoint_restore(struct checkpoint *checkpoint);

/* For fleet_open(); NULL if there are none. The caller owns the reference. */
json_t *checkpoint_read_shares(const struct checkpoint *checkpoint);

/* For adaptive_open(). */
baseline_list checkpoint_read_baselines(const struct checkpoint *checkpoint);

/* `fleet` is NULL while the policy names no Redis. */
void checkpoint_store(struct checkpoint *checkpoint, const struct fleet *fleet, bool only_if_due);
void checkpoint_store_bans(struct checkpoint *checkpoint);

/* Has the next checkpoint_store() write bans and known sources, changed or not. */
void checkpoint_outdate(struct checkpoint *checkpoint);
