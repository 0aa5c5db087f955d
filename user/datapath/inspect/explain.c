#include "datapath/inspect/explain.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#include <bpf/bpf.h>

#include "datapath/attach/interfaces.h"
#include "datapath/private.h"
#include "policy/match.h"
#include "policy/override.h"

const struct interface_info *explain_interface(const struct datapath *datapath, const char *name)
{
	const struct interface_info *interfaces = datapath->maps.global->interfaces;

	for (size_t i = 0; i < INTERFACE_SLOTS; i++)
		if (interfaces[i].ifindex && interface_has_name(&interfaces[i], name))
			return &interfaces[i];
	return NULL;
}

static bool names_exclude(const string_list *names, const struct interface_info *interface)
{
	return interface && names->count && !interface_is_among(interface, names);
}

static const char *file_having(const struct datapath *datapath, size_t use,
			       const string_list *paths, const struct prefix *address)
{
	uint32_t after = datapath_tree_lookup(datapath, datapath->config->files[use].trees,
					      address->family, &address->address);

	return after && after <= paths->count ? paths->items[after - 1] : NULL;
}

file_hit_list explain_files(const struct datapath *datapath, const struct question *question)
{
	const struct policy *policy = &datapath->policy;
	const struct prefix *remote = &question->remote;
	file_hit_list hits = {0};
	const char *path;

	if ((path = file_having(datapath, FILES_ALLOW, &policy->allow_files, remote)))
		*vector_add(&hits) = (struct file_hit){false, path, NULL};
	if ((path = file_having(datapath, FILES_DENY, &policy->deny_files, remote)))
		*vector_add(&hits) = (struct file_hit){true, path, NULL};
	for (size_t i = 0; i < policy->interface_deny_files.count; i++) {
		const struct interface_files *scoped = &policy->interface_deny_files.items[i];

		if (!names_exclude(&scoped->interfaces, question->interface) &&
		    (path = file_having(datapath, FILES_OF_INTERFACES + i, &scoped->paths, remote)))
			*vector_add(&hits) = (struct file_hit){true, path, &scoped->interfaces};
	}
	return hits;
}

uint64_t explain_known_ns(const struct datapath *datapath, const struct question *question)
{
	const struct config *config = datapath->config;
	const struct table_ref *table = &config->known;
	CLEANUP(view_close) struct view view = {0};
	struct error ignored;
	uint64_t entry, now_ns = datapath_now_ns(datapath);
	ssize_t slot;

	if (!(config->features & FEATURE_KNOWN) ||
	    view_table(&datapath->maps, table, TABLE_LINES(table->sets), &view, &ignored))
		return 0;
	slot = table_search(&view, table,
			    key_of_known(datapath->maps.global->known_secret,
					 question->remote.family, &question->remote.address));
	entry = slot < 0 ? 0 : *table_value(&view, (size_t)slot);
	if (!known_unless_expired(config, entry, now_ns) ||
	    (question->interface &&
	     (entry & FLOW_SIDE) >> FLOW_SIDE_SHIFT == question->interface->side))
		return 0;
	return (config->known_ticks - flow_age_ticks(entry, now_ns)) << FLOW_TICK_SHIFT;
}

/* Whether a list that is not empty lacks the address or, if that is NULL, its whole family. */
static bool prefixes_exclude(const prefix_list *list, enum family family,
			     const struct prefix *address)
{
	for (size_t i = 0; i < list->count; i++)
		if (address ? prefix_contains(&list->items[i], address)
			    : list->items[i].family == family)
			return false;
	return list->count;
}

static const char *exclusion_by_address(const struct datapath *datapath,
					const struct question *question, size_t position,
					const char **file)
{
	const struct rule *rule = &datapath->policy.rules.items[position];
	const struct prefix *remote = &question->remote;
	const struct prefix *local = question->given & QUESTION_LOCAL ? &question->local : NULL;
	size_t index = datapath->config->labels[position].index;
	bool inbound = rule->direction == INBOUND, joined = inbound && rule->from_files.count;
	bool misses_from = prefixes_exclude(&rule->from, remote->family, inbound ? remote : local);

	if (rule->except.count && !prefixes_exclude(&rule->except, remote->family, remote))
		return "except";
	if ((*file = file_having(datapath, FILES_EXCEPT + index, &rule->except_files, remote)))
		return "except-files";
	if (prefixes_exclude(&rule->to, remote->family, inbound ? local : remote))
		return "to";
	if (misses_from && !joined)
		return "from";
	*file = file_having(datapath, FILES_FROM + index, &rule->from_files, remote);
	if (rule->from_files.count && !*file && (!joined || !rule->from.count || misses_from))
		return "from-files";
	return NULL;
}

