/*
 * A file of the state folder. The first byte says which. In lower case, the rest gets a true
 * header and checksum; in upper case it is the whole file.
 */
#include "support/fuzz.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/json.h"
#include "capture/writer.h"
#include "daemon/incidents/wording.h"
#include "datapath/compile/range_tree.h"
#include "fleet/limits/lease.h"
#include "store/ban_journal.h"
#include "store/incident_files.h"
#include "store/record_journal.h"

#define FLEET_POLICY                                                                               \
	"{redis: {url: 'redis://127.0.0.1'}, rules: ["                                             \
	"{name: t, scope: fleet, per: total, rate: 100/s},"                                        \
	"{name: q, scope: fleet, per: total, rate: 100/s, algorithm: fixed-window},"               \
	"{name: p, scope: fleet, per: total, rate: 100/s, algorithm: sliding-window}]}"

static int read_state(struct error *err)
{
	CLEANUP(history_free) struct history history = {0};
	CLEANUP(strings_free) string_list changes = {0};
	int code = store_read_history(fuzz_folder(), &fuzz_now, &history, err);

	if (code)
		return code;
	changes = history_live_changes(&history);
	history_match_replica(&history);
	for (size_t i = 0; history.replica && i < history.replica->entries.count; i++) {
		CLEANUP(replica_release) struct replica *held = replica_hold(history.replica);

		fuzz_replica(&history, &held->entries.items[i].item, 1);
	}
	if (history_is_pending(&history))
		fuzz_step(&history, &(struct change){.kind = CHANGE_REVERT});
	fuzz_step(&history, &(struct change){.kind = CHANGE_UNDO});
	return store_write_history(fuzz_folder(), &history, &fuzz_now, err);
}

static int read_list(struct error *err)
{
	CLEANUP(list_unload)
	struct list list = {.paths = {.items = (char *[]){"/a", "/b"}, .count = 2}, .digest = 1};
	int code = store_read_list(fuzz_folder(), &list, err);
	struct range_map range_map = {0};

	for (enum family family = 0; !code && family < FAMILY_COUNT; family++) {
		const char *path;

		tree_build(&range_map, family, &list.steps[family]);
		list_covers(&list, &(struct prefix){.family = family, .length = 8}, &path);
	}
	free(range_map.pages.items);
	return code;
}

static int read_bans(struct error *err)
{
	earned_ban_list bans = {0};
	int code = store_read_bans(fuzz_folder(), &fuzz_now, &bans, err);

	for (size_t i = 0; !code && i < bans.count; i++) {
		const struct prefix *prefix = &bans.items[i].prefix;

		require(prefix->length <= family_bits(prefix->family), prefix_format(prefix).text);
	}
	free(bans.items);
	return code;
}

static int read_known(struct error *err)
{
	struct known_sources known = {0};
	int code = store_read_known(fuzz_folder(), &fuzz_now, &known, err);

	free(known.sources.items);
	return code;
}

static int read_baselines(struct error *err)
{
	CLEANUP(baselines_free) baseline_list baselines = {0};
	int code = store_read_baselines(fuzz_folder(), &baselines, err);

	for (size_t i = 0; !code && i < baselines.count; i++) {
		baseline_offer(&baselines.items[i].baseline, &(struct usual_packet){0}, i);
		free(baseline_usual(&baselines.items[i].baseline).prints.items);
	}
	return code;
}

/* As after a reboot, with no share in the kernel and no Redis. */
static void resume_lease(const struct rule *rule, const json_t *memory, struct datapath *datapath)
{
	struct round round = {.datapath = datapath, .expected_hosts = 2, .is_cut_off = true};
	CLEANUP(lease_close) struct lease lease;
	struct share share;

	lease_open(&lease, rule, memory, &round);
	lease_refresh(&lease, &round);
	share = lease_share(&lease, &round);
	require(share.rate_part >= 0 && share.rate_part <= 1 && share.burst_part <= 1 &&
			share.credit <= (double)rule->burst && share.allowance <= rule->rate.count,
		rule->name);
	json_decref(lease_ask(&lease, &round));
	json_decref(lease_describe(&lease, true));
	json_decref(lease_save(&lease));
	strings_free(&round.keys);
}

