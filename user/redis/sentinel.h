/* Keeps asking Sentinel where the master is, since a replaced one may go on taking writes. */
#pragma once

#include "redis/link.h"

struct redis_sentinel;

/* With each answer. `master` is NULL if that Sentinel failed; the next one is then asked. */
typedef void redis_sentinel_callback(void *context, const struct redis_address *master,
				     const char *failure);

struct redis_sentinel *redis_sentinel_open(struct redis_dialer *dialer,
					   redis_sentinel_callback *callback, void *context);

/* Takes NULL too. */
void redis_sentinel_close(struct redis_sentinel *sentinel);

/* The master that it named has failed, so another Sentinel may know better. */
void redis_sentinel_doubt(struct redis_sentinel *sentinel);

/* How long to wait after that many failures in a row: 50 to 100 ms at first, up to 2 s. */
uint64_t redis_backoff_ms(size_t failures);
