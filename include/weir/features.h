/*
 * What a policy needs of the packet path. Programs are loaded for a set of features, and have no
 * code for the others; see HAS() in bpf/lib/bpf.h.
 *
 * A feature only adds code. A program with more features than a policy needs gives the same
 * verdicts, so programs can be swapped before and after a policy is.
 */
#pragma once

#include "weir/algorithm.h"

#define FEATURE_REPLAY	      (1ull << 0) /* the controller sets the time of each packet */
#define FEATURE_OUTBOUND      (1ull << 1)
#define FEATURE_SEVERAL_RULES (1ull << 2)
#define FEATURE_OVER_8_RULES  (1ull << 3)
#define FEATURE_OVER_64_RULES (1ull << 4)

/* Lists */
#define FEATURE_LISTS		(1ull << 5)
#define FEATURE_FILES		(1ull << 6)
#define FEATURE_INTERFACE_FILES (1ull << 7)

/* Match keys */
#define FEATURE_PORTS	     (1ull << 8)
#define FEATURE_SOURCE_PORTS (1ull << 9)
#define FEATURE_SYN	     (1ull << 10)
#define FEATURE_FROM	     (1ull << 11)
#define FEATURE_TO	     (1ull << 12)
#define FEATURE_ICMP_TYPES   (1ull << 13)
#define FEATURE_LENGTHS	     (1ull << 14)
#define FEATURE_FRAGMENTS    (1ull << 15)
#define FEATURE_PAYLOADS     (1ull << 16)
#define FEATURE_INTERFACES   (1ull << 17)
#define FEATURE_RULE_FILES   (1ull << 18)
#define FEATURE_UNCACHEABLE                                                                        \
	(1ull << 19) /* some rule matches on more than the drop cache compares */

/* Exemptions */
#define FEATURE_REPLIES	    (1ull << 20)
#define FEATURE_ESTABLISHED (1ull << 21)
#define FEATURE_KNOWN	    (1ull << 22)
#define FEATURE_ONGOING	    (1ull << 23)

/* What a rule can have beside its limit */
#define FEATURE_OVERRIDES  (1ull << 24)
#define FEATURE_RESIZE	   (1ull << 25) /* keys are migrating to a table of another size */
#define FEATURE_BANS	   (1ull << 26)
#define FEATURE_WIDE_BANS  (1ull << 27)
#define FEATURE_FLEET	   (1ull << 28)
#define FEATURE_HEAVY_KEYS (1ull << 29)
#define FEATURE_REJECT	   (1ull << 30)
#define FEATURE_MARK	   (1ull << 31)
#define FEATURE_HANDOVER   (1ull << 32) /* XDP leaves some packets to tc ingress */

/* More match keys */
#define FEATURE_TCP_FLAGS  (1ull << 33)
#define FEATURE_TTLS	   (1ull << 34)
#define FEATURE_WINDOWS	   (1ull << 35)
#define FEATURE_HANDSHAKES (1ull << 36)

#define FEATURE_CHALLENGE (1ull << 37)
#define FEATURE_ADAPTIVE  (1ull << 38)
#define FEATURE_OWN_FLOWS (1ull << 39) /* the controller has connections of its own */

/* Algorithms. Every program has token buckets, and fixed windows with them. */
#define FEATURE_ALGORITHM(algorithm) (1ull << 40 << (algorithm))
#define FEATURE_PACING		     FEATURE_ALGORITHM(ALGORITHM_LEAKY_BUCKET)
#define FEATURE_CONNECTIONS	     FEATURE_ALGORITHM(ALGORITHM_CONNECTIONS)

#define FEATURES_OF_ALGORITHMS                                                                     \
	(FEATURE_ALGORITHM(ALGORITHM_COUNT) - FEATURE_ALGORITHM(ALGORITHM_FIXED_WINDOW + 1))
#define FEATURES_OF_EFFECTS (FEATURE_PACING | FEATURE_REJECT | FEATURE_MARK | FEATURE_CHALLENGE)
/* With these, a program at tc ingress follows XDP. */
#define FEATURES_BEHIND_XDP    (FEATURE_HANDOVER | FEATURE_CHALLENGE)
#define FEATURES_OF_EXEMPTIONS (FEATURE_REPLIES | FEATURE_ESTABLISHED | FEATURE_ONGOING)
/* See bpf/common.bpf.c. */
#define RARE_FEATURES                                                                              \
	(FEATURES_OF_ALGORITHMS | FEATURE_OVERRIDES | FEATURE_RESIZE | FEATURE_FLEET |             \
	 FEATURE_HEAVY_KEYS | FEATURE_REJECT | FEATURE_MARK | FEATURE_HANDOVER |                   \
	 FEATURE_OVER_64_RULES | FEATURE_OUTBOUND)
#define COMMON_FEATURES (ALL_FEATURES & ~RARE_FEATURES)
#define ALL_FEATURES	((2 * FEATURE_OWN_FLOWS - 1) | FEATURES_OF_ALGORITHMS)
