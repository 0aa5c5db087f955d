/*
 * Adaptive caps. A fingerprint is the fields of a packet that floods are told apart by, and a
 * signature is a pattern of them. The controller finds signatures in samples; see user/detect/.
 */
#pragma once

#include "weir/event.h"

#define MAX_SIGNATURES	  64 /* the bits of a word */
#define SIGNATURES_A_RULE 16

/* A signature ends so long after the last packet that was refused by it. */
#define SIGNATURE_LIFE_NS 10000000000ull

/* How far apart the samples of one rule are, on all CPUs together. */
#define QUIET_GAP_NS 5000000ull
#define FLOOD_GAP_NS 125000ull

#define FINGERPRINT_BYTES 40
#define LEAD_BYTES	  8

enum fragment_kind {
	FRAGMENT_KIND_NONE,
	FRAGMENT_KIND_FIRST,
	FRAGMENT_KIND_LATER,
};

/* What a packet does not have is 0. Learnt traffic is stored in this layout. */
union fingerprint {
	struct {
		/*
		 * What follows the fixed part of the transport header: TCP's options, or the
		 * payload.
		 */
		__u8 lead[LEAD_BYTES];
		__u64 source; /* the top halves of the addresses */
		__u64 destination;
		__u16 source_port;
		__u16 port;
		__u16 length;
		__u16 window;
		__u8 family;
		__u8 proto;
		__u8 fragment; /* enum fragment_kind */
		__u8 flags;    /* TCP's, or an ICMP type */
		__u8 hop_limit;
		__u8 option_bytes; /* of TCP */
	};
	__u8 bytes[FINGERPRINT_BYTES];
	__u64 words[FINGERPRINT_BYTES / 8];
};

/* The first three words are looked at only if a signature needs them. */
#define OPTIONAL_WORDS	 3
#define FINGERPRINT_USED 38 /* bytes */

/* A packet fits if its fingerprint has `value` in the bits of `mask`. */
struct signature {
	union fingerprint value;
	union fingerprint mask;
};

/* All signatures in force, of all rules. Each word of bits has one for each signature. */
struct signature_table {
	__u64 live;
	__u64 last_renewed_ns;
	__u64 needing[OPTIONAL_WORDS];
	__u64 quiet_gap_ns; /* between a CPU's samples for one rule */
	__u64 flood_gap_ns; /* the same, while that rule refuses packets */
	__u64 renewed_ns[MAX_SIGNATURES];
	/* Those that each value of each byte satisfies, so 64 signatures cost as much as one. */
	__u64 satisfied[FINGERPRINT_USED][256];
	struct signature list[MAX_SIGNATURES]; /* for a controller that takes over */
};

/* Picks the packets of one adaptive rule on one CPU; see bpf/filter/adaptive.h. */
struct rule_sampler {
	__s64 countdown;
	__u64 last_ns;
	__u64 late_ns;
	__u64 limited; /* the rule's counter at the last sample */
	__u32 weight;
	__u32 drawn; /* where the countdown began */
};

/* A packet that came before an adaptive rule's limit. */
struct rule_sample {
	struct event_record event; /* only its kind and rule */
	union fingerprint fingerprint;
	__u64 now_ns;
	__u32 weight; /* how many packets it stands for */
	__u32 amount; /* what it cost the rule, in packets or bytes */
	__u32 key;    /* the same for packets that share an allowance */
	__u16 cpu;
	__u16 is_refused;
};
