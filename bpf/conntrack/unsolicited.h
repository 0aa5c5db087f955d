/*
 * Tells a UDP server's answer from a client's request, when the ports allow both.
 *
 * Each port has one word: a small Bloom filter of who has sent to it unasked in the last one or two
 * minutes. A flood cannot push anyone out of it; it can only fill the filter of the port that it
 * hits, and all that this port sends then counts as an answer. Datagrams that no local socket got
 * are kept apart, so a flood on closed ports takes nothing from the host's own clients.
 *
 * An answer renews its bit, so a server may go on sending to a silent client, and needs no entry.
 */
#pragma once

#include "conntrack/sockets.h"
#include "weir/timestamp.h"

#define UNSOLICITED_FILTER ((1ull << UNSOLICITED_BITS) - 1)

enum unsolicited_to {
	UNSOLICITED_LOCAL,
	UNSOLICITED_ELSEWHERE,
};

INLINE __u64 *unsolicited_word(enum unsolicited_to of, __u16 local_port)
{
	return &global.unsolicited[of][port_index(local_port)];
}

INLINE __u64 unsolicited_bit(const struct config *config, enum family family,
			     const struct address *remote)
{
	__u64 hash =
		hash_finish(hash_address(config->seed.words, family, remote->high, remote->low));

	return 1ull << hash_set(hash, UNSOLICITED_BITS);
}

/* The word as it stands now, with filters that have run out emptied. */
INLINE __u64 unsolicited_aged(__u64 word, __u64 now_ns)
{
	__u64 epoch = now_ns >> UNSOLICITED_EPOCH_SHIFT << 2 * UNSOLICITED_BITS;
	__s16 behind = (__s16)((epoch >> 2 * UNSOLICITED_BITS) - (word >> 2 * UNSOLICITED_BITS));

	if (behind == 0 || behind == -1)
		return word;
	return behind == 1 ? epoch | (word >> UNSOLICITED_BITS & UNSOLICITED_FILTER) : epoch;
}

GLOBAL int unsolicited_add(__u64 *word, __u64 bit, __u64 now_ns)
{
	for (int tries = 0; word && tries < 8; tries++) {
		__u64 seen = READ_ONCE(*word),
		      next = unsolicited_aged(seen, now_ns) | bit << UNSOLICITED_BITS;

		if (next == seen || compare_and_swap(word, seen, next))
			break;
	}
	return 0;
}

/* For an inbound datagram that passed and is no reply, between ports that flow_may_ask(). */
INLINE void unsolicited_record(struct frame frame, const struct cpu_state *cpu,
			       const struct config *config)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	__u64 bit = unsolicited_bit(config, tuple->family, &tuple->source),
	      now_ns = cpu->clock.now_ns;
	__u64 *word = unsolicited_word(UNSOLICITED_LOCAL, tuple->port);

	if (unsolicited_aged(READ_ONCE(*word), now_ns) & bit << UNSOLICITED_BITS)
		return;
	if (HAS(FEATURE_REPLAY) || !socket_receives(frame.context, tuple))
		word = unsolicited_word(UNSOLICITED_ELSEWHERE, tuple->port);
	unsolicited_add(word, bit, now_ns);
}

INLINE bool unsolicited_has(const __u64 *word, __u64 bit, __u64 now_ns)
{
	__u64 filters = unsolicited_aged(READ_ONCE(*word), now_ns);

	return (filters | filters >> UNSOLICITED_BITS) & bit;
}
