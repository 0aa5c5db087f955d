/* The answer to `explain`: all that bears on one address. docs/json.md has the fields. */
#pragma once

#include "datapath/datapath.h"
#include "state/ban_list.h"
#include "state/state.h"

/* {address, and any of to, port, source-port, interface}, all text. The caller owns `answer`. */
int explain_answer(const struct datapath *datapath, const struct state *state,
		   const struct ban_list *bans, const json_t *request, json_t **answer,
		   struct error *err);
