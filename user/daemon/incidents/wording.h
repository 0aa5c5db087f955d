/* An incident's JSON in words, for the log, chat messages and the commands. */
#pragma once

#include <jansson.h>

/* Such as "192.0.2.1 udp/53". The caller frees it. */
char *incident_target(const json_t *incident);

/* One line, which says that it began or that it ended. The caller frees it. */
char *incident_sentence(const json_t *incident);

/* {text, event, incident} for a webhook. A chat shows only `text`, so that names the host. */
json_t *incident_post(json_t *incident);
