/*
 * Parses the URL of a webhook. Its user, password, path and query are secret, since whoever knows
 * them can post. No error quotes the text.
 */
#pragma once

#include "policy/values/redis_url.h"

#define WEBHOOK_URL_MAX 2048

/* Stands for the secret part wherever a URL is shown. */
#define WEBHOOK_HIDDEN "/<hidden>"

struct webhook_url {
	struct redis_address address; /* over TCP or TLS */
	char authority[272];	      /* HOST or HOST:PORT, as the Host header has it */
	char origin[280];	      /* SCHEME://AUTHORITY, which is all that may be shown */
	bool has_secret;
	char login[WEBHOOK_URL_MAX];  /* USER:PASSWORD, still percent-encoded; or "" */
	char target[WEBHOOK_URL_MAX]; /* the path and the query */
};

/* http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH][?QUERY]. */
int webhook_url_parse(const char *text, struct webhook_url *url, struct error *err);
