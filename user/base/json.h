/* What jansson lacks. */
#pragma once

#include <jansson.h>

/* A string from any text: unless it is UTF-8, '?' stands for each byte that is not ASCII. */
json_t *json_text(const char *text);
