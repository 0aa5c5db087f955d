/* Puts the controller's answer to `explain` into words. */
#pragma once

#include <jansson.h>

#include "cli/output/figure.h"

/* Adds "verdict" and "summary": what decides, in the order in which the packet path asks. */
void explain_conclude(json_t *answer);

/* "4.2 s", "9m 58s", or for null "never". It is rounded up. */
struct figure explain_time(const json_t *seconds);

/* "the file /etc/drop.txt, on eth0" for an item of "lists". The caller frees these. */
char *explain_hit(const json_t *hit);
char *explain_ban(const json_t *ban);
char *explain_allow(const json_t *allow);

/* The strings of an array, with `between` between them. */
char *explain_join(const json_t *strings, const char *between);
