/* Rebuilds the tag filters of weir/state.h, so that they forget the entries that have gone. */
#pragma once

#include "base/clock.h"
#include "datapath/private.h"

#define TAG_FILTERS_PERIOD_NS (30 * NS_PER_SECOND)

int tag_filters_rebuild(struct datapath *datapath, struct error *err);
