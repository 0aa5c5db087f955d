#include "store/checkpoints.h"

#include "store/store.h"

#define SHARES_NAME    "fleet-shares"
#define BANS_NAME      "earned-bans"
#define KNOWN_NAME     "known-sources"
#define BASELINES_NAME "usual-traffic"

static const struct stored_field ban_fields[] = {
	STORED(struct earned_ban, prefix, "prefix", STORED_PREFIX),
	STORED(struct earned_ban, rule, "rule", STORED_TEXT),
	{"scope", STORED_CHOICE, offsetof(struct earned_ban, scope), BAN_ALL + 1},
	STORED(struct earned_ban, until_ns, "until_ns", STORED_NUMBER),
	{0},
};

/* After each come a count, and so many usual packets. */
static const struct stored_field baseline_fields[] = {
	STORED(struct rule_baseline, rule, "rule", STORED_TEXT),
	STORED(struct rule_baseline, match_digest, "match_digest", STORED_NUMBER),
	STORED(struct rule_baseline, baseline.offered, "offered", STORED_NUMBER),
	{0},
};

static const struct stored_field usual_fields[] = {
	STORED(struct usual_packet, print.words[0], "lead", STORED_NUMBER),
	STORED(struct usual_packet, print.words[1], "source", STORED_NUMBER),
	STORED(struct usual_packet, print.words[2], "destination", STORED_NUMBER),
	STORED(struct usual_packet, print.words[3], "numbers", STORED_NUMBER),
	STORED(struct usual_packet, print.words[4], "bytes", STORED_NUMBER),
	STORED(struct usual_packet, rate, "rate", STORED_NUMBER),
	{0},
};

static const struct stored_field known_fields[] = {
	STORED(struct known_source, hash, "hash", STORED_NUMBER),
	STORED(struct known_source, age_ns, "age_ns", STORED_NUMBER),
	{0},
};

/* No file is needed to say that there are none, so lifting the last ban works on a full disk. */
int store_write_bans(const char *folder, const earned_ban_list *bans,
		     const struct clock_anchor *now, struct error *err)
{
	CLEANUP(bytes_free) bytes out = store_begin();

	if (!bans->count)
		return store_remove(folder, BANS_NAME, err);
	record_put(anchor_fields, now, &out);
	for (size_t i = 0; i < bans->count; i++)
		record_put(ban_fields, &bans->items[i], &out);
	return store_write(folder, BANS_NAME, &out, err);
}

int store_read_bans(const char *folder, const struct clock_anchor *now, earned_ban_list *bans,
		    struct error *err)
{
	CLEANUP(bytes_free) bytes contents = {0};
	struct reader reader;
	struct clock_anchor then = {0};
	int code = store_read(folder, BANS_NAME, &contents, &reader, err);

	if (code)
		return code;
	record_take(anchor_fields, &then, &reader);
	while (reader_has_more(&reader)) {
		struct earned_ban ban = {0};

		record_take(ban_fields, &ban, &reader);
		ban.until_ns = anchor_translate(&then, now, ban.until_ns);
		if (ban.until_ns > now->boot_ns)
			*vector_add(bans) = ban;
	}
	return reader.failed ? store_damaged(folder, BANS_NAME, err) : 0;
}

int store_write_known(const char *folder, const struct known_sources *known,
		      const struct clock_anchor *now, struct error *err)
{
	CLEANUP(bytes_free) bytes out = store_begin();

	record_put(anchor_fields, now, &out);
	for (size_t i = 0; i < KNOWN_SECRET_WORDS; i++)
		bytes_add_number(&out, known->secret[i]);
	for (size_t i = 0; i < known->sources.count; i++)
		record_put(known_fields, &known->sources.items[i], &out);
	return store_write(folder, KNOWN_NAME, &out, err);
}

int store_read_known(const char *folder, const struct clock_anchor *now,
		     struct known_sources *known, struct error *err)
{
	CLEANUP(bytes_free) bytes contents = {0};
	struct reader reader;
	struct clock_anchor then = {0};
	int code = store_read(folder, KNOWN_NAME, &contents, &reader, err);

	if (code)
		return code;
	record_take(anchor_fields, &then, &reader);
	for (size_t i = 0; i < KNOWN_SECRET_WORDS; i++)
		known->secret[i] = reader_number(&reader);
	while (reader_has_more(&reader)) {
		struct known_source *source = vector_add(&known->sources);

		record_take(known_fields, source, &reader);
		source->age_ns += anchor_passed_ns(&then, now);
	}
	return reader.failed ? store_damaged(folder, KNOWN_NAME, err) : 0;
}

int store_write_shares(const char *folder, const char *json, struct error *err)
{
	CLEANUP(bytes_free) bytes contents = store_begin();

	bytes_format(&contents, "%s", json);
	return store_write(folder, SHARES_NAME, &contents, err);
}

int store_read_shares(const char *folder, json_t **json, struct error *err)
{
	CLEANUP(bytes_free) bytes contents = {0};
	struct reader reader;
	int code = store_read(folder, SHARES_NAME, &contents, &reader, err);

	if (code)
		return code;
	*json = json_loadb(reader.at, (size_t)(reader.end - reader.at), 0, NULL);
	return *json ? 0 : store_damaged(folder, SHARES_NAME, err);
}

int store_write_baselines(const char *folder, const baseline_list *baselines, struct error *err)
{
	CLEANUP(bytes_free) bytes out = store_begin();

	if (!baselines->count)
		return store_remove(folder, BASELINES_NAME, err);
	for (size_t i = 0; i < baselines->count; i++) {
		const struct baseline *baseline = &baselines->items[i].baseline;

		record_put(baseline_fields, &baselines->items[i], &out);
		bytes_add_number(&out, baseline->packets.count);
		for (size_t j = 0; j < baseline->packets.count; j++)
			record_put(usual_fields, &baseline->packets.items[j], &out);
	}
	return store_write(folder, BASELINES_NAME, &out, err);
}

int store_read_baselines(const char *folder, baseline_list *baselines, struct error *err)
{
	CLEANUP(bytes_free) bytes contents = {0};
	struct reader reader;
	int code = store_read(folder, BASELINES_NAME, &contents, &reader, err);

	while (!code && reader_has_more(&reader)) {
		struct rule_baseline *rule = vector_add(baselines);
		uint64_t count;

		record_take(baseline_fields, rule, &reader);
		count = reader_number(&reader);
		reader.failed |= count > BASELINE_PACKETS || count > rule->baseline.offered ||
				 rule->baseline.offered == UINT64_MAX;
		while (!reader.failed && count--)
			record_take(usual_fields, vector_add(&rule->baseline.packets), &reader);
	}
	if (code || !reader.failed)
		return code;
	baselines_free(baselines);
	return store_damaged(folder, BASELINES_NAME, err);
}
