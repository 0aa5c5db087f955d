/*
 * The socket of `ban-group`, on which programs that are not root ban, unban and list their own
 * bans. docs/bans.md has the protocol. Requests may be pipelined; all that came together share one
 * write to the disk, and are answered after it.
 */
#pragma once

#include <event2/event.h>

#include "daemon/changes/commit.h"

#define BAN_REQUEST_MAX_BYTES (1u << 20)

struct ban_socket;

struct ban_socket *ban_socket_open(struct event_base *base, const char *instance,
				   struct committer *committer);

/* Listens if the policy in force names a group, or else makes the controller degraded. */
void ban_socket_follow(struct ban_socket *server);

void ban_socket_close(struct ban_socket *server);
