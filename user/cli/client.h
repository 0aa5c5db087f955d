/* Asks the controller over its socket. */
#pragma once

#include <errno.h>

#include <jansson.h>

#include "cli/command.h"

/* No controller is listening. */
#define ERROR_NO_CONTROLLER (-ECONNREFUSED)

/* The connection closed with no answer. */
#define ERROR_NO_ANSWER (-ECONNRESET)

/* Sends the invocation's command with `request`, whose reference it takes. The caller owns
 * `result`. */
int client_ask(const struct invocation *call, json_t *request, json_t **result, struct error *err);
