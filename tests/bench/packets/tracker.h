/* A connection tracker with as many open connections and known clients as its defaults promise. */
#pragma once

#include "harness.h"

void tracker_fill(struct bpf_object *rivals, struct datapath *datapath);
