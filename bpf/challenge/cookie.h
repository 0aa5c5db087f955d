/*
 * A SYN cookie is the sequence number of weir's SYN-ACK. It holds all that the connection needs.
 *
 *   31                  9 8       7      6     3 2     0
 *   +--------------------+-------+------+-------+-------+
 *   | keyed hash         | epoch | SACK | scale | MSS   |
 *   +--------------------+-------+------+-------+-------+
 *
 * The hash covers the addresses, the ports, the client's sequence number, the epoch and the
 * options.
 */
#pragma once

#include "challenge/services.h"
#include "weir/siphash.h"

#define COOKIE_OPTIONS	   0xffu
#define COOKIE_SCALE_SHIFT 3
#define COOKIE_SACK	   0x80u
#define COOKIE_EPOCH_BIT   8
#define COOKIE_HASH_SHIFT  9
#define COOKIE_MSS_COUNT   8

#define COOKIE_LIFE_NS (2ull << COOKIE_EPOCH_SHIFT)

/* What weir offers for the host's own window: room for 32 MB. */
#define OWN_SCALE 9

/* clang would put so short a table in a section of its own, which its BTF then gets wrong. */
static const __u16 cookie_sizes[COOKIE_MSS_COUNT] SEC(".rodata") = {536,  1200, 1340, 1380,
								    1410, 1440, 1460, 8940};

INLINE __u16 cookie_mss(__u32 options)
{
	return cookie_sizes[bounded(options, COOKIE_MSS_COUNT)];
}

INLINE __u8 cookie_scale(__u32 options)
{
	return options >> COOKIE_SCALE_SHIFT & NO_SCALE;
}

/* The client's options, as far as this host would take them. Its MSS is rounded down. */
INLINE __u32 cookie_options(const struct syn_options *options)
{
	__u16 mss =
		options->mss < global.challenge.most_mss ? options->mss : global.challenge.most_mss;
	__u64 index = 0;

	UNROLLED
	for (__u32 i = 1; i < COOKIE_MSS_COUNT; i++)
		index -= sign_mask((__u64)cookie_mss(i) - mss - 1);
	return (__u32)index |
	       (__u32)(global.challenge.offers_scaling ? options->scale : NO_SCALE)
		       << COOKIE_SCALE_SHIFT |
	       (options->sack & global.challenge.offers_sack) * COOKIE_SACK;
}

/* `tuple` is as the client sends it, and `sequence` that of its SYN. */
INLINE __u32 cookie_make(const struct tuple *tuple, __u32 sequence, __u64 epoch, __u32 options)
{
	struct siphash hash =
		siphash_start(global.challenge.secrets[bounded(epoch, COOKIE_SECRETS)]);

	if (tuple->family == FAMILY_IPV4) {
		siphash_add(&hash, tuple->source.high | tuple->destination.high >> 32);
	} else {
		siphash_add(&hash, tuple->source.high);
		siphash_add(&hash, tuple->source.low);
		siphash_add(&hash, tuple->destination.high);
		siphash_add(&hash, tuple->destination.low);
	}
	siphash_add(&hash, (__u64)tuple->source_port << 48 | (__u64)tuple->port << 32 | sequence);
	return (__u32)siphash_finish(&hash, epoch << 8 | options) << COOKIE_HASH_SHIFT |
	       (__u32)(epoch & 1) << COOKIE_EPOCH_BIT | options;
}

/* Whether any cookie may still be on its way back. */
INLINE bool cookies_are_out(__u64 now_ns)
{
	__u64 sent_ns = global.challenge.cookie_sent_ns;

	return HAS(FEATURE_CHALLENGE) &&
	       unlikely(sent_ns + COOKIE_LIFE_NS + NS_PER_SECOND > now_ns) && sent_ns;
}

/*
 * Whether an inbound packet acknowledges a cookie of this epoch or the last. A FIN may not: a
 * firewall's conntrack takes that for `invalid`, and so would skip its rules for `new`.
 */
GLOBAL int cookie_is_valid(const struct cpu_state *cpu)
{
	__u64 epoch;
	__u32 cookie;

	if (!cpu ||
	    (cpu->packet.tuple.tcp_flags & (TCP_SYN | TCP_ACK | TCP_RST | TCP_FIN)) != TCP_ACK)
		return false;
	cookie = cpu->packet.acknowledged - 1;
	epoch = cpu->clock.now_ns >> COOKIE_EPOCH_SHIFT;
	epoch -= (epoch ^ cookie >> COOKIE_EPOCH_BIT) & 1;
	return cookie == cookie_make(&cpu->packet.tuple, cpu->packet.sequence - 1, epoch,
				     cookie & COOKIE_OPTIONS);
}
