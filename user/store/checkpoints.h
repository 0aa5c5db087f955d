/*
 * What weir has learnt by itself, for the next boot: earned bans, known sources, fleet shares, and
 * what is usual for each adaptive rule.
 */
#pragma once

#include "datapath/maps/bans.h"
#include "datapath/maps/known.h"
#include "detect/adaptive.h"
#include "store/clock_anchor.h"

int store_write_bans(const char *folder, const earned_ban_list *bans,
		     const struct clock_anchor *now, struct error *err);
int store_read_bans(const char *folder, const struct clock_anchor *now, earned_ban_list *bans,
		    struct error *err);
int store_write_known(const char *folder, const struct known_sources *known,
		      const struct clock_anchor *now, struct error *err);
int store_read_known(const char *folder, const struct clock_anchor *now,
		     struct known_sources *known, struct error *err);
int store_write_shares(const char *folder, const char *json, struct error *err);
int store_read_shares(const char *folder, json_t **json, struct error *err);

int store_write_baselines(const char *folder, const baseline_list *baselines, struct error *err);
int store_read_baselines(const char *folder, baseline_list *baselines, struct error *err);
