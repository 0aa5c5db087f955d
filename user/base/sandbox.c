#include "base/sandbox.h"

#include <errno.h>
#include <stdlib.h>

int sandbox_advise(struct error *err, int code, const char *line)
{
	const char *unit = getenv("WEIR_UNIT");

	if (unit)
		error_set(err, code, "%s; add %s under [Service] in `systemctl edit %s`", err->text,
			  line, unit);
	return code;
}

int sandbox_advise_access(struct error *err, int code, const char *line)
{
	return code == -EACCES ? sandbox_advise(err, code, line) : code;
}
