/* A rectangle of characters with styles, so that one layout serves a terminal and a pipe. */
#pragma once

#include <stdbool.h>
#include <wchar.h>

enum style {
	STYLE_PLAIN,
	STYLE_BAR,
	STYLE_HEADING,
	STYLE_FAINT,
	STYLE_PASSED,
	STYLE_LIMITED,
	STYLE_WARNING,
	STYLE_SELECTED,
	STYLE_COUNT,
};

struct cell {
	wchar_t character;
	enum style style;
};

struct canvas {
	int width;
	int height;
	struct cell *cells;
	int row; /* where the next text goes */
	int column;
};

struct canvas canvas_make(int width, int height);
void canvas_free(struct canvas *canvas);

/* Writes, as far as the edge. A character that is not one column wide comes out as '?'. */
__attribute__((format(printf, 3, 4))) void canvas_put(struct canvas *canvas, enum style style,
						      const char *format, ...);

/* A column of a chart, from 0 to 1 high. */
void canvas_level(struct canvas *canvas, enum style style, double level);

/* `cells` of a bar that lies on its side. */
void canvas_bar(struct canvas *canvas, enum style style, int cells);

/* Gives all of the present row one style. */
void canvas_paint_row(struct canvas *canvas, enum style style);

void canvas_next_row(struct canvas *canvas);

/* To standard output, without styles, trailing spaces or repeated blank lines. */
void canvas_print(const struct canvas *canvas);