static bool ranges_exclude(const range_list *ranges, unsigned int is_given, unsigned int value)
{
	return is_given && ranges->count && !ranges_have(ranges, value);
}

/* With no protocol in the question, a port excludes only if it does for every one. */
static const char *exclusion_by_port(const struct rule *rule, const struct question *question)
{
	const char *key = NULL;

	for (unsigned int proto = 0; proto < PROTO_COUNT; proto++) {
		if (!proto_has_ports(proto) || !rule_takes_proto(rule, proto) ||
		    (question->given & QUESTION_PROTO && proto != question->proto))
			continue;
		if (rule->ports.count && !ports_have(&rule->ports, proto, question->port))
			key = key ?: "port";
		else if (ports_have(&rule->except_ports, proto, question->port))
			key = "except-port";
		else
			return NULL;
	}
	return key;
}

static const char *exclusion_by_option(const struct rule *rule, const struct question *question)
{
	unsigned int given = question->given, handshake = question->tcp_flags & (TH_SYN | TH_ACK);
	const char *key;

	if (given & QUESTION_PROTO && (key = rule_key_against_proto(rule, question->proto)))
		return key;
	if (given & QUESTION_PORT && (key = exclusion_by_port(rule, question)))
		return key;
	if (ranges_exclude(&rule->source_ports, given & QUESTION_SOURCE_PORT,
			   question->source_port))
		return "source-port";
	if (given & QUESTION_TCP_FLAGS && rule->syn && handshake != TH_SYN)
		return "syn";
	if (given & QUESTION_TCP_FLAGS && !rule_takes_tcp_flags(rule, question->tcp_flags))
		return "tcp-flags";
	if (ranges_exclude(&rule->tcp_windows, given & QUESTION_TCP_WINDOW, question->tcp_window))
		return "tcp-window";
	if (ranges_exclude(&rule->ttls, given & QUESTION_TTL, question->ttl))
		return "ttl";
	return names_exclude(&rule->interfaces, question->interface) ? "interface" : NULL;
}

static struct tuple tuple_of(const struct rule_config *rule, const struct question *question)
{
	bool inbound = rule->direction == INBOUND;

	return (struct tuple){
		.source = (inbound ? &question->remote : &question->local)->address,
		.destination = (inbound ? &question->local : &question->remote)->address,
		.source_port = question->source_port,
		.port = question->port,
		.proto = question->proto,
		.family = (uint8_t)question->remote.family,
		.interface_group = question->interface ? question->interface->group : 0,
	};
}

static unsigned int parts_needed(const struct rule_config *rule)
{
	unsigned int local = rule->direction == INBOUND ? PER_DESTINATION : PER_SOURCE;

	return (rule->key_parts & local ? QUESTION_LOCAL : 0) |
	       (rule->key_parts & PER_PORT ? QUESTION_PORT : 0) |
	       (rule->key_parts & PER_SOURCE_PORT ? QUESTION_SOURCE_PORT : 0) |
	       (rule->key_parts & PER_INTERFACE ? QUESTION_INTERFACE : 0);
}

/*
 * Finds the override that applies, and returns its value in the rule's range tree. The tree is
 * searched by the address in the rule's key, or by the remote address if the key has none.
 */
static uint32_t override_of(const struct datapath *datapath, const struct question *question,
			    size_t position, const struct override **override)
{
	const struct rule_config *rule = datapath_rule_at(datapath, position);
	bool by_local = overrides_go_by_source(rule) != (rule->direction == INBOUND);
	struct prefix prefix = by_local ? question->local : question->remote;
	struct address mask;
	uint32_t value;

	if (!(rule->flags & RULE_OVERRIDES) || (by_local && !(question->given & QUESTION_LOCAL)))
		return 0;
	value = datapath_tree_lookup(datapath, rule->overrides, prefix.family, &prefix.address);
	prefix.length = value >> OVERRIDE_LENGTH_SHIFT & 0xff;
	mask = prefix_mask(prefix.length);
	prefix.address.high &= mask.high;
	prefix.address.low &= mask.low;
	*override = value ? override_find(&datapath->policy.rules.items[position], &prefix) : NULL;
	return value;
}

