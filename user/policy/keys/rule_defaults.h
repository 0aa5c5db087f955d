/* How one key of a rule depends on the others: the hooks of the rows in rule_keys.c. */
#pragma once

/* For key.derive. */
void derive_strikes(void *owner);
void derive_per(void *owner);
void derive_burst(void *owner);
void derive_exempt(void *owner);
void derive_warm_up(void *owner);
void derive_mark(void *owner);
void derive_fragment(void *owner);
void derive_payload(void *owner);

/* For key.pointless. */
const char *without_keys(const void *owner);
const char *without_addresses(const void *owner);
const char *without_bucket(const void *owner);
const char *without_culprit(const void *owner);
const char *without_bans(const void *owner);
const char *without_fleet(const void *owner);
const char *without_rates(const void *owner);
const char *without_packets(const void *owner);
const char *without_tokens(const void *owner);
const char *without_slots(const void *owner);
const char *without_queue(const void *owner);
const char *without_connections(const void *owner);
const char *without_marking(const void *owner);
