/* Looks up a packet's source in the table of weir/ban_table.h. */
#pragma once

#include "lib/bpf.h"

/* Whether exactly this many bits of the source are banned. */
GLOBAL int prefix_is_banned(const struct cpu_state *cpu, __u32 length)
{
	void *table = array_at(&weir_manual, 0);
	const union ban_line *line = table ? array_at(table, 0) : NULL;
	__u64 hash;
	__u32 first, bit;

	if (!cpu || !line)
		return false;
	hash = ban_slot_hash(global.ban_seed, cpu->packet.tuple.family, &cpu->packet.tuple.source,
			     length);
	first = ban_first_line(hash, line->lines);
	bit = ban_bitmap_bit(hash, line->lines);
	line = array_at(table, 1 + bit / BITS_A_BAN_LINE);
	if (!line || !(line->bitmap[bounded(bit / 64, 8)] >> bit % 64 & 1))
		return false;
#pragma nounroll
	for (__u32 step = 0; step < BAN_PROBE_LINES; step++) {
		if (!(line = array_at(table, first + step)))
			return false;
#pragma unroll
		for (int i = 0; i < BAN_SLOTS_A_LINE; i++) {
			const struct ban_slot *slot = &line->slots[i];

			/* The hash is read again, since the slot may just have been given away. */
			if (READ_ONCE(slot->hash) == hash)
				return READ_ONCE(slot->until_ns) > cpu->clock.now_ns &&
				       READ_ONCE(slot->hash) == hash;
		}
		if (!READ_ONCE(line->slots[BAN_SLOTS_A_LINE - 1].hash))
			return false;
	}
	return false;
}

/* Tries the lengths that one bit of the filter stands for. */
INLINE bool lengths_are_banned(const struct cpu_state *cpu, __u64 bit)
{
	const __u32 *counts = global.ban_lengths.counts[bounded(cpu->packet.tuple.family, 2)];

#pragma unroll
	for (__u32 more = 0; more <= 128; more += 32)
		if (counts[bit + more] && prefix_is_banned(cpu, (__u32)bit + more))
			return true;
	return false;
}

GLOBAL int any_length_is_banned(const struct cpu_state *cpu, __u64 bits)
{
	if (!cpu)
		return false;
#pragma nounroll
	for (int i = 0; i < 32 && bits; i++, bits &= bits - 1)
		if (lengths_are_banned(cpu, bounded(lowest_bit(bits), 32)))
			return true;
	return false;
}

/* Every program has this, so that the first ban of an incident waits for no verifier. */
INLINE bool manual_ban_holds(const struct cpu_state *cpu)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	__u32 bits;

	if (likely(!global.has_manual_bans))
		return false;
	bits = global.ban_lengths.filter[bounded(tuple->family, 2)]
					[length_filter_index(tuple->family, &tuple->source)];
	return bits && any_length_is_banned(cpu, bits);
}
