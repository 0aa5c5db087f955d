#include "datapath/orders.h"

#include <stdlib.h>

#include "policy/rule.h"

struct orders orders_copy(const struct orders *orders)
{
	struct orders copy = *orders;

	vector_unshare(&copy.bans);
	vector_unshare(&copy.allows);
	vector_unshare(&copy.pauses);
	copy.lists = lists_copy(&orders->lists);
	return copy;
}

void orders_free(struct orders *orders)
{
	free(orders->bans.items);
	free(orders->allows.items);
	free(orders->pauses.items);
	lists_free(&orders->lists);
	*orders = (struct orders){0};
}
