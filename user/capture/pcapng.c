#include "capture/pcapng.h"

#include <byteswap.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

#define SECTION_BLOCK	 0x0a0d0d0a
#define INTERFACE_BLOCK	 1
#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define SNAP_LENGTH_AT	 12

/* The start of every block. */
struct block_header {
	uint32_t type;
	uint32_t length;
	uint32_t magic; /* in a section's */
};

struct filter {
	FILE *file;
	bool is_swapped;
	struct block_header header; /* as it was read */
	size_t header_bytes;
	size_t block_bytes;
	size_t at; /* in the block */
	bool is_interface;
};

static void start_block(struct filter *in)
{
	in->header_bytes = fread(&in->header, 1, sizeof(in->header), in->file);
	if (in->header.type == SECTION_BLOCK)
		in->is_swapped = in->header.magic != BYTE_ORDER_MAGIC;
	in->block_bytes = MAX(in->is_swapped ? bswap_32(in->header.length) : in->header.length,
			      sizeof(in->header));
	in->is_interface =
		in->header.type == (in->is_swapped ? bswap_32(INTERFACE_BLOCK) : INTERFACE_BLOCK);
	in->at = 0;
}

static ssize_t filter_read(void *cookie, char *buffer, size_t size)
{
	struct filter *in = cookie;

	if (in->at == in->block_bytes)
		start_block(in);
	if (in->at < in->header_bytes) {
		size = MIN(size, in->header_bytes - in->at);
		memcpy(buffer, (char *)&in->header + in->at, size);
	} else {
		size = fread(buffer, 1, MIN(size, in->block_bytes - in->at), in->file);
	}
	for (size_t i = 0; in->is_interface && i < size; i++)
		if (in->at + i - SNAP_LENGTH_AT < sizeof(uint32_t))
			buffer[i] = 0;
	in->at += size;
	return ferror(in->file) ? -1 : (ssize_t)size;
}

static int filter_close(void *cookie)
{
	AUTO_FREE struct filter *in = cookie;

	return fclose(in->file);
}

FILE *pcapng_without_snap_lengths(FILE *file)
{
	return fopencookie(memory_copy(&(struct filter){.file = file}, 1, sizeof(struct filter)),
			   "r",
			   (cookie_io_functions_t){.read = filter_read, .close = filter_close});
}
