#include "base/memory.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *or_exit(void *memory)
{
	if (!memory) {
		fputs("weir: out of memory\n", stderr);
		_exit(1);
	}
	return memory;
}

void *memory_zeroed(size_t count, size_t size)
{
	return or_exit(calloc(count ? count : 1, size));
}

void *memory_copy(const void *items, size_t count, size_t size)
{
	void *copy = memory_zeroed(count, size);

	if (count)
		memcpy(copy, items, count * size);
	return copy;
}

char *memory_vformat(const char *format, va_list args)
{
	char *text;

	return or_exit(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *memory_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = memory_vformat(format, args);
	va_end(args);
	return text;
}

void *memory_grow(void *items, size_t count, size_t *room, size_t size)
{
	if (count >= *room) {
		*room = count ? 2 * count : 4;
		items = or_exit(reallocarray(items, *room, size));
	}
	memset((char *)items + count * size, 0, size);
	return items;
}

void cleanup_pointer(void *pointer_to_pointer)
{
	free(*(void **)pointer_to_pointer);
}

void cleanup_descriptor(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

void cleanup_file(FILE **file)
{
	if (*file)
		fclose(*file);
}
