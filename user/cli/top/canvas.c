#include "cli/top/canvas.h"

#include <langinfo.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

struct canvas canvas_make(int width, int height)
{
	size_t count = (size_t)width * (size_t)height;
	struct canvas canvas = {.width = width,
				.height = height,
				.cells = memory_zeroed(count, sizeof(struct cell))};

	for (size_t i = 0; i < count; i++)
		canvas.cells[i].character = L' ';
	return canvas;
}

void canvas_free(struct canvas *canvas)
{
	free(TAKE(canvas->cells));
}

static void put_character(struct canvas *canvas, enum style style, wchar_t character)
{
	if (canvas->row >= 0 && canvas->row < canvas->height && canvas->column >= 0 &&
	    canvas->column < canvas->width)
		canvas->cells[canvas->row * canvas->width + canvas->column] =
			(struct cell){character, style};
	canvas->column++;
}

void canvas_put(struct canvas *canvas, enum style style, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	text = memory_vformat(format, args);
	va_end(args);
	for (const char *at = text; *at;) {
		wchar_t character;
		int size = mbtowc(&character, at, MB_CUR_MAX);

		put_character(canvas, style,
			      size > 0 && wcwidth(character) == 1 ? character : L'?');
		at += size > 0 ? size : 1;
	}
}

static bool has_unicode(void)
{
	return !strcmp(nl_langinfo(CODESET), "UTF-8");
}

void canvas_level(struct canvas *canvas, enum style style, double level)
{
	const wchar_t *glyphs = has_unicode() ? L" ▁▂▃▄▅▆▇" : L" _.-:=*#";

	put_character(canvas, style, glyphs[(int)ceil(7 * fmin(fmax(level, 0), 1))]);
}

void canvas_bar(struct canvas *canvas, enum style style, int cells)
{
	while (cells-- > 0)
		put_character(canvas, style, has_unicode() ? L'■' : L'#');
}

void canvas_paint_row(struct canvas *canvas, enum style style)
{
	for (int column = 0; canvas->row < canvas->height && column < canvas->width; column++)
		canvas->cells[canvas->row * canvas->width + column].style = style;
}

void canvas_next_row(struct canvas *canvas)
{
	canvas->row++;
	canvas->column = 0;
}

void canvas_print(const struct canvas *canvas)
{
	bool after_blank = false;

	for (int row = 0; row < canvas->height; row++) {
		const struct cell *cells = &canvas->cells[(size_t)row * (size_t)canvas->width];
		int length = canvas->width;

		while (length && cells[length - 1].character == L' ')
			length--;
		if (length && after_blank)
			putchar('\n');
		for (int column = 0; column < length; column++)
			printf("%lc", (wint_t)cells[column].character);
		if (length)
			putchar('\n');
		after_blank = !length;
	}
}
