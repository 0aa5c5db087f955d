/* `status`, `bans` and `incidents` with --fleet. */
#pragma once

#include "cli/command.h"

/*
 * Has the controller put the invocation's command to all hosts, and prints their answers. `print`
 * shows one host's report; with NULL, they are shown together as statuses.
 */
int show_all_hosts(const struct invocation *call, void (*print)(const json_t *report),
		   struct error *err);
