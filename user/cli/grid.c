#include "cli/grid.h"

#include <inttypes.h>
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

struct figure figure_count(uint64_t count)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	struct figure figure = {0};

	for (int i = 0, at = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			figure.text[at++] = ',';
		figure.text[at++] = digits[i];
	}
	return figure;
}

struct figure figure_bytes(uint64_t bytes)
{
	static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
	double value = (double)bytes;
	struct figure figure;
	size_t unit = 0;

	for (; value >= 999.95; unit++)
		value /= 1000;
	snprintf(figure.text, sizeof(figure.text), "%.*f %s", unit ? 1 : 0, value, units[unit]);
	return figure;
}

struct figure figure_seconds(uint64_t seconds)
{
	static const uint64_t sizes[] = {86400, 3600, 60, 1, 1};
	static const char units[] = "dhmss";
	struct figure figure;
	uint64_t rest;
	size_t unit = 0;

	while (sizes[unit] > MAX(seconds, 1))
		unit++;
	rest = seconds % sizes[unit] / sizes[unit + 1];
	snprintf(figure.text, sizeof(figure.text),
		 rest ? "%" PRIu64 "%c %" PRIu64 "%c" : "%" PRIu64 "%c", seconds / sizes[unit],
		 units[unit], rest, units[unit + 1]);
	return figure;
}
