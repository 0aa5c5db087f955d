#include "cli/output/grid.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"

void grid_add(struct grid *grid, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	*vector_add(&grid->cells) = memory_format("%s", text_defuse(text));
}

void grid_add_all(struct grid *grid, const char *const *cells)
{
	while (*cells)
		grid_add(grid, "%s", *cells++);
}

void grid_print(struct grid *grid)
{
	size_t columns = strlen(grid->alignments);
	AUTO_FREE int *widths = memory_zeroed(columns, sizeof(int));
	int gap = 0;

	for (size_t i = 0; i < grid->cells.count; i++)
		widths[i % columns] = MAX(widths[i % columns], (int)strlen(grid->cells.items[i]));
	for (size_t i = 0; i < grid->cells.count; i++) {
		char *cell = grid->cells.items[i];
		size_t column = i % columns;
		int padding = widths[column] - (int)strlen(cell);
		bool right = grid->alignments[column] == 'r';

		/* Spaces are owed until some text follows them. */
		gap += right ? padding : 0;
		if (*cell) {
			printf("%*s%s", gap, "", cell);
			gap = 0;
		}
		gap += 2 + (right ? 0 : padding);
		if (column + 1 == columns) {
			putchar('\n');
			gap = 0;
		}
		free(cell);
	}
	free(grid->cells.items);
	grid->cells = (__typeof__(grid->cells)){0};
}
