/* Reads the options of `weir explain`. */
#pragma once

#include <jansson.h>

#include "datapath/inspect/explain.h"

/* `question` starts as zeroes. */
int question_read(const struct datapath *datapath, const json_t *request, struct question *question,
		  struct error *err);
