/*
 * What the root programs share with the rest. They stay attached across releases, so a change here
 * or in bpf/root.bpf.c needs a new ROOT_VERSION, and reaches the drivers once.
 */
#pragma once

#define ROOT_VERSION 1

/* The first four are also the slots through which the root programs reach these. */
enum program_id {
	PROGRAM_XDP,
	PROGRAM_INGRESS,
	PROGRAM_EGRESS,
	PROGRAM_HANDOVER,
	HOOK_PROGRAMS,
	PROGRAM_MAINTENANCE = HOOK_PROGRAMS,
	PROGRAM_COUNT,
};

/* In skb->tc_index: an inbound packet that is to go through the ifb device; an answer of ours. */
#define INDEX_PACED  0x7770
#define INDEX_ANSWER 0x7772
