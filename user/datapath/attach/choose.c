#include "datapath/attach/choose.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* How a kind of device gets its packets from the devices below it. */
enum stacking {
	STACKING_UNKNOWN,
	STACKING_SAME,	 /* the same packets; weir judges them below if it is there */
	STACKING_GROUP,	 /* the same packets; weir always attaches to the members */
	STACKING_TUNNEL, /* inner packets, decapsulated from those below */
};

static const struct {
	enum stacking stacking;
	const char *kinds;
} stackings[] = {
	{STACKING_SAME, "vlan macvlan macvtap ipvlan ipvtap bridge"},
	{STACKING_GROUP, "bond team vrf"},
	{STACKING_TUNNEL,
	 "gre gretap erspan ip6gre ip6gretap ip6erspan ipip sit ip6tnl vti vti6 xfrm "
	 "vxlan geneve bareudp macsec dsa ipoib"},
};

/* One interface, while the choice is being made. */
struct node {
	enum stacking stacking;
	bool is_listed;
	bool is_wanted;		      /* all its packets are to be judged, on it or below */
	const struct interface *base; /* a wanted one below it, or NULL */
	const char *listed_as;
};

/* Packets go from `lower` to `upper`. Both are indexes into the list of interfaces. */
struct edge {
	size_t lower;
	size_t upper;
};

struct graph {
	const interface_list *present;
	struct node *nodes;
	VECTOR(struct edge) edges;
};

static bool words_have(const char *words, const char *word)
{
	size_t length = strlen(word);

	for (; *words; words += strcspn(words, " "), words += *words == ' ')
		if (strcspn(words, " ") == length && !strncmp(words, word, length))
			return true;
	return false;
}

void skipped_add(skipped_list *skipped, const char *name, const char *reason)
{
	struct skipped *entry = vector_add(skipped);

	snprintf(entry->name, sizeof(entry->name), "%s", name);
	snprintf(entry->reason, sizeof(entry->reason), "%s", reason);
}

bool interface_is_accelerator(const interface_list *present, const struct interface *interface)
{
	const struct interface *master = interfaces_find(present, interface->master);

	return master && !*master->kind;
}

static void add_edge(struct graph *graph, const struct interface *lower,
		     const struct interface *upper)
{
	if (lower && upper && lower != upper)
		*vector_add(&graph->edges) = (struct edge){(size_t)(lower - graph->present->items),
							   (size_t)(upper - graph->present->items)};
}

static struct graph graph_of(const interface_list *present)
{
	struct graph graph = {.present = present,
			      .nodes = memory_zeroed(present->count, sizeof(struct node))};

	for (size_t i = 0; i < present->count; i++) {
		const struct interface *interface = &present->items[i];
		const struct interface *master = interfaces_find(present, interface->master);
		struct node *node = &graph.nodes[i];

		for (size_t row = 0; row < ARRAY_SIZE(stackings); row++)
			if (words_have(stackings[row].kinds, interface->kind))
				node->stacking = stackings[row].stacking;
		if (node->stacking != STACKING_TUNNEL)
			add_edge(&graph, interfaces_find(present, interface->lower), interface);
		/*
		 * A synthetic device also sees its VF's packets, so it is treated as lying below
		 * the VF.
		 */
		if (interface_is_accelerator(present, interface)) {
			node->stacking = STACKING_GROUP;
			add_edge(&graph, master, interface);
		} else {
			add_edge(&graph, interface, master);
		}
	}
	return graph;
}

static void graph_free(struct graph *graph)
{
	free(graph->nodes);
	free(graph->edges.items);
}

/*
 * Makes sure that no packet is judged twice. If a wanted device has a wanted one below it, weir
 * attaches to all the devices below instead: to every port of a bridge, not only the listed one.
 */
static void push_down(struct graph *graph)
{
	for (bool changed = true; changed;) {
		changed = false;
		for (size_t i = 0; i < graph->edges.count; i++) {
			struct edge edge = graph->edges.items[i];
			struct node *lower = &graph->nodes[edge.lower],
				    *upper = &graph->nodes[edge.upper];

			if (upper->stacking == STACKING_UNKNOWN)
				continue;
			if (!upper->base && (lower->base || lower->is_wanted)) {
				upper->base = lower->base ?: &graph->present->items[edge.lower];
				changed = true;
			}
			if (upper->is_wanted && !lower->is_wanted &&
			    (upper->base || upper->stacking == STACKING_GROUP))
				changed = lower->is_wanted = true;
		}
	}
}

