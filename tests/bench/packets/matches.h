/* A rule with every match that can go with the others. */
#pragma once

/* The harness's UDP packets match it from nearly any source. The caller frees it. */
char *matches_policy(void);
