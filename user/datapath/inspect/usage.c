#include "datapath/inspect/usage.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/*
 * How often a locked slot is read again. A lock lasts microseconds, unless its CPU is held up;
 * after this many tries the last copy is used.
 */
#define MAX_COPIES 1000

/* A request for one usual packet, and the copy of the extension that it points to. */
struct snapshot {
	struct request key;
	struct extension_page page;
};

bool share_has_rolled_at(const struct rule_config *rule, uint64_t now_ns)
{
	return rule->share.rolls_ns && now_ns >= rule->share.rolls_ns;
}

/* Starts a snapshot as that of a key that has used nothing. */
static void snapshot_start(struct snapshot *snapshot, const struct rule_config *rule,
			   const struct limit *limit, uint64_t now_ns)
{
	struct request *key = &snapshot->key;

	*key = (struct request){
		.rule = rule,
		.limit = share_has_rolled_at(rule, now_ns) ? &rule->share.next : limit,
		.cost = usual_cost(rule),
		.now_ns = now_ns,
		.extension = {&snapshot->page, 0, rule->tables.extension_words},
	};
	key->now_tokens = token_clock(key->limit, now_ns);
	key->seen = tat_moved(rule, 0, key->now_tokens);
	memset(&snapshot->page, 0, sizeof(snapshot->page));
}

static void snapshot_copy(struct snapshot *snapshot, const struct rule_view *view, size_t slot)
{
	struct extension live = rule_view_extension(view, slot);
	size_t size = live.words * sizeof(uint64_t);
	struct request *key = &snapshot->key;

	for (int i = 0; i < MAX_COPIES; i++) {
		if (live.page)
			memcpy(snapshot->page.words, &live.page->words[live.first], size);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		key->seen = __atomic_load_n(table_value(&view->sets, slot), __ATOMIC_ACQUIRE);
		if (!live.page ||
		    (!(key->seen & TAT_LOCKED) &&
		     !memcmp(snapshot->page.words, &live.page->words[live.first], size)))
			break;
	}
	key->tag =
		((const struct table_set *)view->sets.data)[slot / SET_WAYS].tags[slot % SET_WAYS];
}

static struct key_usage snapshot_read(const struct snapshot *snapshot)
{
	const struct request *key = &snapshot->key;
	struct key_usage usage = algorithm_ops(key->rule->algorithm)->read(key);

	if (!limit_admits(key->limit, 0, key->cost))
		usage.retry_after_ns = USAGE_NEVER;
	return usage;
}

struct key_usage usage_read(const struct rule_view *view, size_t slot, uint64_t now_ns)
{
	struct snapshot snapshot;

	snapshot_start(&snapshot, view->rule, rule_view_limit(view, slot), now_ns);
	snapshot_copy(&snapshot, view, slot);
	return snapshot_read(&snapshot);
}

/* Turns what remains into what would pass at once. */
static void count_whole(const struct rule_config *rule, struct key_usage *usage)
{
	double packet = ldexp((double)usual_cost(rule), -rule->cost_shift);

	usage->capacity = floor(usage->capacity) + (usage->takes_one_more ? packet : 0);
	if (usage->takes_one_more && usage->remaining >= 0)
		usage->remaining += packet;
	if (usage->remaining > packet)
		usage->remaining = (usage->remaining - packet) / usage->price + packet;
	usage->remaining = floor(MAX(usage->remaining, 0));
	if (!(rule->basis & BASIS_BYTES) && !usage->retry_after_ns) {
		usage->remaining = MAX(usage->remaining, 1);
		usage->capacity = MAX(usage->capacity, 1);
	}
}

struct key_usage usage_outlook(const struct rule_view *view, ssize_t slot, uint32_t id,
			       uint64_t now_ns)
{
	const struct rule_config *rule = view->rule;
	const struct limit *limit = rule_view_override(view, id);
	const struct limit *was = slot < 0 ? limit : rule_view_limit(view, (size_t)slot);
	struct snapshot snapshot;
	struct key_usage usage;

	snapshot_start(&snapshot, rule, limit, now_ns);
	if (slot >= 0)
		snapshot_copy(&snapshot, view, (size_t)slot);
	/* The key's next packet would first bring it under its present override. */
	if (was != limit)
		snapshot.key.seen = tat_carried_over(rule, snapshot.key.seen, was, limit, now_ns);
	usage = snapshot_read(&snapshot);
	count_whole(rule, &usage);
	return usage;
}
