#include "datapath/maps/ban_table.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>

#include "datapath/private.h"

/* A new table is a third full, and it may fill to a little over half. */
#define SLOTS_A_PREFIX 3
#define FULL_PERCENT   55
#define LEAST_LINES    1024

#define PUBLISH(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

struct ban_table {
	struct maps *maps;
	int fd; /* until it is installed */
	struct view view;
	uint32_t lines;
	size_t used_slots; /* one that is given away counts again, since its bits stay set */
	size_t banned;
	struct ban_lengths *lengths; /* its own, and the kernel's once it is installed */
};

static bool is_installed(const struct ban_table *table)
{
	return table->lengths == &table->maps->global->ban_lengths;
}

bool ban_table_is_in_use(const struct datapath *datapath)
{
	return datapath->maps.global->has_manual_bans;
}

struct ban_table *ban_table_new(struct datapath *datapath, size_t room, struct error *err)
{
	CLEANUP(ban_table_free) struct ban_table *table = memory_zeroed(1, sizeof(*table));
	uint32_t lines = (uint32_t)MAX(room * SLOTS_A_PREFIX / BAN_SLOTS_A_LINE, LEAST_LINES);
	uint32_t all_lines = 1 + ban_bitmap_lines(lines) + lines + BAN_PROBE_LINES;
	__u64 *seed = datapath->maps.global->ban_seed;

	*table = (struct ban_table){
		.maps = &datapath->maps,
		.fd = outer_make_inner(OUTER_MANUAL_BANS, all_lines, err),
		.lines = lines,
		.lengths = memory_zeroed(1, sizeof(*table->lengths)),
	};
	if (table->fd < 0 ||
	    view_open(table->fd, all_lines * sizeof(union ban_line), &table->view, err))
		return NULL;
	if (!seed[0] && getrandom(seed, BAN_SEED_WORDS * sizeof(*seed), 0) < 0) {
		error_system(err, -errno, "cannot get random numbers");
		return NULL;
	}
	((union ban_line *)table->view.data)->lines = lines;
	return TAKE(table);
}

/* Word by word, since packets read them meanwhile. */
static void publish_lengths(struct ban_lengths *to, const struct ban_lengths *from, bool keeps_old)
{
	uint32_t *words = (uint32_t *)to;

	for (size_t i = 0; i < sizeof(*to) / sizeof(*words); i++)
		PUBLISH(words[i], ((const uint32_t *)from)[i] | (keeps_old ? words[i] : 0));
}

int ban_table_install(struct ban_table *table, struct error *err)
{
	struct global_state *global = table->maps->global;
	int fd = take_descriptor(&table->fd), code;

	publish_lengths(&global->ban_lengths, table->lengths, true);
	if ((code = outer_put(table->maps, OUTER_MANUAL_BANS, &(uint32_t){0}, &fd, 1, err)))
		return code;
	publish_lengths(&global->ban_lengths, table->lengths, false);
	PUBLISH(global->has_manual_bans, table->banned > 0);
	free(table->lengths);
	table->lengths = &global->ban_lengths;
	return 0;
}

void ban_table_free(struct ban_table **held)
{
	AUTO_FREE struct ban_table *table = TAKE(*held);

	if (!table)
		return;
	if (!is_installed(table))
		free(table->lengths);
	view_close(&table->view);
	cleanup_descriptor(&table->fd);
}

bool ban_table_has_room(const struct ban_table *table, size_t more)
{
	return table && (table->used_slots + more) * 100 <=
				(size_t)table->lines * BAN_SLOTS_A_LINE * FULL_PERCENT;
}

/* The slot that has this hash, or else the first that holds no ban, or NULL. */
static struct ban_slot *find_slot(const struct ban_table *table, uint64_t hash)
{
	struct ban_slot *slots = table->view.data, *free_slot = NULL;
	size_t first = (size_t)ban_first_line(hash, table->lines) * BAN_SLOTS_A_LINE;

	for (size_t i = first; i < first + (size_t)BAN_PROBE_LINES * BAN_SLOTS_A_LINE; i++) {
		if (slots[i].hash == hash)
			return &slots[i];
		if (!free_slot && !slots[i].until_ns)
			free_slot = &slots[i];
		if (!slots[i].hash)
			break;
	}
	return free_slot;
}

static void add_to_bitmap(const struct ban_table *table, uint64_t hash)
{
	uint32_t bit = ban_bitmap_bit(hash, table->lines);
	uint64_t *word = (uint64_t *)((union ban_line *)table->view.data + 1) + bit / 64;

	PUBLISH(*word, *word | 1ull << bit % 64);
}

/* A bit is cleared only when the table is replaced. Until then it costs a needless look-up. */
static void add_to_filter(struct ban_lengths *lengths, const struct prefix *prefix)
{
	unsigned int end = length_filter_end(prefix->family);
	unsigned int open_bits = MIN(end - MIN(prefix->length, end), LENGTH_FILTER_BITS);
	uint32_t *words = &lengths->filter[prefix->family]
					  [length_filter_index(prefix->family, &prefix->address)];

	for (size_t i = 0; i < (size_t)1 << open_bits; i++)
		PUBLISH(words[i], words[i] | 1u << prefix->length % 32);
}

static bool put(struct ban_table *table, const struct prefix *prefix, uint64_t until_ns,
		bool keeps_longer)
{
	struct global_state *global = table->maps->global;
	uint64_t hash =
		ban_slot_hash(global->ban_seed, prefix->family, &prefix->address, prefix->length);
	uint32_t *count = &table->lengths->counts[prefix->family][prefix->length];
	struct ban_slot *slot = find_slot(table, hash);
	int added;

	if (!slot || (!until_ns && slot->hash != hash))
		return !until_ns;
	if (keeps_longer && slot->until_ns > until_ns)
		return true;
	added = (until_ns > 0) - (slot->until_ns > 0);
	table->used_slots += slot->hash != hash;
	PUBLISH(slot->hash, hash);
	PUBLISH(slot->until_ns, until_ns);
	if (added > 0) {
		add_to_bitmap(table, hash);
		add_to_filter(table->lengths, prefix);
	}
	PUBLISH(*count, *count + (uint32_t)added);
	table->banned += (size_t)added;
	if (is_installed(table) && global->has_manual_bans != (table->banned > 0))
		PUBLISH(global->has_manual_bans, table->banned > 0);
	return true;
}

bool ban_table_set(struct ban_table *table, const struct prefix *prefix, uint64_t until_ns)
{
	return put(table, prefix, until_ns, false);
}

bool ban_table_extend(struct ban_table *table, const struct prefix *prefix, uint64_t until_ns)
{
	return put(table, prefix, until_ns, true);
}
