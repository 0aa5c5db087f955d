/*
 * Puts this host's shares of `scope: fleet` rules in the kernel, and reads their usage back.
 * Amounts are in the rule's unit.
 *
 * A fleet rule with `per: total` admits nothing until it has a share. The share survives
 * datapath_apply() and a restart of the controller. A fleet rule with keys has its whole limit on
 * each host; a key is held to one limit across the fleet by raising its debt.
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

	/* Opaque here; a later controller can read it back. */
	uint64_t checkpoint[SHARE_CHECKPOINT_WORDS];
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
 * Tells the kernel the fleet's size, which sets when keys are reported as heavy. A key reports its
 * usage in steps of 0.1 s of the rate divided by `hosts`, and never for its first packet. A key
 * below a tenth of the rate divided by `hosts` reports nothing.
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
 * Raises each key's usage of its bucket or window to at least `debt`. That may exceed the burst by
 * up to 65,536 packets or 256 MB; the key is then refused until it is paid off. In a sliding window
 * or log, `debt` counts until `until_ns` or for one period, whichever ends first, and a key may be
 * listed several times.
 */
int heavy_keys_raise(struct datapath *datapath, const heavy_key_list *keys, struct error *err);
