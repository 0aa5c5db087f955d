#pragma once

#include "harness.h"

#define CAP_OF(rate, adaptive)                                                                     \
	"rules: {name: r, per: total, rate: " rate ", adaptive: " adaptive "}"

/* Gives the first rule all the signatures that it may have. The load fits the last of them. */
void adaptive_fill(struct bpf_object *rivals, struct datapath *datapath);
