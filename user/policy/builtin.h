/* The policy for a host of any kind, which `weir run IFACE` enforces: packaging/builtin.yaml. */
#pragma once

#include "policy/yaml/document.h"

/* Adds the policy's keys to the mapping `top`. */
int builtin_add_keys(struct document *document, struct node *top, struct fault *fault);
