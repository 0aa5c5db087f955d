/* A signature for people. */
#pragma once

#include <jansson.h>

#include "detect/pattern.h"

/*
 * {words, keys, exact}. `keys` are arguments for `weir add`. Unless `exact`, the signature also
 * goes by something that no key can say, so a rule with those keys matches more.
 */
json_t *signature_json(const struct signature *signature);
