/* What the packet path has done, as the JSON that `status` and `replay` print. The caller owns it.
 */
#pragma once

#include <jansson.h>

#include "datapath/datapath.h"

/* {rules: [{name, limit, passed, limited, exempt, table}], other: {...}} */
json_t *report_counters(const struct datapath *datapath);

/* The counters, and all else that the kernel can tell with no controller. */
json_t *report_status(const struct datapath *datapath, const char *instance);
