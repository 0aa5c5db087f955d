/* Keeps asking Sentinel where the master is, since a replaced one may go on taking writes. */
#pragma once

#include "redis/link.h"

struct redis_sentinel;

/* Called with each answer. `master` is NULL if that Sentinel failed; the next is then asked. */
typedef void redis_sentinel_callback(void *context, const struct redis_address *master,
				     const char *failure);

struct redis_sentinel *redis_sentinel_open(struct redis_dialer *dialer,
					   redis_sentinel_callback *callback, void *context);

/* Takes NULL too. */
void redis_sentinel_close(struct redis_sentinel *sentinel);

/* Call when the master has failed. The next question goes to another Sentinel, if there is one. */
void redis_sentinel_rotate(struct redis_sentinel *sentinel);

/* How long to wait after that many failures in a row: 50 to 100 ms at first, up to 2 s. */
uint64_t redis_backoff_ms(size_t failures);
