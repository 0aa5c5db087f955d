/* What the packet path has done, as the JSON that `status` and `replay` print. The caller owns it. */
#pragma once

#include <jansson.h>

#include "datapath/datapath.h"

/* {rules: [{name, limit, action, passed, limited, exempt, table}], other: {...}} */
json_t *report_counters(const struct datapath *datapath);

/* [{name, mode, hook}] for each interface that weir is attached to. */
json_t *report_interfaces(const struct datapath *datapath);
