#pragma once

#include "harness.h"

#define CHALLENGED                                                                                 \
	"challenge-rate: 1000M/s\n"                                                                \
	"rules: {name: r, syn: true, per: total, rate: 2000/s, action: challenge, "                \
	"exempt: known}"

/* Moves to a network namespace of its own, listens there, and tells weir of the listener. */
void challenges_listen(struct bpf_object *rivals, struct datapath *datapath);
