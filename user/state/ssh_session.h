/* The SSH session that a command comes from, which the guards keep open. */
#pragma once

#include "policy/policy.h"

struct ssh_session {
	struct prefix client;
	struct prefix server;
	uint16_t client_port;
	uint16_t server_port; /* 0 if there is no session */
};

/* From the text of SSH_CONNECTION. It may end after the client's address. */
int ssh_session_parse(const char *text, struct ssh_session *session, struct error *err);

/* Whether a rule drops all of the session's packets, or all logins like it. Needs no kernel. */
bool rule_shuts_out(const struct rule *rule, const struct ssh_session *session);
