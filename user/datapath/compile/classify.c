#include "datapath/compile/classify.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "datapath/compile/features.h"
#include "datapath/names.h"
#include "policy/match.h"

/* A wider range of ports, such as 1-1023, was not written with DHCP or BFD in mind. */
#define WIDEST_NAMING_RANGE 16

#define CLASS_BUCKETS (2 * MAX_CLASSES)

/* An exception outweighs any number of spans that cover the same value. */
#define INCLUDED 1
#define EXCEPTED (-(INT64_C(1) << 32))

/* Where a bit starts or stops being set. Numbers are held in `at.high`. */
struct edge {
	struct address at;
	uint16_t bit;
	int64_t change;
};

typedef VECTOR(struct edge) edge_list;

struct classifier {
	const struct policy *policy;
	struct config *config;
	struct range_map *range_map;
	uint16_t buckets[CLASS_BUCKETS]; /* an open hash of the classes */
	uint32_t class_count;
	bool overflowed;
};

static uint16_t class_of(struct classifier *classifier, const struct rule_set *set)
{
	struct rule_set *classes = classifier->config->classes;
	uint64_t hash = 0;

	if (!memcmp(set, &classes[0], sizeof(*set)))
		return 0;
	for (size_t i = 0; i < RULE_SET_WORDS; i++)
		hash = hash_finish(hash + set->words[i]);
	for (uint32_t at = hash_set(hash, CLASS_BUCKETS);; at = (at + 1) % CLASS_BUCKETS) {
		uint16_t *bucket = &classifier->buckets[at];

		if (!*bucket) {
			classifier->overflowed |= classifier->class_count == MAX_CLASSES;
			if (classifier->overflowed)
				return 0;
			*bucket = (uint16_t)classifier->class_count++;
			classes[*bucket] = *set;
		}
		if (!memcmp(set, &classes[*bucket], sizeof(*set)))
			return *bucket;
	}
}

static int edge_compare(const void *a, const void *b)
{
	return address_compare(&((const struct edge *)a)->at, &((const struct edge *)b)->at);
}

/* Steps whose values are classes or, with no classifier, the bits themselves. Frees the edges. */
static step_list sweep(struct classifier *classifier, edge_list *edges,
		       const struct rule_set *usual)
{
	int64_t depths[MAX_RULES] = {0};
	struct rule_set set = {0};
	step_list steps = {0};

	if (edges->count)
		qsort(edges->items, edges->count, sizeof(struct edge), edge_compare);
	for (size_t i = 0; i < edges->count; i++) {
		const struct edge *edge = &edges->items[i];

		depths[edge->bit] += edge->change;
		set.words[edge->bit / 64] &= ~(1ull << edge->bit % 64);
		if (usual->words[edge->bit / 64] >> edge->bit % 64 & 1 ? depths[edge->bit] < 0
								       : depths[edge->bit] > 0)
			rule_set_add(&set, edge->bit);
		if (i + 1 == edges->count || edge_compare(edge, edge + 1))
			steps_add(&steps, edge->at,
				  classifier ? class_of(classifier, &set) : (uint32_t)set.words[0]);
	}
	free(edges->items);
	return steps;
}

static void add_span(edge_list *edges, struct address first, struct address last, unsigned int bit,
		     int64_t weight)
{
	struct address after;

	*vector_add(edges) = (struct edge){first, (uint16_t)bit, weight};
	if (address_after(last, &after))
		*vector_add(edges) = (struct edge){after, (uint16_t)bit, -weight};
}

static void add_prefixes(edge_list *edges, const prefix_list *prefixes, enum family family,
			 unsigned int bit, int64_t weight)
{
	for (size_t i = 0; i < prefixes->count; i++)
		if (prefixes->items[i].family == family)
			add_span(edges, prefixes->items[i].address,
				 prefix_last(&prefixes->items[i]), bit, weight);
}

