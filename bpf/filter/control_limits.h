/*
 * The limits of weir/control.h: one for each sender, one for all strangers, and one for neighbours.
 */
#pragma once

#include "lib/table.h"
#include "lib/throttle.h"

/* A stranger becomes a neighbour if at most so many others have just sent too, and only so fast. */
#define QUIET_PACKETS  16
#define NEW_NEIGHBOURS ((struct throttle){.a_second = 1, .burst = 16})

/* While half of the neighbours' total is spent, each gets this part of its rate. */
#define CROWDED_SHARE 10

/* Strangers give way first, and then whoever has been silent for longest. */
INLINE __u64 rank_sender(const void *context, __u64 word)
{
	(void)context;
	return (word & SENDER_IS_NEIGHBOUR) << 62 | word >> 4;
}

GLOBAL __u64 sender_read(const struct table_ref *senders, __u64 hash)
{
	return senders ? lookup_read(table_find(senders, CLASS_OTHER, hash)) : 0;
}

/* False after a race. */
GLOBAL int sender_write(const struct table_ref *senders, __u64 hash, __u64 word)
{
	return !senders ||
	       table_put(table_find(senders, CLASS_OTHER, hash), word, rank_sender, NULL);
}

INLINE bool neighbour_add(const struct table_ref *senders, __u64 hash, __u64 now_ns)
{
	return sender_write(senders, hash,
			    larger(sender_read(senders, hash), now_ns) | SENDER_IS_NEIGHBOUR);
}

INLINE struct throttle control_throttle(const struct control_row *row, __u32 a_second)
{
	return (struct throttle){a_second, a_second * row->burst_seconds};
}

/* Charges a packet, if both its sender and its total have room. `hash` is from key_of_sender(). */
GLOBAL int control_limits_admit(const struct cpu_state *cpu, const struct config *config,
				__u32 kind, __u32 direction, __u64 hash)
{
	const struct control_row *row = control_row(kind);
	__u64 word, next, is_neighbour, *total, used;
	struct throttle throttle;
	__u32 each = row->each;

	if (!cpu || !config)
		return false;
	word = sender_read(&config->senders, hash);
	is_neighbour = bounded(word, 2);

	throttle = control_throttle(row, is_neighbour ? row->total * CONTROL_NEIGHBOURS_SHARE
						      : row->total);
	total = &global.control_totals[bounded(direction, DIRECTION_COUNT)]
				      [bounded(kind, CONTROL_KINDS)][is_neighbour];
	used = throttle_used(throttle, READ_ONCE(*total), cpu->clock.now_ns);
	if (is_neighbour && 2 * used > throttle.burst)
		each /= CROWDED_SHARE;
	next = throttle_next(control_throttle(row, each), word - is_neighbour, cpu->clock.now_ns);
	if (!next || !throttle_take(throttle, total, cpu->clock.now_ns))
		return false;
	if (!is_neighbour && kind != CONTROL_ICMP_ERROR && used < QUIET_PACKETS)
		is_neighbour = throttle_take(NEW_NEIGHBOURS,
					     &global.new_neighbours[bounded(kind, CONTROL_KINDS)],
					     cpu->clock.now_ns);
	sender_write(&config->senders, hash, (next & ~SENDER_IS_NEIGHBOUR) | is_neighbour);
	return true;
}
