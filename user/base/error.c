#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void compose(struct error *err, const char *cause, const char *format, va_list args)
{
	struct error next;
	size_t used;

	vsnprintf(next.text, sizeof(next.text), format, args);
	used = strlen(next.text);
	if (*cause)
		snprintf(next.text + used, sizeof(next.text) - used, ": %s", cause);
	*err = next;
}

int error_set(struct error *err, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	compose(err, "", format, args);
	va_end(args);
	return code;
}

int error_system(struct error *err, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	compose(err, strerror(-code), format, args);
	va_end(args);
	return code;
}

int error_wrap(struct error *err, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	compose(err, err->text, format, args);
	va_end(args);
	return code;
}
