/* Random policies that never refill, and packets, from pools small enough that they meet often. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The one list file that policies name, which the test must provide. */
#define GENERATED_LIST_NAME "list"
#define GENERATED_LIST	    "10.0.0.2\n10.0.1.0/24\n2001:db8:0:1::/64\n2001:db8::2\n"

/* Consecutive values of `turn` go through all features. The caller frees the text. */
char *generate_policy(uint64_t *random, uint64_t turn);

#define SKETCH_FIELDS	   12
#define SKETCH_FRAME_BYTES 256

/* A packet, as one choice for each of its fields. All zeroes is one. */
struct sketch {
	uint8_t choices[SKETCH_FIELDS];
};

/* UDP from one of four hosts on one of two networks, to port 53 or 80. */
struct sketch sketch_of(bool ipv6, bool second_network, uint8_t host, bool port_80);

/* Mostly leaves the packet as it is, or changes one field. */
void sketch_vary(struct sketch *sketch, uint64_t *random);

/* Returns the frame's size. */
uint32_t sketch_frame(const struct sketch *sketch, uint8_t frame[SKETCH_FRAME_BYTES]);
const char *sketch_interface(const struct sketch *sketch);
bool sketch_is_outbound(const struct sketch *sketch);

/* Good until the next call. */
const char *sketch_describe(const struct sketch *sketch);
