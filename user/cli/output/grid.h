/* A table of text whose columns line up. */
#pragma once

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
