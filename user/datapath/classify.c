#include "datapath/classify.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define CLASS_BUCKETS (2 * MAX_CLASSES)

/* Where a bit starts or stops being set. Ports are held in `at.high`. */
struct edge {
	struct address at;
	uint16_t bit;
	int16_t change;
};

typedef VECTOR(struct edge) edge_list;

struct classifier {
	const struct policy *policy;
	struct config *config;
	struct book *book;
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
static step_list sweep(struct classifier *classifier, edge_list *edges)
{
	int depths[MAX_RULES] = {0};
	struct rule_set set = {0};
	step_list steps = {0};

	if (edges->count)
		qsort(edges->items, edges->count, sizeof(struct edge), edge_compare);
	for (size_t i = 0; i < edges->count; i++) {
		const struct edge *edge = &edges->items[i];

		depths[edge->bit] += edge->change;
		set.words[edge->bit / 64] &= ~(1ull << edge->bit % 64);
		if (depths[edge->bit] > 0)
			rule_set_add(&set, edge->bit);
		if (i + 1 == edges->count || edge_compare(edge, edge + 1))
			steps_add(&steps, edge->at,
				  classifier ? class_of(classifier, &set) : (uint32_t)set.words[0]);
	}
	free(edges->items);
	return steps;
}

static void add_span(edge_list *edges, struct address first, struct address last, unsigned int bit)
{
	struct address after;

	*vector_add(edges) = (struct edge){first, (uint16_t)bit, 1};
	if (address_after(last, &after))
		*vector_add(edges) = (struct edge){after, (uint16_t)bit, -1};
}

static void add_prefixes(edge_list *edges, const prefix_list *prefixes, enum family family,
			 unsigned int bit)
{
	for (size_t i = 0; i < prefixes->count; i++)
		if (prefixes->items[i].family == family)
			add_span(edges, prefixes->items[i].address,
				 prefix_last(&prefixes->items[i]), bit);
}

static void classify_ports(struct classifier *classifier, enum field field, uint16_t *classes,
			   uint64_t feature)
{
	struct config *config = classifier->config;
	edge_list edges = {0};
	step_list steps;

	for (size_t i = 0; i < classifier->policy->rules.count; i++) {
		const struct rule *rule = &classifier->policy->rules.items[i];
		const range_list *ports = field == FIELD_PORT ? &rule->ports : &rule->source_ports;
		unsigned int bit = config->labels[i].index;

		if (ports->count)
			config->features |= feature;
		else
			rule_set_add(&config->usual[field], bit);
		for (size_t j = 0; j < ports->count; j++)
			add_span(&edges, (struct address){ports->items[j].first, 0},
				 (struct address){ports->items[j].last, ~0ull}, bit);
	}
	steps = sweep(classifier, &edges);
	for (size_t i = 0; i + 1 < steps.count; i++)
		for (uint64_t port = steps.items[i].start.high;
		     port < steps.items[i + 1].start.high; port++)
			classes[port] = (uint16_t)steps.items[i].value;
	free(steps.items);
}

static void classify_addresses(struct classifier *classifier, enum field field, struct tree *trees,
			       uint64_t feature)
{
	struct config *config = classifier->config;

	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		edge_list edges = {0};
		step_list steps;

		for (size_t i = 0; i < classifier->policy->rules.count; i++) {
			const struct rule *rule = &classifier->policy->rules.items[i];
			const prefix_list *prefixes =
				field == FIELD_SOURCE ? &rule->from : &rule->to;

			if (prefixes->count)
				config->features |= feature;
			else
				rule_set_add(&config->usual[field], config->labels[i].index);
			add_prefixes(&edges, prefixes, family, config->labels[i].index);
		}
		steps = sweep(classifier, &edges);
		trees[family] = tree_build(classifier->book, family, &steps);
		free(steps.items);
	}
}

static void classify_lists(const struct policy *policy, struct config *config, struct book *book)
{
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		edge_list edges = {0};
		step_list steps;

		add_prefixes(&edges, &policy->allow, family, __builtin_ctz(LISTED_ALLOW));
		add_prefixes(&edges, &policy->deny, family, __builtin_ctz(LISTED_DENY));
		if (edges.count)
			config->features |= FEATURE_LISTS;
		steps = sweep(NULL, &edges);
		config->lists[family] = tree_build(book, family, &steps);
		free(steps.items);
	}
}

static void classify_kind(const struct rule *rule, unsigned int bit, struct config *config)
{
	struct rule_set *by_proto =
		config->by_proto[rule->direction == RULE_IN ? INBOUND : OUTBOUND];
	const struct range any = {0, 255};
	const struct range *protos = rule->protos.count ? rule->protos.items : &any;

	for (size_t i = 0; i < (rule->protos.count ? rule->protos.count : 1); i++)
		for (unsigned int proto = protos[i].first; proto <= protos[i].last; proto++)
			rule_set_add(&by_proto[proto], bit);
	if (rule->syn)
		config->features |= FEATURE_SYN;
	else
		rule_set_add(&config->without_syn, bit);
	if (!rule->ports.count && !rule->source_ports.count)
		rule_set_add(&config->without_ports, bit);
}

int classify(const struct policy *policy, struct config *config, struct book *book,
	     struct error *err)
{
	AUTO_FREE struct classifier *classifier = memory_zeroed(1, sizeof(*classifier));

	classifier->policy = policy;
	classifier->config = config;
	classifier->book = book;
	classifier->class_count = 1;

	for (size_t i = 0; i < policy->rules.count; i++)
		classify_kind(&policy->rules.items[i], config->labels[i].index, config);
	classify_lists(policy, config, book);
	classify_ports(classifier, FIELD_PORT, config->port_classes, FEATURE_PORTS);
	classify_ports(classifier, FIELD_SOURCE_PORT, config->source_port_classes,
		       FEATURE_SOURCE_PORTS);
	classify_addresses(classifier, FIELD_SOURCE, config->source_classes, FEATURE_FROM);
	classify_addresses(classifier, FIELD_DESTINATION, config->destination_classes, FEATURE_TO);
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
	struct book book = {0};
	int code;

	for (uint32_t i = 0; i < policy->rules.count; i++)
		config->labels[i].index = i;
	code = classify(policy, config, &book, err);
	free(book.pages.items);
	return code;
}
