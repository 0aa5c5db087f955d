#include "cli/output/figure.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/memory.h"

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

struct figure figure_rate(double rate)
{
	static const char *const units[] = {"", "k", "M", "G", "T"};
	struct figure figure;
	size_t unit = 0;

	for (; rate >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
		rate /= 1000;
	snprintf(figure.text, sizeof(figure.text), "%.*f%s",
		 rate > 0 && rate < (unit ? 99.95 : 0.95), rate, units[unit]);
	return figure;
}

struct figure figure_time_left(const json_t *entry)
{
	const json_t *left = json_object_get(entry, "expires_in");

	return json_is_integer(left) ? figure_seconds((uint64_t)json_integer_value(left))
				     : (struct figure){"for ever"};
}
