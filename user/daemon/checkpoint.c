#include "daemon/checkpoint.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/checkpoints.h"

/* Reading bans out takes time for each, so many are stored less often: 65,536 every half minute. */
#define REST_NS_PER_BAN	    (NS_PER_MS / 2)
#define REST_NS_PER_CLIENT  NS_PER_MS /* likewise: 500,000 every 8 minutes */
#define KNOWN_PERIOD_NS	    (60 * NS_PER_SECOND)
#define BASELINES_PERIOD_NS (60 * NS_PER_SECOND)
#define SHARES_PERIOD_NS    (10 * NS_PER_SECOND)

json_t *checkpoint_read_shares(const struct checkpoint *checkpoint)
{
	json_t *memory = NULL;
	struct error err;
	int code = checkpoint->folder ? store_read_shares(checkpoint->folder, &memory, &err) : 0;

	if (code && code != -ENOENT)
		log_line("%s; the fleet shares in it are lost", err.text);
	return memory;
}

static void restore_known(struct checkpoint *checkpoint)
{
	struct clock_anchor now = anchor_now();
	struct known_sources known = {0};
	struct error err;
	int code = checkpoint->folder ? store_read_known(checkpoint->folder, &now, &known, &err)
				      : -ENOENT;

	if (!code)
		known_import(checkpoint->datapath, &known);
	else if (code != -ENOENT)
		log_line("%s; sources must become known again", err.text);
	free(known.sources.items);
	checkpoint->known_due_ns = now.boot_ns + KNOWN_PERIOD_NS;
}

static void restore_bans(struct checkpoint *checkpoint)
{
	struct clock_anchor now = anchor_now();
	earned_ban_list bans = {0};
	struct error err;
	int code = checkpoint->folder ? store_read_bans(checkpoint->folder, &now, &bans, &err)
				      : -ENOENT;

	if (!code)
		bans_restore(checkpoint->datapath, &bans);
	else if (code != -ENOENT)
		log_line("%s; the automatic bans in it are lost", err.text);
	free(bans.items);
}

void checkpoint_restore(struct checkpoint *checkpoint)
{
	restore_known(checkpoint);
	restore_bans(checkpoint);
}

void checkpoint_store_bans(struct checkpoint *checkpoint)
{
	uint64_t version = bans_version(checkpoint->datapath);
	earned_ban_list bans;
	struct clock_anchor now;
	struct error err;
	int code;

	if (!checkpoint->folder || version == checkpoint->bans_version)
		return;
	now = anchor_now();
	bans = bans_earned(checkpoint->datapath);
	code = store_write_bans(checkpoint->folder, &bans, &now, &err);
	health_set(checkpoint->health, PROBLEM_BANS, code ? err.text : NULL);
	if (!code)
		checkpoint->bans_version = version;
	checkpoint->bans_due_ns = now.boot_ns + bans.count * REST_NS_PER_BAN;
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

static void store_known(struct checkpoint *checkpoint)
{
	struct clock_anchor now = anchor_now();
	struct known_sources known = {0};
	uint64_t checksum;
	struct error err;
	int code = 0;

	if (known_export(checkpoint->datapath, &known)) {
		checksum = known_checksum(&known, now.boot_ns);
		if (checksum != checkpoint->known_checksum &&
		    !(code = store_write_known(checkpoint->folder, &known, &now, &err)))
			checkpoint->known_checksum = checksum;
	}
	health_set(checkpoint->health, PROBLEM_KNOWN, code ? err.text : NULL);
	checkpoint->known_due_ns =
		now.boot_ns + MAX(KNOWN_PERIOD_NS, known.sources.count * REST_NS_PER_CLIENT);
	free(known.sources.items);
}

static void store_shares(struct checkpoint *checkpoint, const struct fleet *fleet)
{
	json_auto_t *memory = fleet_save(fleet);
	AUTO_FREE char *text = json_dumps(memory, JSON_COMPACT | JSON_SORT_KEYS);
	uint64_t checksum = text ? checksum_of(text, strlen(text)) : 0;
	struct error err;
	int code;

	if (!text || checksum == checkpoint->shares_checksum)
		return;
	checkpoint->shares_due_ns = boot_ns() + SHARES_PERIOD_NS;
	code = store_write_shares(checkpoint->folder, text, &err);
	health_set(checkpoint->health, PROBLEM_SHARES, code ? err.text : NULL);
	if (!code)
		checkpoint->shares_checksum = checksum;
}

baseline_list checkpoint_read_baselines(const struct checkpoint *checkpoint)
{
	baseline_list baselines = {0};
	struct error err;
	int code =
		checkpoint->folder ? store_read_baselines(checkpoint->folder, &baselines, &err) : 0;

	if (code && code != -ENOENT)
		log_line("%s; usual traffic must be learnt again", err.text);
	return baselines;
}

static void store_baselines(struct checkpoint *checkpoint)
{
	CLEANUP(baselines_free) baseline_list baselines = adaptive_baselines(checkpoint->adaptive);
	struct error err;

	checkpoint->baselines_due_ns = boot_ns() + BASELINES_PERIOD_NS;
	health_set(checkpoint->health, PROBLEM_BASELINES,
		   store_write_baselines(checkpoint->folder, &baselines, &err) ? err.text : NULL);
}

void checkpoint_outdate(struct checkpoint *checkpoint)
{

	checkpoint->bans_version = UINT64_MAX;
	checkpoint->known_checksum = checkpoint->known_due_ns = checkpoint->bans_due_ns = 0;
}

void checkpoint_store(struct checkpoint *checkpoint, const struct fleet *fleet, bool only_if_due)
{
	uint64_t now_ns = only_if_due ? boot_ns() : FOREVER_NS;

	if (now_ns >= checkpoint->bans_due_ns)
		checkpoint_store_bans(checkpoint);
	if (checkpoint->folder && now_ns >= checkpoint->known_due_ns)
		store_known(checkpoint);
	if (checkpoint->folder && checkpoint->adaptive && now_ns >= checkpoint->baselines_due_ns)
		store_baselines(checkpoint);
	if (checkpoint->folder && fleet && now_ns >= checkpoint->shares_due_ns)
		store_shares(checkpoint, fleet);
}
