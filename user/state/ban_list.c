#include "state/ban_list.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "policy/text.h"
#include "weir/table.h"

#define LEAST_CHAINS 64

const struct ban_label operator_label = {1, ORIGIN_ROOT, "", ""};

int ban_name_check(const char *name, struct error *err)
{
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) ||
	       (name[length] && strchr("-_./:@", name[length])))
		length++;
	if (length && length <= BAN_NAME_MAX && !name[length])
		return 0;
	return error_set(err, -EINVAL,
			 "--by takes a name of 1 to %d letters, digits and -_./:@, not %s",
			 BAN_NAME_MAX, text_quote(name).text);
}

struct ban_label *ban_label_new(enum ban_origin origin, const char *name, const char *reason)
{
	const struct ban_label label = {1, origin, memory_format("%s", name ?: ""),
					memory_format("%s", reason ?: "")};

	return memory_copy(&label, 1, sizeof(label));
}

struct ban_label *ban_label_hold(struct ban_label *label)
{
	label->references++;
	return label;
}

void ban_label_release(struct ban_label **held)
{
	struct ban_label *label = TAKE(*held);

	if (!label || --label->references)
		return;
	free(label->name);
	free(label->reason);
	free(label);
}

bool ban_owners_equal(const struct ban_label *a, const struct ban_label *b)
{
	return a == b || (a->origin == b->origin && !strcmp(a->name, b->name));
}

static uint32_t *chain_of(const struct ban_list *list, const struct prefix *prefix)
{
	uint64_t hash = hash_finish(list->seed ^ prefix->address.high);

	hash = hash_finish((hash ^ prefix->address.low) * (list->seed | 1) + prefix->length);
	return &list->chains[hash_set(hash, list->chain_count)];
}

static struct manual_ban *item_at(const struct ban_list *list, uint32_t link)
{
	return link ? &list->bans.items[link - 1] : NULL;
}

struct manual_ban *ban_list_next(const struct ban_list *list, const struct prefix *prefix,
				 const struct manual_ban *after)
{
	struct manual_ban *ban;

	if (!list->count)
		return NULL;
	ban = item_at(list, after ? after->next : *chain_of(list, prefix));
	while (ban && prefix_compare(&ban->prefix, prefix))
		ban = item_at(list, ban->next);
	return ban;
}

struct manual_ban *ban_list_find(const struct ban_list *list, const struct prefix *prefix,
				 const struct ban_label *owner)
{
	struct manual_ban *ban = NULL;

	while ((ban = ban_list_next(list, prefix, ban)) && !ban_owners_equal(ban->label, owner))
		;
	return ban;
}

uint64_t ban_list_until(const struct ban_list *list, const struct prefix *prefix)
{
	uint64_t until_ns = 0;

	for (const struct manual_ban *ban = NULL; (ban = ban_list_next(list, prefix, ban));)
		until_ns = MAX(until_ns, ban->until_ns);
	return until_ns;
}

const struct manual_ban *ban_list_covering(const struct ban_list *list, const struct prefix *prefix,
					   uint64_t now_ns)
{
	const struct manual_ban *longest = NULL;

	for (unsigned int length = 0; length <= prefix->length; length++) {
		const struct prefix wider = prefix_shortened(prefix, length);

		for (const struct manual_ban *ban = NULL; (ban = ban_list_next(list, &wider, ban));)
			if (ban->until_ns > (longest ? longest->until_ns : now_ns))
				longest = ban;
	}
	return longest;
}

static void link_item(struct ban_list *list, struct manual_ban *ban)
{
	uint32_t *chain = chain_of(list, &ban->prefix);

	ban->next = *chain;
	*chain = (uint32_t)(ban - list->bans.items) + 1;
}

static void add_chains(struct ban_list *list)
{
	free(list->chains);
	list->chain_count = MAX(2 * list->chain_count, LEAST_CHAINS);
	list->chains = memory_zeroed(list->chain_count, sizeof(*list->chains));
	for (size_t i = 0; i < list->bans.count; i++)
		if (list->bans.items[i].label)
			link_item(list, &list->bans.items[i]);
}

static struct manual_ban *add_item(struct ban_list *list, const struct prefix *prefix)
{
	struct manual_ban *ban = item_at(list, list->unused);

	if (list->count++ == list->chain_count)
		add_chains(list);
	if (ban)
		list->unused = ban->next;
	else
		ban = vector_add(&list->bans);
	*ban = (struct manual_ban){.prefix = *prefix};
	link_item(list, ban);
	return ban;
}

static void remove_item(struct ban_list *list, struct manual_ban *ban)
{
	uint32_t *link = chain_of(list, &ban->prefix), own = (uint32_t)(ban - list->bans.items) + 1;

	while (*link != own)
		link = &list->bans.items[*link - 1].next;
	*link = ban->next;
	ban_label_release(&ban->label);
	*ban = (struct manual_ban){.next = list->unused};
	list->unused = own;
	list->count--;
}

void ban_list_set(struct ban_list *list, const struct prefix *prefix, struct ban_label *label,
		  uint64_t until_ns)
{
	struct manual_ban *ban = ban_list_find(list, prefix, label);

	if (!until_ns) {
		if (ban)
			remove_item(list, ban);
		return;
	}
	ban = ban ?: add_item(list, prefix);
	ban_label_hold(label);
	ban_label_release(&ban->label);
	ban->label = label;
	ban->until_ns = until_ns;
}

void ban_list_free(struct ban_list *list)
{
	for (size_t i = 0; i < list->bans.count; i++)
		ban_label_release(&list->bans.items[i].label);
	free(list->bans.items);
	free(list->chains);
	*list = (struct ban_list){.seed = list->seed};
}
