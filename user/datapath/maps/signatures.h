/* Puts the signatures of adaptive rules in force. That loads no program, and waits for nothing. */
#pragma once

#include "datapath/datapath.h"

/* Copies those of a rule that have not run out, and returns how many. */
size_t signatures_read(const struct datapath *datapath, size_t position,
		       struct signature signatures[SIGNATURES_A_RULE]);

/* Makes these the rule's, each with a whole life ahead. Any that find no room are left out. */
void signatures_set(struct datapath *datapath, size_t position, const struct signature *signatures,
		    size_t count);

/* Spreads each rule's samples over so many CPUs. */
void signatures_set_sampling(struct datapath *datapath, unsigned int cpus);

/* As samples have it. */
uint32_t signatures_rule_identity(const struct datapath *datapath, size_t position);
