#include "policy/lists/steps.h"

void steps_add(step_list *steps, struct address start, __u32 value)
{
	if (!steps->count)
		(void)vector_add(steps);
	if (!address_compare(&steps->items[steps->count - 1].start, &start))
		steps->count--;
	if (!steps->count || steps->items[steps->count - 1].value != value)
		*vector_add(steps) = (struct step){start, value};
}

bool address_after(struct address last, struct address *next)
{
	*next = (struct address){last.high + (last.low == ~0ull), last.low + 1};
	return next->high || next->low;
}