/* While a rule moves to another table, a key may still be in the former. */
static int read_key(const struct datapath *datapath, const struct rule_config *rule, uint64_t hash,
		    uint32_t id, struct key_usage *reading, struct error *err)
{
	const struct rule_tables stores[] = {rule->tables, rule->former};
	size_t count = rule->flags & RULE_RESIZING ? 2 : 1;
	struct rule_config placed = *rule;
	ssize_t slot = -1;

	for (size_t i = 0; i < count && slot < 0; i++) {
		CLEANUP(rule_view_close) struct rule_view view = {0};
		int code;

		placed.tables = stores[i];
		if ((code = rule_view_open(&datapath->maps, &placed, &view, err)))
			return code;
		slot = rule->key_parts ? table_search(&view.sets, &placed.tables.table, hash) : 0;
		if (slot >= 0 || !i)
			*reading = usage_outlook(&view, slot, id, datapath_now_ns(datapath));
	}
	return 0;
}

static uint64_t left_ns(uint64_t until_ns, uint64_t now_ns)
{
	return until_ns > now_ns ? until_ns - now_ns : 0;
}

static void set_blocked(struct rule_outlook *outlook, enum outlook_state state, uint64_t for_ns)
{
	struct key_usage *reading = &outlook->reading;

	outlook->state = state;
	reading->remaining = 0;
	reading->retry_after_ns = MAX(reading->retry_after_ns, for_ns);
	reading->reset_after_ns = MAX(reading->reset_after_ns, for_ns);
}

static int read_outlook(const struct datapath *datapath, const struct rule_config *rule,
			const struct tuple *tuple, uint32_t override, struct rule_outlook *outlook,
			struct error *err)
{
	uint64_t now_ns = datapath_now_ns(datapath);
	enum expiry on_expiry = now_ns < rule->share.ends_ns ? EXPIRY_NONE : rule->share.on_expiry;
	int bans_fd = datapath->maps.outers[OUTER_BANS].inner_fds[0];
	struct ban_key key = ban_key_of(rule, tuple, override);
	int code = read_key(datapath, rule, rule_key(datapath->config, rule, tuple, override),
			    OVERRIDE_ID(override), &outlook->reading, err);
	struct ban ban;

	if (code)
		return code;
	outlook->state = outlook->reading.retry_after_ns ? OUTLOOK_LIMITED : OUTLOOK_OK;
	if (rule->flags & RULE_BANS && !bpf_map_lookup_elem(bans_fd, &key, &ban) &&
	    ban.until_ns > now_ns)
		set_blocked(outlook, OUTLOOK_BANNED, ban.until_ns - now_ns);
	else if (on_expiry == EXPIRY_CLOSED)
		set_blocked(outlook, OUTLOOK_CLOSED, USAGE_NEVER);
	else if (on_expiry == EXPIRY_OPEN)
		outlook->state = OUTLOOK_OPEN;
	return 0;
}

int explain_rule(const struct datapath *datapath, const struct question *question, size_t position,
		 struct rule_outlook *outlook, struct error *err)
{
	const struct rule_config *rule = datapath_rule_at(datapath, position);
	struct tuple tuple = tuple_of(rule, question);
	unsigned int lacks = parts_needed(rule) & ~question->given;
	uint32_t override;

	*outlook = (struct rule_outlook){0};
	outlook->excluded_by =
		exclusion_by_address(datapath, question, position, &outlook->file)
			?: exclusion_by_option(&datapath->policy.rules.items[position], question);
	if (outlook->excluded_by)
		return 0;
	override = override_of(datapath, question, position, &outlook->override);
	outlook->paused_ns = left_ns(rule->paused_until_ns, datapath_now_ns(datapath));
	if (rule->exemptions & EXEMPT_KNOWN && explain_known_ns(datapath, question)) {
		outlook->state = OUTLOOK_KNOWN;
	} else if (override & OVERRIDE_UNLIMITED) {
		outlook->state = OUTLOOK_UNLIMITED;
	} else if (lacks) {
		outlook->state = OUTLOOK_UNTOLD;
		outlook->lacks = lacks;
	} else {
		return read_outlook(datapath, rule, &tuple, override, outlook, err);
	}
	return 0;
}
