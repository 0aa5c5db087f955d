/* What weir's systemd unit keeps the controller from, and the line of the unit that allows it. */
#pragma once

#include "base/error.h"

#define SANDBOX_READ_ANY_FILE "CapabilityBoundingSet=CAP_DAC_READ_SEARCH"
#define SANDBOX_BIND_LOW_PORT "CapabilityBoundingSet=CAP_NET_BIND_SERVICE"
#define SANDBOX_JOIN_GROUP    "SupplementaryGroups=redis"
#define SANDBOX_SET_VARIABLES "EnvironmentFile=/etc/weir/environment"

/* Under the unit, adds to `err` that this line cures it. Returns `code`. */
int sandbox_advise(struct error *err, int code, const char *line);

/* The same, only if `code` is -EACCES. */
int sandbox_advise_access(struct error *err, int code, const char *line);
