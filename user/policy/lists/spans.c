/* A record is the first address, the tag and the last address, so that it sorts byte by byte. */
#include "policy/lists/spans.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define RECORD_MAX  33
#define FEW_RECORDS 24 /* insertion sorts these faster than a pass over 256 buckets */

static size_t address_bytes(const struct spans *spans)
{
	return family_bits(spans->family) / 8;
}

static size_t record_bytes(const struct spans *spans)
{
	return 2 * address_bytes(spans) + 1;
}

static void put_address(unsigned char *out, struct address address, size_t bytes)
{
	uint64_t words[2] = {htobe64(address.high), htobe64(address.low)};

	memcpy(out, words, bytes);
}

/* `fill` stands for the bytes that an IPv4 address lacks. */
static struct address get_address(const unsigned char *in, size_t bytes, uint64_t fill)
{
	uint64_t words[2] = {fill, fill};

	memcpy(words, in, bytes);
	return (struct address){be64toh(words[0]), be64toh(words[1])};
}

void spans_add(struct spans *spans, const struct span *span, uint8_t tag)
{
	size_t bytes = address_bytes(spans), size = record_bytes(spans);
	unsigned char *record;

	spans->records = memory_grow(spans->records, spans->count, &spans->room, size);
	record = spans->records + spans->count++ * size;
	put_address(record, span->first, bytes);
	record[bytes] = tag;
	put_address(record + bytes + 1, span->last, bytes);
}

static void swap(unsigned char *a, unsigned char *b, size_t size)
{
	unsigned char held[RECORD_MAX];

	memcpy(held, a, size);
	memcpy(a, b, size);
	memcpy(b, held, size);
}

static void sort_few(unsigned char *records, size_t count, size_t size)
{
	for (size_t i = 1; i < count; i++)
		for (unsigned char *at = records + i * size;
		     at > records && memcmp(at - size, at, size) > 0; at -= size)
			swap(at - size, at, size);
}

/* A radix sort in place, by first address and tag. The records agree before the byte `depth`. */
static void sort(unsigned char *records, size_t count, size_t size, size_t depth)
{
	size_t next[256], end[256] = {0}, start = 0;

	if (count <= FEW_RECORDS) {
		sort_few(records, count, size);
		return;
	}
	for (size_t i = 0; i < count; i++)
		end[records[i * size + depth]]++;
	for (size_t bucket = 0; bucket < 256; bucket++) {
		next[bucket] = start;
		start = end[bucket] += start;
	}
	start = 0;
	for (size_t bucket = 0; bucket < 256; start = end[bucket++]) {
		while (next[bucket] < end[bucket]) {
			unsigned char *record = records + next[bucket] * size;
			unsigned char *home = records + next[record[depth]]++ * size;

			if (home != record)
				swap(record, home, size);
		}
		if (depth < size / 2 && end[bucket] - start > 1)
			sort(records + start * size, end[bucket] - start, size, depth + 1);
	}
}

step_list spans_to_steps(struct spans *spans)
{
	size_t bytes = address_bytes(spans), size = record_bytes(spans);
	struct address uncovered = {0};
	step_list steps = {0};

	sort(spans->records, spans->count, size, 0);
	for (size_t i = 0; i < spans->count; i++) {
		const unsigned char *record = spans->records + i * size;
		struct address first = get_address(record, bytes, 0);
		struct address last = get_address(record + bytes + 1, bytes, ~0ULL);

		if (address_compare(&last, &uncovered) < 0)
			continue;
		steps_add(&steps, address_compare(&first, &uncovered) > 0 ? first : uncovered,
			  record[bytes] + 1U);
		if (!address_after(last, &uncovered))
			break;
		steps_add(&steps, uncovered, 0);
	}
	return steps;
}

void spans_free(struct spans *spans)
{
	free(spans->records);
	*spans = (struct spans){.family = spans->family};
}

void span_to_prefixes(const struct span *span, prefix_list *prefixes)
{
	struct prefix next = {span->first, span->family, family_bits(span->family)};

	for (;;) {
		struct address last = prefix_last(&next);

		while (next.length) {
			struct prefix wider = prefix_shortened(&next, next.length - 1);
			struct address wider_last = prefix_last(&wider);

			if (!address_equal(&wider.address, &next.address) ||
			    address_compare(&wider_last, &span->last) > 0)
				break;
			next = wider;
			last = wider_last;
		}
		*vector_add(prefixes) = next;
		if (address_compare(&last, &span->last) >= 0)
			return;
		next.address = (struct address){last.high + (last.low == UINT64_MAX), last.low + 1};
		next.length = family_bits(span->family);
	}
}
