/* The table of rule keys. */
#include "algo/sliding_window.h"
#include "policy/keys/rule_defaults.h"
#include "policy/override.h"
#include "policy/rule.h"
#include "policy/values/rule_values.h"
#include "policy/values/values.h"

#define FIELD(member) offsetof(struct rule, member)
#define MATCHES_ALL   "the list is empty; leave the key out to match any"

static const struct word directions[] = {{"in", INBOUND}, {"out", OUTBOUND}, {0}};

static const struct word per_words[] = {
	{"total", PER_TOTAL_WRITTEN},
	{"source", PER_SOURCE},
	{"destination", PER_DESTINATION},
	{"port", PER_PORT},
	{"source-port", PER_SOURCE_PORT},
	{"interface", PER_INTERFACE},
	{0},
};

#define ALGORITHM_WORD(NAME, name, word) {word, ALGORITHM_##NAME},

static const struct word algorithms[] = {ALGORITHMS(ALGORITHM_WORD){0}};

static const struct word actions[] = {
	{"drop", ACTION_DROP}, {"count", ACTION_COUNT},		{"reject", ACTION_REJECT},
	{"mark", ACTION_MARK}, {"challenge", ACTION_CHALLENGE}, {0},
};

static const struct word ban_scopes[] = {{"rule", BAN_RULE}, {"all", BAN_ALL}, {0}};

static const struct word scopes[] = {{"host", SCOPE_HOST}, {"fleet", SCOPE_FLEET}, {0}};

static const struct word outages[] = {
	{"share", OUTAGE_SHARE},
	{"open", OUTAGE_OPEN},
	{"closed", OUTAGE_CLOSED},
	{0},
};

static const struct word exemptions[] = {
	{"replies", EXEMPT_REPLIES},
	{"established", EXEMPT_ESTABLISHED},
	{"known", EXEMPT_KNOWN},
	{"ongoing", EXEMPT_ONGOING},
	{0},
};

#define TCP_FLAG(name, bit)                                                                        \
	{name, bit},                                                                               \
	{                                                                                          \
		"no-" name, (bit) << TCP_FLAGS_CLEAR_SHIFT                                         \
	}

static const struct word tcp_flags[] = {
	TCP_FLAG("fin", 0x01), TCP_FLAG("syn", 0x02), TCP_FLAG("rst", 0x04),
	TCP_FLAG("psh", 0x08), TCP_FLAG("ack", 0x10), TCP_FLAG("urg", 0x20),
	TCP_FLAG("ece", 0x40), TCP_FLAG("cwr", 0x80), {0},
};

