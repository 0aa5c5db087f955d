#include "policy/lists/list_entry.h"

#include <errno.h>
#include <string.h>

#include "policy/text.h"

/* No registry hands out a larger block, so a shorter prefix is written with care or is damaged. */
#define SHORTEST_IPV4_BLOCK 8
#define SHORTEST_IPV6_BLOCK 16

struct span span_of(const struct prefix *prefix)
{
	return (struct span){prefix->family, prefix->address, prefix_last(prefix)};
}

static bool has_host_bits(const char *text, const struct prefix *prefix)
{
	AUTO_FREE char *address = memory_format("%.*s", (int)strcspn(text, "/"), text);
	struct prefix whole;
	struct error ignored;

	return prefix_parse(address, &whole, &ignored) ||
	       address_compare(&whole.address, &prefix->address);
}

int list_prefix_parse(const char *text, struct prefix *prefix, struct error *err)
{
	if (prefix_parse(text, prefix, err))
		return -EINVAL;
	if (prefix->length >=
		    (prefix->family == FAMILY_IPV4 ? SHORTEST_IPV4_BLOCK : SHORTEST_IPV6_BLOCK) ||
	    !has_host_bits(text, prefix))
		return 0;
	return error_set(err, -EINVAL,
			 "%s has host bits set in so short a prefix that the file may have been "
			 "cut short; if you mean %s, write that",
			 text_quote(text).text, prefix_format(prefix).text);
}

int span_of_range(const char *text, const struct prefix *first, const struct prefix *last,
		  struct span *span, struct error *err)
{
	const char *why = NULL;

	if (first->family != last->family)
		why = "mixes IPv4 and IPv6";
	else if (first->length < family_bits(first->family) ||
		 last->length < family_bits(last->family))
		why = "needs an address at each end, not a prefix";
	else if (address_compare(&first->address, &last->address) > 0)
		why = "runs backwards";
	if (why)
		return error_set(err, -EINVAL, "the range %s %s", text_quote(text).text, why);
	*span = (struct span){first->family, first->address, prefix_last(last)};
	return 0;
}

int list_entry_parse(const char *text, struct span *span, struct error *err)
{
	const char *dash = strchr(text, '-');
	AUTO_FREE char *start = dash ? memory_format("%.*s", (int)(dash - text), text) : NULL;
	struct prefix first, last;

	if (list_prefix_parse(start ?: text, &first, err))
		return -EINVAL;
	*span = span_of(&first);
	if (!dash)
		return 0;
	if (prefix_parse(dash + 1, &last, err))
		return error_wrap(err, -EINVAL, "the end of the range");
	return span_of_range(text, &first, &last, span, err);
}
