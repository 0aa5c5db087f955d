/*
 * Allocation that cannot fail, growable arrays, and cleanup attributes.
 *
 * Running out of memory ends the process. That is safe: the limits outlive the controller.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* The caller frees what these return. memory_zeroed() never returns NULL, even for no items. */
__attribute__((returns_nonnull)) void *memory_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *memory_copy(const void *items, size_t count, size_t size);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *memory_format(const char *format, ...);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *memory_vformat(const char *format,
									    va_list args);

/* A growable array. All zeroes is an empty one; free `items` when done. */
#define VECTOR(type)                                                                               \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count;                                                                      \
		size_t room;                                                                       \
	}

/* Appends a zeroed item, and returns its address. */
#define vector_add(vector)                                                                         \
	((vector)->items = memory_grow((vector)->items, (vector)->count, &(vector)->room,          \
				       sizeof(__typeof__(*(vector)->items))),                      \
	 &(vector)->items[(vector)->count++])

/* Takes out the item at this address, and keeps the order of the rest. */
#define vector_remove(vector, item)                                                                \
	memmove(item, (item) + 1,                                                                  \
		(--(vector)->count - (size_t)((item) - (vector)->items)) *                         \
			sizeof(__typeof__(*(item))))

/* Gives a vector that was copied by assignment items of its own. */
#define vector_unshare(vector)                                                                     \
	((vector)->items =                                                                         \
		 memory_copy((vector)->items, (vector)->count, sizeof(*(vector)->items)),          \
	 (vector)->room = (vector)->count)

__attribute__((returns_nonnull)) void *memory_grow(void *items, size_t count, size_t *room,
						   size_t size);

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE	  CLEANUP(cleanup_pointer)
#define AUTO_CLOSE	  CLEANUP(cleanup_descriptor)
#define AUTO_FCLOSE	  CLEANUP(cleanup_file)

void cleanup_pointer(void *pointer_to_pointer);
void cleanup_descriptor(int *fd);
void cleanup_file(FILE **file);

/* Moves a pointer or a descriptor out of a variable that would be cleaned up. */
#define TAKE(pointer)                                                                              \
	({                                                                                         \
		__typeof__(pointer) taken = (pointer);                                             \
		(pointer) = NULL;                                                                  \
		taken;                                                                             \
	})

static inline int take_descriptor(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