static const struct key keys[] = {
	{
		.name = "name",
		.type = &value_name,
		.offset = FIELD(name),
		.required = true,
		.help = "letters, digits, \"-\", \"_\" and \".\"",
	},
	{
		.name = "direction",
		.type = &value_choice,
		.offset = FIELD(direction),
		.words = directions,
		.help = "in or out",
		.default_text = "in",
	},
	{
		.name = "proto",
		.type = &value_protos,
		.offset = FIELD(protos),
		.if_empty = MATCHES_ALL,
		.help = "tcp, udp, icmp or a number; a list",
		.default_text = "any",
	},
	{
		.name = "except-proto",
		.type = &value_protos,
		.offset = FIELD(except_protos),
		.help = "protocols that the rule skips",
		.default_text = "none",
	},
	{
		.name = "port",
		.type = &value_ports,
		.offset = FIELD(ports),
		.most = UINT16_MAX,
		.if_empty = MATCHES_ALL,
		.help = "destination ports: 53, 8000-8100, tcp/22; a list",
		.default_text = "any",
	},
	{
		.name = "source-port",
		.type = &value_ranges,
		.offset = FIELD(source_ports),
		.most = UINT16_MAX,
		.if_empty = MATCHES_ALL,
		.help = "source ports: 53, 8000-8100; a list",
		.default_text = "any",
	},
	{
		.name = "syn",
		.type = &value_boolean,
		.offset = FIELD(syn),
		.help = "true: only TCP SYN without ACK",
		.default_text = "false",
		.pointless = without_packets,
	},
	{
		.name = "handshake",
		.type = &value_boolean,
		.offset = FIELD(handshake),
		.help = "true: only the packet that completes a TCP handshake",
		.default_text = "false",
		.pointless = without_packets,
	},
	{
		.name = "tcp-flags",
		.type = &value_flags,
		.offset = FIELD(tcp_flags),
		.words = tcp_flags,
		.if_empty = MATCHES_ALL,
		.help = "flags that must be set or, with no-, clear: ack, no-syn",
		.default_text = "any",
	},
	{
		.name = "tcp-window",
		.type = &value_ranges,
		.offset = FIELD(tcp_windows),
		.most = UINT16_MAX,
		.if_empty = MATCHES_ALL,
		.help = "TCP's window field, unscaled: 0-512; a list",
		.default_text = "any",
	},
	{
		.name = "ttl",
		.type = &value_ranges,
		.offset = FIELD(ttls),
		.most = UINT8_MAX,
		.if_empty = MATCHES_ALL,
		.help = "the TTL or hop limit: 200-255; a list",
		.default_text = "any",
	},
	{
		.name = "from",
		.type = &value_prefixes,
		.offset = FIELD(from),
		.if_empty = MATCHES_ALL,
		.help = "source addresses or prefixes",
		.default_text = "any",
	},
	{
		.name = "to",
		.type = &value_prefixes,
		.offset = FIELD(to),
		.if_empty = MATCHES_ALL,
		.help = "destination addresses or prefixes",
		.default_text = "any",
	},
	{
		.name = "from-files",
		.type = &value_paths,
		.offset = FIELD(from_files),
		.if_empty = MATCHES_ALL,
		.help = "files of remote addresses that the rule is for",
		.default_text = "any",
	},
	{
		.name = "except",
		.type = &value_prefixes,
		.offset = FIELD(except),
		.help = "remote addresses or prefixes that the rule skips",
		.default_text = "none",
	},
	{
		.name = "except-files",
		.type = &value_paths,
		.offset = FIELD(except_files),
		.help = "files of more such addresses",
		.default_text = "none",
	},
	{
		.name = "except-port",
		.type = &value_ports,
		.offset = FIELD(except_ports),
		.most = UINT16_MAX,
		.help = "destination ports that the rule skips: tcp/22",
		.default_text = "none",
	},
	{
		.name = "icmp-type",
		.type = &rule_value_icmp_types,
		.offset = FIELD(icmp_types),
		.if_empty = MATCHES_ALL,
		.help = "echo-request, 8, ipv6/echo-request; a list",
		.default_text = "any",
	},
	{
		.name = "length",
		.type = &value_ranges,
		.offset = FIELD(lengths),
		.most = UINT16_MAX,
		.if_empty = MATCHES_ALL,
		.help = "IP bytes: 0-60; a list",
		.default_text = "any",
	},
	{
		.name = "fragment",
		.type = &rule_value_fragment,
		.offset = FIELD(fragment),
		.if_empty = MATCHES_ALL,
		.derive = derive_fragment,
		.help = "true: only fragments; false: none",
		.default_text = "any",
	},
	{
		.name = "payload",
		.type = &rule_value_payload,
		.offset = FIELD(payload),
		.if_empty = MATCHES_ALL,
		.derive = derive_payload,
		.help = "bytes in a UDP datagram: {offset: 0, hex: ff00}, or text",
		.default_text = "any",
	},
	{
		.name = "interface",
		.type = &value_interface_names,
		.offset = FIELD(interfaces),
		.if_empty = MATCHES_ALL,
		.help = "names of interfaces; a list",
		.default_text = "any",
	},
	{
		.name = "rate",
		.type = &rule_value_rate,
		.offset = FIELD(rate),
		.required = true,
		.help = "1000/s, 10/min, 100/10s, 10mbit, 2MB/s; 0 refuses all",
		.pointless = without_rates,
	},
	{
		.name = "limit",
		.type = &value_count,
		.offset = FIELD(limit),
		.least = 1,
		.most = RULE_MAX_CONNECTIONS,
		.required = true,
		.needed_by = "algorithm: connections",
		.help = "open TCP connections, in place of rate",
		.pointless = without_connections,
	},
	{
		.name = "burst",
		.type = &rule_value_burst,
		.offset = FIELD(burst),
		.help = "packets, or bytes such as 64KB",
		.default_text = "one period's worth",
		.derive = derive_burst,
		.pointless = without_bucket,
	},
	{
		.name = "per",
		.type = &rule_value_per,
		.offset = FIELD(per),
		.words = per_words,
		.if_empty = "needs a value; write total for one shared allowance",
		.help = "total, or any of source, destination, port, source-port, interface",
		.default_text = "source; destination for out",
		.derive = derive_per,
	},
	{
		.name = "ipv4-prefix",
		.type = &value_bits,
		.offset = FIELD(prefix_length[FAMILY_IPV4]),
		.most = 32,
		.help = "bits of an IPv4 address that share an allowance",
		.default_text = "32",
		.pointless = without_addresses,
	},
	{
		.name = "ipv6-prefix",
		.type = &value_bits,
		.offset = FIELD(prefix_length[FAMILY_IPV6]),
		.most = 128,
		.help = "bits of an IPv6 address that share an allowance",
		.default_text = "64",
		.pointless = without_addresses,
	},
	{
		.name = "algorithm",
		.type = &value_choice,
		.offset = FIELD(algorithm),
		.words = algorithms,
		.help = "token-bucket, fixed-window, sliding-window, sliding-log, leaky-bucket or "
			"connections",
		.default_text = "token-bucket",
	},
	{
		.name = "warm-up",
		.type = &value_duration,
		.offset = FIELD(warm_up_ns),
		.least = 100 * NS_PER_MS,
		.most = NS_PER_DAY,
		.help = "token-bucket: time from a third of the rate to all of it",
		.default_text = "none",
		.derive = derive_warm_up,
		.pointless = without_tokens,
	},
	{
		.name = "slots",
		.type = &value_count,
		.offset = FIELD(slots),
		.least = 2,
		.most = WINDOW_MAX_SLOTS,
		.help = "sliding-window: the parts of a period",
		.default_text = "10",
		.pointless = without_slots,
	},
	{
		.name = "max-delay",
		.type = &value_duration,
		.offset = FIELD(max_delay_ns),
		.least = NS_PER_MS,
		.most = 5 * NS_PER_SECOND,
		.help = "leaky-bucket: the longest that a packet waits",
		.default_text = "100ms",
		.pointless = without_queue,
	},
	{
		.name = "idle-timeout",
		.type = &value_duration,
		.offset = FIELD(idle_timeout_ns),
		.least = 10 * NS_PER_SECOND,
		.most = NS_PER_DAY,
		.help = "connections: the silence that frees a place",
		.default_text = "10m",
		.pointless = without_connections,
	},
	{
		.name = "action",
		.type = &value_choice,
		.offset = FIELD(action),
		.words = actions,
		.help = "drop, reject, challenge, mark, or count for a dry run",
		.default_text = "drop",
	},
	{
		.name = "mark",
		.type = &rule_value_mark,
		.required = true,
		.needed_by = "action: mark",
		.help = "the firewall mark of the excess: 0x10, or VALUE/MASK",
		.derive = derive_mark,
		.pointless = without_marking,
	},
	{
		.name = "exempt",
		.type = &value_flags,
		.offset = FIELD(exempt),
		.words = exemptions,
		.help = "replies, established, known, ongoing; a list, or []",
		.default_text = "replies for inbound packet rates, unless per destination",
		.derive = derive_exempt,
	},
	{
		.name = "max-sources",
		.type = &value_count,
		.offset = FIELD(max_sources),
		.least = 1,
		.most = POLICY_MAX_KEYS,
		.help = "allowances to track at once",
		.default_text = "65536",
		.pointless = without_keys,
	},
	{
		.name = "ban-after",
		.type = &rule_value_strikes,
		.offset = FIELD(ban_after),
		.help = "refused packets that earn a source a ban: 1000/10s",
		.default_text = "no bans",
		.derive = derive_strikes,
		.pointless = without_culprit,
	},
	{
		.name = "ban-for",
		.type = &value_duration,
		.offset = FIELD(ban_for_ns),
		.least = NS_PER_SECOND,
		.most = BAN_MAX_NS,
		.help = "how long such a ban lasts",
		.default_text = "10m",
		.pointless = without_bans,
	},
	{
		.name = "ban-scope",
		.type = &value_choice,
		.offset = FIELD(ban_scope),
		.words = ban_scopes,
		.help = "rule: what the rule matches; all: everything",
		.default_text = "rule",
		.pointless = without_bans,
	},
	{
		.name = "ban-renew",
		.type = &value_boolean,
		.offset = FIELD(ban_renew),
		.help = "true: each try restarts the ban",
		.default_text = "false",
		.pointless = without_bans,
	},
	{
		.name = "scope",
		.type = &value_choice,
		.offset = FIELD(scope),
		.words = scopes,
		.help = "host, or fleet: one limit for all hosts on a Redis",
		.default_text = "host",
	},
	{
		.name = "on-outage",
		.type = &value_choice,
		.offset = FIELD(on_outage),
		.words = outages,
		.help = "without Redis: share (keep the last), open or closed",
		.default_text = "share",
		.pointless = without_fleet,
	},
	{
		.name = "adaptive",
		.type = &value_boolean,
		.offset = FIELD(adaptive),
		.help = "true: finds what sets a flood apart, and drops that first",
		.default_text = "false",
	},
	{
		.name = "overrides",
		.type = &value_overrides,
		.help = "prefix: a rate, {rate, burst, group} or unlimited",
		.default_text = "none",
	},
};

_Static_assert(ARRAY_SIZE(keys) <= KEYS_MAX, "each key needs a bit of rule.given");

const struct key_table rule_keys = {keys, ARRAY_SIZE(keys), FIELD(given), "in a rule"};

void rule_print_keys(FILE *out)
{
	keys_print(&rule_keys, out);
}
