/*
 * The control socket, for root alone. A client sends one JSON object on a line, with the name of
 * a "command", and gets lines back. The last is {"result": ...} or {"error": "..."}.
 *
 * If the request has a "text_bytes", that many raw bytes follow the line and become its "text". So
 * a policy of any size or encoding arrives as it was saved, and the JSON stays quick to read.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include <event2/event.h>

#include "base/error.h"
#include "base/json.h"

#define CONTROL_MAX_REQUEST_BYTES (4u << 20) /* of the line */

#define CONTROL_MAX_TEXT_BYTES (56u << 20)

struct bufferevent;
struct control;

/* One request that is waiting for its answer. */
struct client;

/* Must call client_answer() or client_fail() once, now or later. The client owns `request`. */
typedef void control_handler(void *context, struct client *client, const json_t *request);

int control_open(struct event_base *base, const char *instance, control_handler *handler,
		 void *context, struct control **result, struct error *err);

/* Takes NULL too. */
void control_close(struct control *control);

/* Takes the reference to `result`. */
void client_answer(struct client *client, json_t *result);
void client_fail(struct client *client, const struct error *err);

/* In place of an answer, and only from within the handler. Ends the client, and its request. */
struct bufferevent *client_take_stream(struct client *client);

/* Sends {"progress": ...}, unless the client is behind with its reading. */
void client_progress(struct client *client, uint64_t entries, double fraction);

/* Who is asking, for the log. The client owns the text. */
const char *client_author(const struct client *client);
