#include "policy/prefix.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "policy/text.h"

#define MAPPED_BITS 96

unsigned int family_bits(enum family family)
{
	return family == FAMILY_IPV4 ? 32 : 128;
}

static struct address cut(struct address address, unsigned int length)
{
	struct address mask = prefix_mask(length);

	return (struct address){address.high & mask.high, address.low & mask.low};
}

struct prefix prefix_from_bytes(enum family family, const void *bytes, unsigned int length)
{
	uint64_t words[2] = {0};
	struct address address;

	/* With a constant size the copy is a single load, which counts in a list of millions. */
	if (family == FAMILY_IPV4)
		memcpy(words, bytes, 4);
	else
		memcpy(words, bytes, 16);
	address = (struct address){be64toh(words[0]), be64toh(words[1])};
	if (length >= MAPPED_BITS && !address.high && address.low >> 32 == 0xffff) {
		address = (struct address){.high = address.low << 32};
		family = FAMILY_IPV4;
		length -= MAPPED_BITS;
	}
	return (struct prefix){cut(address, length), family, length};
}

/* To inet_aton(), 010 is eight; to people it is ten. */
static bool has_leading_zero(const char *text)
{
	const char *colon = strrchr(text, ':');
	const char *quad = colon ? colon + 1 : text;

	if (!strchr(quad, '.'))
		return false;
	for (const char *at = quad; *at; at++)
		if ((at == quad || at[-1] == '.') && *at == '0' && isdigit((unsigned char)at[1]))
			return true;
	return false;
}

static int refuse_address(const char *text, const char *address, struct error *err)
{
	const char *why = "is not an IP address or prefix, such as 192.0.2.0/24 or 2001:db8::1";

	if (has_leading_zero(address))
		why = "is ambiguous: some programs read a leading zero as octal; leave it out";
	else if (strchr(address, '%') && strchr(address, ':'))
		why = "has a zone; leave out the % and what follows it";
	else if (strchr(address, '-') && isdigit((unsigned char)*address))
		why = "is a range; write it as prefixes, such as 192.0.2.0/24";
	return error_set(err, -EINVAL, "%s %s", text_quote(text).text, why);
}

static bool read_length(const char *digits, unsigned int *length)
{
	char *end;
	unsigned long value = strtoul(digits, &end, 10);

	if (!isdigit((unsigned char)*digits) || *end || value > *length)
		return false;
	if (digits[0] == '0' && digits[1])
		return false;
	*length = (unsigned int)value;
	return true;
}

int prefix_parse(const char *text, struct prefix *prefix, struct error *err)
{
	char copy[128], *digits = copy;
	unsigned char bytes[16];
	const char *address;
	unsigned int length;
	enum family family;

	if (!memccpy(copy, text, '\0', sizeof(copy)))
		return refuse_address(text, "", err);
	address = text_trim(strsep(&digits, "/"));
	family = strchr(address, ':') ? FAMILY_IPV6 : FAMILY_IPV4;
	length = family_bits(family);
	if (inet_pton(family == FAMILY_IPV4 ? AF_INET : AF_INET6, address, bytes) != 1)
		return refuse_address(text, address, err);
	if (digits && !read_length(text_trim(digits), &length))
		return error_set(err, -EINVAL,
				 "%s needs a prefix length from 0 to %u, with no leading zero",
				 text_quote(text).text, length);
	*prefix = prefix_from_bytes(family, bytes, length);
	return 0;
}

struct prefix_text prefix_format(const struct prefix *prefix)
{
	uint64_t words[2] = {htobe64(prefix->address.high), htobe64(prefix->address.low)};
	struct prefix_text out = {""};
	size_t used;

	inet_ntop(prefix->family == FAMILY_IPV4 ? AF_INET : AF_INET6, words, out.text,
		  sizeof(out.text));
	used = strlen(out.text);
	if (prefix->length < family_bits(prefix->family))
		snprintf(out.text + used, sizeof(out.text) - used, "/%u", prefix->length);
	return out;
}

struct address prefix_last(const struct prefix *prefix)
{
	struct address mask = prefix_mask(prefix->length);

	return (struct address){prefix->address.high | ~mask.high, prefix->address.low | ~mask.low};
}

bool prefix_contains(const struct prefix *outer, const struct prefix *inner)
{
	struct address start = cut(inner->address, outer->length);

	return outer->family == inner->family && outer->length <= inner->length &&
	       address_compare(&start, &outer->address) == 0;
}

static int order(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

int address_compare(const struct address *a, const struct address *b)
{
	return a->high != b->high ? order(a->high, b->high) : order(a->low, b->low);
}

const struct prefix *prefixes_covering(const prefix_list *list, const struct prefix *prefix)
{
	for (size_t i = 0; i < list->count; i++)
		if (prefix_contains(&list->items[i], prefix))
			return &list->items[i];
	return NULL;
}

int prefix_compare(const struct prefix *a, const struct prefix *b)
{
	int by_address = address_compare(&a->address, &b->address);

	if (a->family != b->family)
		return order(a->family, b->family);
	return by_address ? by_address : order(a->length, b->length);
}

struct prefix prefix_shortened(const struct prefix *prefix, unsigned int length)
{
	struct address mask = prefix_mask(length);

	return (struct prefix){{prefix->address.high & mask.high, prefix->address.low & mask.low},
			       prefix->family,
			       length};
}

static int compare_items(const void *a, const void *b)
{
	return prefix_compare(a, b);
}

/* Equal for any that lies within `outer`. */
static int compare_within(const void *outer, const void *item)
{
	return prefix_contains(outer, item) ? 0 : prefix_compare(outer, item);
}

void prefixes_sort(prefix_list *list)
{
	size_t kept = 0;

	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), compare_items);
	for (size_t i = 0; i < list->count; i++)
		if (!kept || prefix_compare(&list->items[kept - 1], &list->items[i]))
			list->items[kept++] = list->items[i];
	list->count = kept;
}

const struct prefix *prefixes_overlapping(const prefix_list *sorted, const struct prefix *prefix)
{
	const struct prefix *found;

	if (!sorted->count)
		return NULL;
	found = bsearch(prefix, sorted->items, sorted->count, sizeof(*prefix), compare_within);
	for (unsigned int length = 0; !found && length < prefix->length; length++) {
		const struct prefix wider = prefix_shortened(prefix, length);

		found = bsearch(&wider, sorted->items, sorted->count, sizeof(wider), compare_items);
	}
	return found;
}

void prefixes_free(prefix_list *list)
{
	free(list->items);
	*list = (prefix_list){0};
}
