/* Whether any packet could match a rule. Each check is named for the key that it blames. */
#pragma once

#include "policy/policy.h"

int reach_check_port(const struct rule *rule, struct error *err);
int reach_check_source_port(const struct rule *rule, struct error *err);
int reach_check_except_port(const struct rule *rule, struct error *err);
int reach_check_except_proto(const struct rule *rule, struct error *err);
int reach_check_tcp_flags(const struct rule *rule, struct error *err);
int reach_check_tcp_window(const struct rule *rule, struct error *err);
int reach_check_handshake(const struct rule *rule, struct error *err);
int reach_check_ttl(const struct rule *rule, struct error *err);
int reach_check_syn(const struct rule *rule, struct error *err);
int reach_check_to(const struct rule *rule, struct error *err);
int reach_check_except(const struct rule *rule, struct error *err);
int reach_check_except_files(const struct rule *rule, struct error *err);
int reach_check_icmp_type(const struct rule *rule, struct error *err);
int reach_check_payload(const struct rule *rule, struct error *err);
int reach_check_fragment(const struct rule *rule, struct error *err);
int reach_check_length(const struct rule *rule, struct error *err);

/* These go by the protocols that all keys together leave, so the checks above come first. */
int reach_check_port_protos(const struct rule *rule, struct error *err);
int reach_check_some_proto(const struct rule *rule, struct error *err);
