#include "datapath/runtime.h"

#include <stdlib.h>

#include "policy/rule.h"

struct runtime_entries runtime_entries_copy(const struct runtime_entries *runtime)
{
	struct runtime_entries copy = *runtime;

	vector_unshare(&copy.bans);
	vector_unshare(&copy.allows);
	vector_unshare(&copy.pauses);
	copy.lists = lists_copy(&runtime->lists);
	return copy;
}

void runtime_entries_free(struct runtime_entries *runtime)
{
	free(runtime->bans.items);
	free(runtime->allows.items);
	free(runtime->pauses.items);
	lists_free(&runtime->lists);
	*runtime = (struct runtime_entries){0};
}