static void add_range(edge_list *edges, struct range range, unsigned int bit, int64_t weight)
{
	add_span(edges, (struct address){range.first, 0}, (struct address){range.last, ~0ull}, bit,
		 weight);
}

static void fill_classes(struct classifier *classifier, enum field field, edge_list *edges,
			 uint16_t *classes)
{
	step_list steps = sweep(classifier, edges, &classifier->config->usual[field]);

	for (size_t i = 0; i + 1 < steps.count; i++)
		for (uint64_t number = steps.items[i].start.high;
		     number < steps.items[i + 1].start.high; number++)
			classes[number] = (uint16_t)steps.items[i].value;
	free(steps.items);
}

/* `offset` is that of the rule's range_list for the field. */
static void classify_numbers(struct classifier *classifier, enum field field, size_t offset,
			     uint16_t *classes)
{
	struct config *config = classifier->config;
	edge_list edges = {0};

	for (size_t i = 0; i < classifier->policy->rules.count; i++) {
		const struct rule *rule = &classifier->policy->rules.items[i];
		const range_list *ranges = (const range_list *)((const char *)rule + offset);
		unsigned int bit = config->labels[i].index;

		if (!ranges->count)
			rule_set_add(&config->usual[field], bit);
		for (size_t j = 0; j < ranges->count; j++)
			add_range(&edges, ranges->items[j], bit, INCLUDED);
	}
	fill_classes(classifier, field, &edges, classes);
}

static void add_ports(edge_list *edges, const port_list *ports, unsigned int proto,
		      unsigned int bit, int64_t weight)
{
	for (size_t i = 0; i < ports->count; i++)
		if (port_range_is_for(&ports->items[i], proto))
			add_range(edges, ports->items[i].ports, bit, weight);
}

static void classify_ports(struct classifier *classifier)
{
	struct config *config = classifier->config;
	uint8_t table = 0;

	for (unsigned int proto = 0; proto < PROTO_COUNT && table < PORT_TABLES; proto++) {
		edge_list edges = {0};

		if (!proto_has_ports(proto))
			continue;
		for (size_t i = 0; i < classifier->policy->rules.count; i++) {
			const struct rule *rule = &classifier->policy->rules.items[i];
			unsigned int bit = config->labels[i].index;

			if (!rule->ports.count)
				rule_set_add(&config->usual[FIELD_PORT], bit);
			add_ports(&edges, &rule->ports, proto, bit, INCLUDED);
			add_ports(&edges, &rule->except_ports, proto, bit, EXCEPTED);
		}
		config->port_tables[proto] = table;
		fill_classes(classifier, FIELD_PORT, &edges, config->port_classes[table++]);
	}
}

static bool from_joins_files(const struct rule *rule)
{
	return rule->direction == INBOUND && rule->from_files.count;
}

static void classify_addresses(struct classifier *classifier, enum field field,
			       struct range_tree *trees)
{
	struct config *config = classifier->config;

	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		edge_list edges = {0};
		step_list steps;

		for (size_t i = 0; i < classifier->policy->rules.count; i++) {
			const struct rule *rule = &classifier->policy->rules.items[i];
			const prefix_list *prefixes =
				field == FIELD_SOURCE ? &rule->from : &rule->to;
			unsigned int bit = config->labels[i].index;

			if (!prefixes->count || (field == FIELD_SOURCE && from_joins_files(rule)))
				rule_set_add(&config->usual[field], bit);
			else
				add_prefixes(&edges, prefixes, family, bit, INCLUDED);
			if ((field == FIELD_SOURCE) == (rule->direction == INBOUND))
				add_prefixes(&edges, &rule->except, family, bit, EXCEPTED);
		}
		steps = sweep(classifier, &edges, &config->usual[field]);
		trees[family] = tree_build(classifier->range_map, family, &steps);
		free(steps.items);
	}
}

/* NULL if the hash has no room near its first slot. */
static struct named_interface *named_interface(struct classifier *classifier, const char *name)
{
	uint32_t hash = interface_name_hash(name);