static bool is_chosen(const struct node *node)
{
	return node->is_wanted && !node->base && node->stacking != STACKING_GROUP;
}

static bool is_named(const struct interface *interface, const char *name)
{
	return !strcmp(name, interface->name) || words_have(interface->other_names, name);
}

static bool mark_listed(struct graph *graph, const char *pattern)
{
	bool found = false;

	for (size_t i = 0; i < graph->present->count; i++) {
		const struct interface *interface = &graph->present->items[i];
		struct node *node = &graph->nodes[i];

		if (is_named(interface, pattern))
			node->listed_as = pattern;
		else if (interface->loopback || fnmatch(pattern, interface->name, 0))
			continue;
		if (!interface->own)
			found = node->is_listed = node->is_wanted = true;
	}
	return found;
}

/*
 * Warns if a device of unknown stacking may get packets that were judged already. An internal port
 * of Open vSwitch has no link to the other ports, so it is matched by their master's kind.
 */
static void add_doubts(const struct graph *graph, size_t position, string_list *doubts)
{
	const struct interface *interfaces = graph->present->items, *upper = &interfaces[position];

	for (size_t i = 0; *upper->kind && i < graph->edges.count; i++) {
		struct edge edge = graph->edges.items[i];
		const struct node *lower = &graph->nodes[edge.lower];
		bool is_master = interfaces[edge.lower].master == interfaces[edge.upper].index;

		if (edge.lower != position && (lower->is_wanted || lower->base) &&
		    (edge.upper == position ||
		     (is_master && !strcmp(interfaces[edge.upper].kind, upper->kind)))) {
			lines_add(
				doubts,
				"%s, of the kind %s, may get packets that %s has had, which would "
				"be judged twice; list only one of them",
				upper->name, upper->kind, interfaces[edge.lower].name);
			return;
		}
	}
}

static void add_skipped(const struct interface *interface, const struct node *node,
			skipped_list *skipped)
{
	AUTO_FREE char *reason =
		node->stacking != STACKING_GROUP
			? memory_format("stacked on %s, where its packets are judged",
					node->base->name)
		: !node->base ? memory_format("it has no members; waiting for them")
		: *interface->kind
			? memory_format("its packets are judged on its members")
			: memory_format("its packets are judged on %s, which it speeds up",
					node->base->name);

	skipped_add(skipped, interface->name, reason);
}

/*
 * A glob that matches nothing is no reason to be degraded, unless it is the only pattern. It may
 * well be meant for devices that come and go.
 */
static void add_missing(const string_list *patterns, const char *pattern, struct choice *choice)
{
	skipped_add(&choice->skipped, pattern, "no such interface; waiting for it");
	if (patterns->count == 1 || !strpbrk(pattern, "*?["))
		lines_add(&choice->doubts,
			  "there is no interface %s; it is limited once it appears", pattern);
}

struct choice interfaces_choose(const string_list *patterns, const interface_list *present)
{
	CLEANUP(graph_free) struct graph graph = graph_of(present);
	struct choice choice = {0};

	for (size_t i = 0; i < patterns->count; i++)
		if (!mark_listed(&graph, patterns->items[i]))
			add_missing(patterns, patterns->items[i], &choice);
	push_down(&graph);
	for (size_t i = 0; i < present->count; i++) {
		const struct node *node = &graph.nodes[i];

		if (is_chosen(node)) {
			struct interface *chosen = vector_add(&choice.chosen);

			*chosen = present->items[i];
			snprintf(chosen->listed_as, sizeof(chosen->listed_as), "%s",
				 node->listed_as ?: chosen->name);
			if (node->stacking == STACKING_UNKNOWN)
				add_doubts(&graph, i, &choice.doubts);
		} else if (node->is_listed) {
			add_skipped(&present->items[i], node, &choice.skipped);
		}
	}
	return choice;
}

void choice_free(struct choice *choice)
{
	free(choice->chosen.items);
	free(choice->skipped.items);
	strings_free(&choice->doubts);
	*choice = (struct choice){0};
}

bool interface_comes_through(const interface_list *present, const char *upper, const char *name)
{
	CLEANUP(graph_free) struct graph graph = graph_of(present);

	mark_listed(&graph, name);
	push_down(&graph);
	for (size_t i = 0; i < present->count; i++)
		if (is_named(&present->items[i], upper))
			return graph.nodes[i].is_listed || graph.nodes[i].base;
	return false;
}
