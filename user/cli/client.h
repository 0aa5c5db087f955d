/* Asks the controller over its socket. */
#pragma once

#include <errno.h>

#include <jansson.h>

#include "base/bytes.h"
#include "cli/command.h"

/* No controller is listening. */
#define ERROR_NO_CONTROLLER (-ECONNREFUSED)

/* It is there, but stopped or stuck. */
#define ERROR_SILENT (-ETIMEDOUT)

/* The connection closed with no answer. */
#define ERROR_NO_ANSWER (-ECONNRESET)

/* Sends the invocation's command. Takes the reference to `request`; the caller owns `result`. */
int client_ask(const struct invocation *call, json_t *request, json_t **result, struct error *err);

/* The same, with `text` as the request's "text" unless it is NULL. */
int client_send(const struct invocation *call, json_t *request, const bytes *text, json_t **result,
		struct error *err);

/* Asks, and leaves `stream` at what follows the answer. The caller closes it, even on error. */
int client_follow(const struct invocation *call, json_t *request, FILE **stream, struct error *err);

/* change.c: client_send(), with the invocation's options and the caller's SSH client. */
int change_send(const struct invocation *call, json_t *request, const bytes *text, json_t **outcome,
		struct error *err);

/* change_send(), and prints the outcome. */
int change_submit(const struct invocation *call, json_t *request, const bytes *text,
		  struct error *err);