	for (uint32_t i = 0; i < NAMED_INTERFACE_PROBES; i++) {
		struct named_interface *named =
			&classifier->config
				 ->named_interfaces[((hash >> 1) + i) % NAMED_INTERFACE_SLOTS];

		if (!named->name || named->name == hash) {
			named->name = hash;
			return named;
		}
	}
	classifier->overflowed = true;
	return NULL;
}

/* A capture has no interface, so a replay takes every packet as on all of them. */
static void classify_interfaces(struct classifier *classifier)
{
	const struct policy *policy = classifier->policy;
	struct config *config = classifier->config;
	bool replay = config->features & FEATURE_REPLAY;
	struct named_interface *named;

	for (size_t i = 0; i < policy->rules.count; i++) {
		const string_list *names = &policy->rules.items[i].interfaces;

		if (!names->count || replay)
			rule_set_add(&config->usual[FIELD_INTERFACE], config->labels[i].index);
		for (size_t j = 0; !replay && j < names->count &&
				   (named = named_interface(classifier, names->items[j]));
		     j++) {
			struct rule_set set = config->classes[named->class];

			rule_set_add(&set, config->labels[i].index);
			named->class = class_of(classifier, &set);
		}
	}
	for (size_t i = 0; i < policy->interface_deny_files.count; i++) {
		const string_list *names = &policy->interface_deny_files.items[i].interfaces;

		if (replay)
			config->named_interfaces[0].interface_lists |= (uint16_t)(1u << i);
		for (size_t j = 0; !replay && j < names->count &&
				   (named = named_interface(classifier, names->items[j]));
		     j++)
			named->interface_lists |= (uint16_t)(1u << i);
	}
}

static void classify_residual(struct classifier *classifier, const struct rule *rule,
			      unsigned int bit)
{
	struct config *config = classifier->config;
	struct payload_config *payload = &config->rules[bit].payload;
	size_t unused = PAYLOAD_WINDOW - rule->payload.size;
	valued_prefix_list from = {0};

	if (rule->payload.size) {
		payload->end = rule->payload.offset + rule->payload.size;
		memcpy((char *)payload->words + unused, rule->payload.bytes, rule->payload.size);
		memset((char *)payload->masks + unused, 0xff, rule->payload.size);
		rule_set_add(&config->with_payload, bit);
	}
	if (!rule_is_cacheable(rule))
		rule_set_add(&config->uncacheable, bit);
	if (rule->from_files.count || rule->except_files.count)
		rule_set_add(&config->with_files, bit);
	for (size_t i = 0; from_joins_files(rule) && i < rule->from.count; i++)
		*vector_add(&from) = (struct valued_prefix){rule->from.items[i], 1};
	trees_of_prefixes(classifier->range_map, &from, GREATEST_WINS, config->rules[bit].from);
}

static void classify_lists(const struct policy *policy, struct config *config,
			   struct range_map *range_map)
{
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		edge_list edges = {0};
		step_list steps;

		add_prefixes(&edges, &policy->allow, family, __builtin_ctz(LISTED_ALLOW), INCLUDED);
		add_prefixes(&edges, &policy->deny, family, __builtin_ctz(LISTED_DENY), INCLUDED);
		steps = sweep(NULL, &edges, &(struct rule_set){0});
		config->lists[family] = tree_build(range_map, family, &steps);
		free(steps.items);
	}
}

