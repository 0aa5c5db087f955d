/*
 * What the challenges must know of this host's sockets and addresses, and cannot see in a packet.
 */
#pragma once

#include "weir/challenge.h"

/* The kernel gives no cookie's connection to an MPTCP listener. */
void listeners_note_mptcp(struct challenge_state *state);

/* A wildcard socket gets only what is for one of these. */
void listeners_note_addresses(struct challenge_state *state);
