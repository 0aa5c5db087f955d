/* One of several independent copies of weir on a machine: its name, its lock and its paths. */
#pragma once

#include <sys/un.h>

#include "base/error.h"

#define INSTANCE_NAME_MAX 48

int instance_check_name(const char *name, struct error *err);

struct sockaddr_un instance_socket(const char *name);
struct sockaddr_un instance_ban_socket(const char *name);

/* Where its stored state is. The caller frees it. */
char *instance_state_folder(const char *name);

/* Held by the controller, or by `detach`, until the descriptor closes. -EBUSY if another has it. */
int instance_lock(const char *name, struct error *err);

/* Removes the socket and its folder. The caller holds the lock. */
void instance_tidy(const char *name);
