#include "redis/cluster.h"

#include <string.h>

#include "redis/link.h"

/* A node that does not know its own address leaves it out. */
static bool locate(const struct redis_address *from, const char *host, const char *port,
		   struct redis_address *to)
{
	to->transport = from->transport == REDIS_OVER_TLS ? REDIS_OVER_TLS : REDIS_OVER_TCP;
	return redis_address_set(to, *host ? host : from->host, port);
}

bool redis_redirect_parse(const char *text, const struct redis_address *from,
			  struct redis_address *to)
{
	AUTO_FREE char *copy = memory_format("%s", text);
	char *host = strrchr(copy, ' '), *colon = strrchr(copy, ':');

	if (!host || !colon || colon < host)
		return false;
	*colon = '\0';
	return locate(from, host + 1, colon + 1, to);
}

static void add_node(struct redis_nodes *nodes, const struct redis_address *address)
{
	for (size_t i = 0; i < nodes->count; i++)
		if (redis_address_equal(&nodes->items[i], address))
			return;
	if (nodes->count < REDIS_MAX_NODES)
		nodes->items[nodes->count++] = *address;
}

void redis_nodes_seed(struct redis_nodes *nodes, const struct redis_settings *settings)
{
	for (size_t i = 0; i < settings->urls.count; i++) {
		struct redis_url url;
		struct error unused;

		if (!redis_url_parse(settings->urls.items[i], &url, &unused))
			add_node(nodes, &url.address);
	}
	nodes->seeds = nodes->count;
}

static void learn_node(struct redis_nodes *nodes, const redisReply *node,
		       const struct redis_address *from)
{
	const redisReply *host = redis_reply_item(node, 0, REDIS_REPLY_STRING);
	const redisReply *port = redis_reply_item(node, 1, REDIS_REPLY_INTEGER);
	AUTO_FREE char *digits = memory_format("%lld", port ? port->integer : 0);
	struct redis_address address;

	if (locate(from, host ? host->str : "", digits, &address))
		add_node(nodes, &address);
}

void redis_nodes_learn(struct redis_nodes *nodes, const redisReply *slots,
		       const struct redis_address *from)
{
	const redisReply *range, *node;

	nodes->count = nodes->seeds;
	/* A range is its first and last slot, its master, and its replicas. */
	for (size_t i = 0; (range = redis_reply_item(slots, i, REDIS_REPLY_ARRAY)); i++)
		for (size_t j = 2; (node = redis_reply_item(range, j, REDIS_REPLY_ARRAY)); j++)
			learn_node(nodes, node, from);
}

struct redis_address redis_nodes_next(struct redis_nodes *nodes)
{
	return nodes->items[nodes->turn++ % nodes->count];
}