static int read_shares(struct error *err)
{
	static struct datapath *datapath;
	static struct history history;
	const struct policy *policy;
	json_auto_t *json = NULL;
	int code = store_read_shares(fuzz_folder(), &json, err);

	if (!datapath) {
		require(!datapath_open(NULL, &datapath, &(struct error){""}), "BPF needs root");
		history = fuzz_history_of(FLEET_POLICY);
	}
	policy = &history.states[STATE_NOW].snapshot->policy;
	for (size_t i = 0; !code && i < policy->rules.count; i++) {
		const struct rule *rule = &policy->rules.items[i];

		resume_lease(rule, json_object_get(json_object_get(json, "rules"), rule->name),
			     datapath);
	}
	return code;
}

/* As the controller words and stores it again, and as `weir incidents` saves its samples. */
static int read_incident(struct error *err)
{
	AUTO_FREE char *path = memory_format("%s/samples.pcap", fuzz_folder());
	CLEANUP(dump_close) struct dump dump = {0};
	json_auto_t *incident = NULL;
	int code = store_read_incident(fuzz_folder(), 1, &incident, err);
	const json_t *frame;
	size_t i;

	if (code)
		return code;
	free(incident_sentence(incident));
	require(!dump_open(&dump, path, err), err->text);
	json_array_foreach(json_object_get(incident, "frames"), i, frame)
		require(!dump_add(&dump, frame, real_at(frame, "time"), err), err->text);
	return store_write_incident(fuzz_folder(), incident, err);
}

static int read_manual_bans(struct error *err)
{
	struct ban_journal journal = {.file.folder = fuzz_folder()};
	CLEANUP(ban_list_free) struct ban_list list = {0};

	return ban_journal_read(&journal, &fuzz_now, &list, err);
}

static int read_fleet_bans(struct error *err)
{
	CLEANUP(replica_release) struct replica *replica = replica_new("weir");
	int code = record_journal_read(&(struct journal){.folder = fuzz_folder()}, replica, err);

	prefix_records_sweep(replica->settled, 1000);
	return code;
}

static void put_input(void *input, bytes *out)
{
	const struct reader *reader = input;

	bytes_add(out, reader->at, (size_t)(reader->end - reader->at));
}

static void seal_journal(const char *name, const uint8_t *data, size_t size)
{
	struct journal journal = {.folder = fuzz_folder(), .name = name, .is_stale = true};
	struct reader input = {(const char *)data, (const char *)data + size, false};
	struct error err;

	require(!journal_sync(&journal, put_input, &input, &err), err.text);
}

static void seal_text(const char *name, const uint8_t *data, size_t size)
{
	CLEANUP(bytes_free) bytes contents = {0};

	bytes_format(&contents, "{\"version\":%d,\"checksum\":\"%016" PRIx64 "\",\n", STORE_VERSION,
		     checksum_of(data, size));
	bytes_add(&contents, data, size);
	free(fuzz_write(name, contents.items, contents.count));
}

static void seal_binary(const char *name, const uint8_t *data, size_t size)
{
	CLEANUP(bytes_free) bytes contents = store_begin();
	struct error err;

	bytes_add(&contents, data, size);
	require(!store_write(fuzz_folder(), name, &contents, &err), err.text);
}

static const struct file {
	char letter;
	const char *name;
	void (*seal)(const char *name, const uint8_t *data, size_t size);
	int (*read)(struct error *err);
} files[] = {
	{'s', STATE_NAME, seal_text, read_state},
	{'l', "list-0000000000000001", seal_binary, read_list},
	{'b', "earned-bans", seal_binary, read_bans},
	{'k', "known-sources", seal_binary, read_known},
	{'u', "usual-traffic", seal_binary, read_baselines},
	{'m', "bans", seal_journal, read_manual_bans},
	{'r', "fleet-bans", seal_journal, read_fleet_bans},
	{'f', "fleet-shares", seal_binary, read_shares},
	{'i', "incident-000000001", seal_binary, read_incident},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (const struct file *file = files; size && file < files + ARRAY_SIZE(files); file++) {
		struct error err = {""};

		if (tolower(*data) != file->letter)
			continue;
		if (islower(*data))
			file->seal(file->name, data + 1, size - 1);
		else
			free(fuzz_write(file->name, data + 1, size - 1));
		fuzz_check_error(file->read(&err), &err);
	}
	return 0;
}
