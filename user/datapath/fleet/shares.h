/*
 * What the packet path enforces of `scope: fleet` rules. Amounts are in the rule's unit.
 *
 * A fleet total admits nothing until it has a share, and keeps that through datapath_apply() and
 * across controllers. A fleet rule with keys has its whole limit on each host, and keys are held to
 * one allowance by raising their debts.
 */
#pragma once

#include "datapath/datapath.h"

#define SHARE_CHECKPOINT_WORDS 11
#define SHARE_FADING_STEPS     8

struct share {
	const char *rule;
	struct rate rate; /* the whole fleet's: the rule's own, or a stricter one of another host */
	uint64_t burst;
	uint64_t ends_ns;	  /* on the boot clock */
	enum on_outage on_outage; /* what the kernel does by itself from then on */

	/*
	 * From this time on, unless it is 0 or the share has opened or closed, a total goes by
	 * `next_part` or `next_allowance`. A quota is then in its next window.
	 */
	uint64_t rolls_ns;
	double next_part; /* of the rate and the burst, for a share that has none */
	uint64_t next_allowance;

	/*
	 * For a total rate. The bucket keeps what it holds, up to the new burst, and gains
	 * `credit`. A queue goes by `rate_part` alone, and takes as long to drain as it did.
	 */
	double rate_part; /* from 0 to 1 */
	double burst_part;
	double credit;

	/* For a quota, which is a total with a fixed window. Usage starts at 0 in each window. */
	uint64_t window; /* its number, which only grows */

	/*
	 * All that this host may use in a quota's window, a sliding window or a log; or the
	 * connections that it may have open. A part of a limit is not exceeded by even one packet.
	 */
	uint64_t allowance;

	uint64_t checkpoint[SHARE_CHECKPOINT_WORDS]; /* the caller's own; a later controller can
							read it back */
};

struct share_reading {
	struct share share; /* as it was last set; all zeroes if it never was */
	double tokens;	    /* in a total's bucket now; negative in debt */
	double size;	    /* of that bucket, or queue */
	uint64_t used;	    /* of the allowance; once it has `rolled`, of the next */
	bool rolled;
	uint64_t demand; /* all that the rule has admitted or refused, exempt packets apart */
	uint64_t refused;
	uint64_t refused_packets;

	/* What is left of `used` in a sliding window or log, at each step of the next period. */
	uint64_t fading[SHARE_FADING_STEPS];
};

/*
 * Puts the shares in force together. If a limit changes this waits for the packets under way, which
 * can take 20 ms, so that a reading after it is final. A new time or checkpoint alone costs
 * nothing.
 */
int shares_set(struct datapath *datapath, const struct share *shares, size_t count,
	       struct error *err);

/* False if no fleet rule of that name is in force. */
bool share_read(const struct datapath *datapath, const char *rule, struct share_reading *reading);

/*
 * Keys report what they have been let through in steps of what the rule gives in 0.1 s over
 * `hosts`, and never for a first packet; those below a tenth of the rate over `hosts` report
 * nothing.
 */
void shares_set_hosts(struct datapath *datapath, uint32_t hosts);

/* A key of a fleet rule that is heavy enough to matter. */
struct heavy_key {
	char rule[RULE_NAME_MAX + 1];
	uint64_t name[2]; /* the same on every host, if their rules have the same keys */
	struct rate rate; /* its own: the rule's or its override's */
	uint64_t burst;
	uint64_t used;	    /* since it was last taken */
	struct heavy_id id; /* for heavy_keys_raise() */

	/* Set by the caller. */
	double debt;
	double warmth;	   /* from 0 to 1 */
	uint64_t until_ns; /* for a sliding window or log */
};

typedef VECTOR(struct heavy_key) heavy_key_list;

/* Appends those that have reported since the last call: at most MAX_HEAVY_KEYS. */
void heavy_keys_take(struct datapath *datapath, heavy_key_list *keys);

/*
 * Each key has now used at least `debt` of its bucket or window. That may be more than its burst,
 * by up to 65,536 packets or 256 MB, and it is then refused until that is paid off. In a sliding
 * window or log, at least `debt` counts until `until_ns`, or for a period if that is sooner. Such a
 * key may be listed several times.
 */
int heavy_keys_raise(struct datapath *datapath, const heavy_key_list *keys, struct error *err);

/* The packets of this flow skip every list and rule. There is room for MAX_OWN_FLOWS. */
void shares_exempt_flow(struct datapath *datapath, const struct own_flow *flow, bool is_exempt);
