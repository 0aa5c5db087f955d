/* Whether any packet could match a rule. Each check is named for the key that it blames. */
#pragma once

#include "policy/policy.h"

int satisfiable_port(const struct rule *rule, struct error *err);
int satisfiable_source_port(const struct rule *rule, struct error *err);
int satisfiable_except_port(const struct rule *rule, struct error *err);
int satisfiable_except_proto(const struct rule *rule, struct error *err);
int satisfiable_tcp_flags(const struct rule *rule, struct error *err);
int satisfiable_tcp_window(const struct rule *rule, struct error *err);
int satisfiable_handshake(const struct rule *rule, struct error *err);
int satisfiable_ttl(const struct rule *rule, struct error *err);
int satisfiable_syn(const struct rule *rule, struct error *err);
int satisfiable_to(const struct rule *rule, struct error *err);
int satisfiable_except(const struct rule *rule, struct error *err);
int satisfiable_except_files(const struct rule *rule, struct error *err);
int satisfiable_icmp_type(const struct rule *rule, struct error *err);
int satisfiable_payload(const struct rule *rule, struct error *err);
int satisfiable_fragment(const struct rule *rule, struct error *err);
int satisfiable_length(const struct rule *rule, struct error *err);

/* These go by the protocols that all keys together leave, so the checks above come first. */
int satisfiable_port_protos(const struct rule *rule, struct error *err);
int satisfiable_some_proto(const struct rule *rule, struct error *err);
