/* Sizes, durations and rates as the shortest text that reads back the same. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "policy/values/units_private.h"

/* Writes a fraction in decimal. Its denominator has only the factors 2 and 5, so the digits end. */
static struct unit_text decimal(struct fraction value, const char *multiple, const char *measure)
{
	struct unit_text out;
	char *at = out.text, *last = out.text + sizeof(out.text) - sizeof(".Kibit");
	wide rest = value.top % value.bottom;

	at += snprintf(at, sizeof(out.text), "%" PRIu64, (uint64_t)(value.top / value.bottom));
	if (rest)
		*at++ = '.';
	for (; rest && at < last; rest = rest * 10 % value.bottom)
		*at++ = (char)('0' + (int)(rest * 10 / value.bottom));
	stpcpy(stpcpy(at, multiple), measure);
	return out;
}

/* Picks the multiple (k, Mi and so on) that gives the shortest text; of equals, the last listed. */
static struct unit_text bytes_text(struct fraction bytes, bool in_bits)
{
	const char *measure = in_bits ? "bit" : "B";
	wide top = bytes.top * (in_bits ? 8 : 1);
	struct unit_text best = decimal((struct fraction){top, bytes.bottom}, "", measure);

	for (size_t i = 1; i < ARRAY_SIZE(multiples); i++) {
		const struct multiple *multiple = &multiples[i];
		struct fraction value = {top, bytes.bottom * multiple->factor};
		struct unit_text next =
			decimal(value, in_bits ? multiple->name : multiple->for_bytes, measure);

		if (value.top >= value.bottom && strlen(next.text) <= strlen(best.text))
			best = next;
	}
	return best;
}

struct unit_text size_format(enum rate_unit unit, uint64_t size)
{
	struct fraction value = {size, 1};

	return unit == UNIT_BYTES ? bytes_text(value, false) : decimal(value, "", "");
}

struct unit_text duration_format(uint64_t duration_ns)
{
	size_t i = 0;

	if (!duration_ns)
		return (struct unit_text){"0s"};
	while (duration_ns % time_units[i].length_ns)
		i++;
	return decimal((struct fraction){duration_ns, time_units[i].length_ns}, "",
		       time_units[i].names[0]);
}

struct unit_text rate_format(const struct rate *rate)
{
	struct fraction value = {rate->count, stretch_of(rate)};
	uint64_t period_ns = rate->period_ns / stretch_of(rate);
	struct unit_text period = duration_format(period_ns);
	bool is_one = period.text[0] == '1' && isalpha((unsigned char)period.text[1]);
	struct unit_text out = rate->unit == UNIT_BYTES ? bytes_text(value, rate->in_bits)
							: decimal(value, "", "");
	size_t used = strlen(out.text);

	if (rate->count && !(rate->in_bits && period_ns == NS_PER_SECOND))
		snprintf(out.text + used, sizeof(out.text) - used, "/%.24s", period.text + is_one);
	return out;
}
