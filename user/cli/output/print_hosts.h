/* The answers of all hosts of a fleet, for people. */
#pragma once

#include "base/json.h"

/* A table of the hosts, and one of their rules. */
void print_hosts_status(const json_t *answer);

/* Each host's report under its name, as `print` shows it for one host. */
void print_each_host(const json_t *answer, void (*print)(const json_t *report));
