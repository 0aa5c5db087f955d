/* Bytes on their way to or from a file: a growing buffer, compact numbers, and a checksum. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

/* All zeroes is empty. */
typedef VECTOR(char) bytes;

/* Keeps a NUL after the last byte. */
void bytes_add(bytes *out, const void *data, size_t size);
__attribute__((format(printf, 2, 3))) void bytes_format(bytes *out, const char *format, ...);

/* Seven bits a byte, the lowest first. */
void bytes_add_number(bytes *out, uint64_t number);

/* Adds at most `most` bytes of a file, which may be a pipe. Returns 0 or -errno. */
int bytes_read_file(bytes *out, const char *path, size_t most);

void bytes_free(bytes *buffer);

/* Past the end a reader gives zeroes, and remembers that it has `failed`. */
struct reader {
	const char *at;
	const char *end;
	bool failed;
};

static inline bool reader_has_more(const struct reader *reader)
{
	return !reader->failed && reader->at < reader->end;
}

void reader_take(struct reader *reader, void *data, size_t size);
uint64_t reader_number(struct reader *reader);

/* Finds damage, not forgery. */
uint64_t checksum_of(const void *data, size_t size);
