/* The controller's part in SYN cookies: their secrets, and whether this host would take one. */
#pragma once

#include "datapath/datapath.h"

/* Call before a policy with challenges is in force, and then every second or so. */
int cookies_maintain(struct datapath *datapath, struct error *err);
