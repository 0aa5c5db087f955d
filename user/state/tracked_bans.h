/*
 * Lets `undo` and --confirm cover the operator's bans, at a cost that does not grow with their
 * number. Needs no kernel, file or clock.
 *
 * The ban list has all bans. The states of a history have only the tracked ones: those of prefixes
 * on which the states differ, or that a change is about to touch. A tracked prefix that a state
 * lacks is not banned in that state. For any other prefix, the list holds in all states.
 */
#pragma once

#include "state/ban_list.h"
#include "state/history.h"

bool history_tracks_ban(const struct history *history, const struct prefix *prefix);

/* Whether all states of both have the very same bans. Quick. */
bool history_shares_bans(const struct history *a, const struct history *b);

/* Call before a change of the operator's bans of these prefixes, which are sorted. */
void history_track_bans(struct history *history, const struct ban_list *list,
			const prefix_list *prefixes);

/* Stops tracking the prefixes on which all states and the list agree. */
void history_untrack_bans(struct history *history, const struct ban_list *list);
