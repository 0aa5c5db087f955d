/* SipHash-2-4, of Aumasson and Bernstein, for a message that is given as little-endian words. */
#pragma once

#include "weir/compiler.h"

struct siphash {
	__u64 v0, v1, v2, v3;
	__u64 bytes;
};

INLINE __u64 rotate_left(__u64 word, int bits)
{
	return word << bits | word >> (64 - bits);
}

INLINE void siphash_round(struct siphash *state)
{
	state->v0 += state->v1;
	state->v1 = rotate_left(state->v1, 13) ^ state->v0;
	state->v0 = rotate_left(state->v0, 32);
	state->v2 += state->v3;
	state->v3 = rotate_left(state->v3, 16) ^ state->v2;
	state->v0 += state->v3;
	state->v3 = rotate_left(state->v3, 21) ^ state->v0;
	state->v2 += state->v1;
	state->v1 = rotate_left(state->v1, 17) ^ state->v2;
	state->v2 = rotate_left(state->v2, 32);
}

INLINE struct siphash siphash_start(const __u64 key[2])
{
	return (struct siphash){key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
				key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573, 0};
}

INLINE void siphash_add(struct siphash *state, __u64 word)
{
	state->v3 ^= word;
	siphash_round(state);
	siphash_round(state);
	state->v0 ^= word;
	state->bytes += sizeof(word);
}

/* The message ends with the low seven bytes of `tail`. */
INLINE __u64 siphash_finish(struct siphash *state, __u64 tail)
{
	siphash_add(state, (state->bytes + 7) << 56 | (tail & ~0ull >> 8));
	state->v2 ^= 0xff;
	siphash_round(state);
	siphash_round(state);
	siphash_round(state);
	siphash_round(state);
	return state->v0 ^ state->v1 ^ state->v2 ^ state->v3;
}
