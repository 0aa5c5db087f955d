#include "base/bytes.h"

#include <endian.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void bytes_add(bytes *out, const void *data, size_t size)
{
	while (out->room <= out->count + size)
		out->items = memory_grow(out->items, out->room, &out->room, 1);
	if (size)
		memcpy(out->items + out->count, data, size);
	out->count += size;
	out->items[out->count] = '\0';
}

void bytes_format(bytes *out, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	text = memory_vformat(format, args);
	va_end(args);
	bytes_add(out, text, strlen(text));
}

void bytes_add_number(bytes *out, uint64_t number)
{
	uint8_t digits[10];
	size_t count = 0;

	for (; number >= 0x80; number >>= 7)
		digits[count++] = (uint8_t)(number | 0x80);
	digits[count++] = (uint8_t)number;
	bytes_add(out, digits, count);
}

int bytes_read_file(bytes *out, const char *path, size_t most)
{
	AUTO_FCLOSE FILE *file = fopen(path, "re");
	char block[16384];
	size_t size;

	if (!file)
		return -errno;
	do {
		size = fread(block, 1, MIN(sizeof(block), most), file);
		if (ferror(file))
			return -errno;
		bytes_add(out, block, size);
		most -= size;
	} while (size);
	return 0;
}

void bytes_free(bytes *buffer)
{
	free(buffer->items);
	*buffer = (bytes){0};
}

void reader_take(struct reader *reader, void *data, size_t size)
{
	if (size > (size_t)(reader->end - reader->at)) {
		reader->failed = true;
		memset(data, 0, size);
		return;
	}
	memcpy(data, reader->at, size);
	reader->at += size;
}

uint64_t reader_number(struct reader *reader)
{
	uint64_t number = 0;

	for (unsigned int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
		uint8_t digit = (uint8_t)*reader->at++;

		number |= (uint64_t)(digit & 0x7f) << shift;
		if (digit < 0x80)
			return number;
	}
	reader->failed = true;
	return 0;
}

/* Each round can be reversed, so damage within one word always shows. */
uint64_t checksum_of(const void *data, size_t size)
{
	uint64_t sum = size + 1;

	for (size_t at = 0; at < size; at += sizeof(sum)) {
		uint64_t word = 0;

		memcpy(&word, (const char *)data + at, MIN(sizeof(word), size - at));
		sum = (sum ^ le64toh(word)) * 0x9e3779b97f4a7c15ULL;
		sum ^= sum >> 29;
	}
	return sum;
}