static void classify_kind(const struct rule *rule, unsigned int bit, struct config *config)
{
	struct rule_set *by_proto = config->by_proto[rule->direction];

	for (unsigned int proto = 0; proto < PROTO_COUNT; proto++)
		if (rule_takes_proto(rule, proto))
			rule_set_add(&by_proto[proto], bit);
	for (unsigned int flags = 0; flags < ARRAY_SIZE(config->by_tcp_flags); flags++)
		if (rule_takes_tcp_flags(rule, flags))
			rule_set_add(&config->by_tcp_flags[flags], bit);
	if (!rule->handshake)
		rule_set_add(&config->without_handshake, bit);
	if (!rule->tcp_windows.count)
		rule_set_add(&config->without_window, bit);
	if (rule->fragment != FRAGMENT_ONLY)
		rule_set_add(&config->by_fragment[false], bit);
	if (rule->fragment != FRAGMENT_NEVER)
		rule_set_add(&config->by_fragment[true], bit);
	if (!rule->syn)
		rule_set_add(&config->without_syn, bit);
	if (!rule->ports.count && !rule->source_ports.count && !rule->tcp_flags)
		rule_set_add(&config->without_ports, bit);
}

static bool names_control(const struct rule *rule, const struct control_row *row)
{
	if (row->proto != IPPROTO_UDP)
		return row->proto != IPPROTO_ICMPV6 && ranges_have(&rule->protos, row->proto);
	for (size_t i = 0; i < rule->ports.count; i++) {
		struct range ports = rule->ports.items[i].ports;

		if (ports.last - ports.first < WIDEST_NAMING_RANGE && ports.first <= row->last &&
		    row->first <= ports.last)
			return true;
	}
	return false;
}

static void classify_control(const struct policy *policy, struct config *config)
{
	for (enum control_kind kind = 0; kind < CONTROL_KINDS; kind++) {
		const struct control_row *row = control_row(kind);

		for (uint16_t port = row->first; row->proto == IPPROTO_UDP && port <= row->last;
		     port++)
			port_add(config->control_ports, port);
		for (size_t i = 0; i < policy->rules.count; i++)
			if (names_control(&policy->rules.items[i], row))
				rule_set_add(&config->naming[kind], config->labels[i].index);
	}
}

int classify(const struct policy *policy, struct config *config, struct range_map *range_map,
	     struct error *err)
{
	AUTO_FREE struct classifier *classifier = memory_zeroed(1, sizeof(*classifier));

	classifier->policy = policy;
	classifier->config = config;
	classifier->range_map = range_map;
	classifier->class_count = 1;

	for (size_t i = 0; i < policy->rules.count; i++) {
		classify_kind(&policy->rules.items[i], config->labels[i].index, config);
		classify_residual(classifier, &policy->rules.items[i], config->labels[i].index);
	}
	classify_lists(policy, config, range_map);
	classify_control(policy, config);
	classify_interfaces(classifier);
	classify_ports(classifier);
	classify_numbers(classifier, FIELD_TTL, offsetof(struct rule, ttls), config->ttl_classes);
	classify_numbers(classifier, FIELD_WINDOW, offsetof(struct rule, tcp_windows),
			 config->window_classes);
	classify_numbers(classifier, FIELD_SOURCE_PORT, offsetof(struct rule, source_ports),
			 config->source_port_classes);
	classify_numbers(classifier, FIELD_LENGTH, offsetof(struct rule, lengths),
			 config->length_classes);
	classify_numbers(classifier, FIELD_ICMP_TYPE, offsetof(struct rule, icmp_types),
			 config->icmp_classes);
	classify_addresses(classifier, FIELD_SOURCE, config->source_classes);
	classify_addresses(classifier, FIELD_DESTINATION, config->destination_classes);
	if (classifier->overflowed)
		return error_set(err, -E2BIG,
				 "the rules' ports and addresses overlap in more than %d different "
				 "ways; merge some of the rules",
				 MAX_CLASSES - 1);
	return 0;
}

int classify_check(const struct policy *policy, struct error *err)
{
	AUTO_FREE struct config *config = memory_zeroed(1, sizeof(*config));
	struct range_map range_map = {0};
	int code;

	for (uint32_t i = 0; i < policy->rules.count; i++)
		config->labels[i].index = i;
	code = classify(policy, config, &range_map, err);
	free(range_map.pages.items);
	return code;
}
