/* What a question to the fleet has found out, as the JSON of `status --fleet` and its like. */
#pragma once

#include "fleet/summaries/exchange.h"

/* Whether it has been heard so lately that its answer is worth waiting for. */
bool host_is_alive(const struct asked_host *host);

/* A row for each host, by name. The caller owns the reference. */
json_t *host_rows(const struct question_round *round);
