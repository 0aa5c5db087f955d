/* A table of text whose columns line up. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

struct grid {
	const char *alignments; /* 'l' or 'r' for each column */
	VECTOR(char *) cells;
};

/* Adds the next cell, row by row. Control characters come out as '?'. */
__attribute__((format(printf, 2, 3))) void grid_add(struct grid *grid, const char *format, ...);

/* `cells` ends with NULL. */
void grid_add_all(struct grid *grid, const char *const *cells);

/* Prints to standard output, and frees the cells. */
void grid_print(struct grid *grid);

struct figure {
	char text[32];
};

/* "1,234,567" */
struct figure figure_count(uint64_t count);

/* "1.2 MB" */
struct figure figure_bytes(uint64_t bytes);

/* "45s", "9m 58s", "2d 3h" */
struct figure figure_seconds(uint64_t seconds);
