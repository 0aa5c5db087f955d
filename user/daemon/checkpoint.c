/* Stores what weir has learnt by itself: earned bans, known sources and fleet shares. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/controller.h"
#include "store/store.h"

/* Reading bans out takes time for each, so many are stored less often: 65,536 every half minute. */
#define REST_NS_PER_BAN	   (NS_PER_MS / 2)
#define REST_NS_PER_CLIENT NS_PER_MS /* likewise: 500,000 every 8 minutes */
#define KNOWN_PERIOD_NS	   (60 * NS_PER_SECOND)
#define SHARES_PERIOD_NS   (10 * NS_PER_SECOND)

void checkpoint_open_fleet(struct controller *controller)
{
	json_auto_t *memory = NULL;
	struct error err;
	int code = controller->folder ? store_read_shares(controller->folder, &memory, &err) : 0;

	if (code && code != -ENOENT)
		log_line("%s; the fleet shares in it are lost", err.text);
	controller->fleet =
		fleet_open(controller->base, controller->datapath, controller->instance, memory);
}

void checkpoint_restore_known(struct controller *controller)
{
	struct clock_anchor now = anchor_now();
	struct known_sources known = {0};
	struct error err;
	int code = controller->folder ? store_read_known(controller->folder, &now, &known, &err)
				      : -ENOENT;

	if (!code)
		known_import(controller->datapath, &known);
	else if (code != -ENOENT)
		log_line("%s; sources must become known again", err.text);
	free(known.sources.items);
	controller->checkpoint.known_due_ns = now.boot_ns + KNOWN_PERIOD_NS;
}

void checkpoint_restore_bans(struct controller *controller)
{
	struct clock_anchor now = anchor_now();
	earned_ban_list bans = {0};
	struct error err;
	int code = controller->folder ? store_read_bans(controller->folder, &now, &bans, &err)
				      : -ENOENT;

	if (!code)
		bans_restore(controller->datapath, &bans);
	else if (code != -ENOENT)
		log_line("%s; the automatic bans in it are lost", err.text);
	free(bans.items);
}

void checkpoint_store_bans(struct controller *controller)
{
	uint64_t version = bans_version(controller->datapath);
	earned_ban_list bans;
	struct clock_anchor now;
	struct error err;
	int code;

	if (!controller->folder || version == controller->checkpoint.bans_version)
		return;
	now = anchor_now();
	bans = bans_earned(controller->datapath);
	code = store_write_bans(controller->folder, &bans, &now, &err);
	controller_trouble(controller, TROUBLE_BANS, code ? err.text : NULL);
	if (!code)
		controller->checkpoint.bans_version = version;
	controller->checkpoint.bans_due_ns = now.boot_ns + bans.count * REST_NS_PER_BAN;
	free(bans.items);
}

/* Changes when a source comes, goes or has a new connection, and not as they all grow older. */
static uint64_t known_checksum(const struct known_sources *known, uint64_t now_ns)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < known->sources.count; i++) {
		const struct known_source *source = &known->sources.items[i];
		uint64_t pair[] = {source->hash, (now_ns - source->age_ns) / KNOWN_PERIOD_NS};

		sum += checksum_of(pair, sizeof(pair));
	}
	return sum;
}

static void store_known(struct controller *controller)
{
	struct clock_anchor now = anchor_now();
	struct known_sources known = {0};
	uint64_t checksum;
	struct error err;
	int code = 0;

	if (known_export(controller->datapath, &known)) {
		checksum = known_checksum(&known, now.boot_ns);
		if (checksum != controller->checkpoint.known_checksum &&
		    !(code = store_write_known(controller->folder, &known, &now, &err)))
			controller->checkpoint.known_checksum = checksum;
	}
	controller_trouble(controller, TROUBLE_KNOWN, code ? err.text : NULL);
	controller->checkpoint.known_due_ns =
		now.boot_ns + MAX(KNOWN_PERIOD_NS, known.sources.count * REST_NS_PER_CLIENT);
	free(known.sources.items);
}

static void store_shares(struct controller *controller)
{
	json_auto_t *memory = fleet_remember(controller->fleet);
	AUTO_FREE char *text = json_dumps(memory, JSON_COMPACT | JSON_SORT_KEYS);
	uint64_t checksum = text ? checksum_of(text, strlen(text)) : 0;
	struct error err;
	int code;

	if (!text || checksum == controller->checkpoint.shares_checksum)
		return;
	controller->checkpoint.shares_due_ns = boot_ns() + SHARES_PERIOD_NS;
	code = store_write_shares(controller->folder, text, &err);
	controller_trouble(controller, TROUBLE_SHARES, code ? err.text : NULL);
	if (!code)
		controller->checkpoint.shares_checksum = checksum;
}

void checkpoint_outdate(struct controller *controller)
{
	struct checkpoint *checkpoint = &controller->checkpoint;

	checkpoint->bans_version = UINT64_MAX;
	checkpoint->known_checksum = checkpoint->known_due_ns = checkpoint->bans_due_ns = 0;
}

void checkpoint_store(struct controller *controller, bool only_if_due)
{
	uint64_t now_ns = only_if_due ? boot_ns() : FOREVER_NS;

	if (now_ns >= controller->checkpoint.bans_due_ns)
		checkpoint_store_bans(controller);
	if (controller->folder && now_ns >= controller->checkpoint.known_due_ns)
		store_known(controller);
	if (controller->folder && controller->history.states[STATE_NOW].snapshot->policy.redis &&
	    now_ns >= controller->checkpoint.shares_due_ns)
		store_shares(controller);
}
