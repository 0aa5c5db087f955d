/* One list of scattered addresses and /24s, for weir and for an LPM trie. */
#pragma once

#include "harness.h"

/* A policy with no rules that denies the list. The caller frees it. */
char *listed_policy(void);

void listed_ban_all(struct bpf_object *rivals, struct datapath *datapath);
void listed_fill_trie(struct bpf_object *rivals, struct datapath *datapath);
