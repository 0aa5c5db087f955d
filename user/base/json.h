/* What jansson lacks. */
#pragma once

#include <stdint.h>

#include <jansson.h>

/* A string from any text: unless it is UTF-8, '?' stands for each byte that is not ASCII. */
json_t *json_text(const char *text);

/* A member of a JSON object; "" or 0 if it is missing. */
const char *text_at(const json_t *object, const char *key);
uint64_t number_at(const json_t *object, const char *key);
double real_at(const json_t *object, const char *key);
