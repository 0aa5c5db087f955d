/* A map from every address of one family to a number, as the places where the number changes. */
#pragma once

#include "policy/prefix.h"

/* `value` holds from `start` up to the next step's. Before the first, the value is 0. */
struct step {
	struct address start;
	__u32 value;
};

typedef VECTOR(struct step) step_list;

/* Steps come in rising order. One at the last step's start replaces it. */
void steps_add(step_list *steps, struct address start, __u32 value);

/* The address after `last`; false if there is none. */
bool address_after(struct address last, struct address *next);
