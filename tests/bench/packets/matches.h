/* Policies that give matching the most work. The caller frees them. */
#pragma once

/* A rule with every match that can go with the others. UDP from nearly any source matches it. */
char *matches_policy(void);

/* As many rules as there can be, each for one port. Only the last is for SERVER_PORT. */
char *ports_policy(void);
