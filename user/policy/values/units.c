#include "policy/values/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "policy/text.h"
#include "policy/values/units_private.h"

#define MAX_DIGITS 20 /* times the largest unit, this still fits a wide */

enum measure {
	MEASURE_NUMBER,
	MEASURE_PACKETS,
	MEASURE_PACKETS_A_SECOND,
	MEASURE_BITS,
	MEASURE_BYTES,
};

/* A number with its unit. The value of bits is in bytes. */
struct amount {
	struct fraction value;
	enum measure measure;
};

/* `whole` is for messages; `at` is what is left to read. */
struct scanner {
	const char *whole;
	const char *at;
	const char *examples;
	struct error *err;
};

struct token {
	char text[24];
};

static const struct {
	const char *names[6];
	enum measure measure;
} measures[] = {
	{{""}, MEASURE_NUMBER},
	{{"p", "pkt", "pkts", "packet", "packets"}, MEASURE_PACKETS},
	{{"pps"}, MEASURE_PACKETS_A_SECOND},
	{{"bit", "bits"}, MEASURE_BITS},
	{{"B", "byte", "bytes"}, MEASURE_BYTES},
};

static bool is_among(const char *name, const char *const *names)
{
	for (; *names; names++)
		if (!strcasecmp(name, *names))
			return true;
	return false;
}

static struct fraction reduced(struct fraction value)
{
	wide a = value.bottom, b = value.top;

	while (b) {
		wide rest = a % b;

		a = b;
		b = rest;
	}
	return (struct fraction){value.top / a, value.bottom / a};
}

static int refuse(const struct scanner *in, const char *why)
{
	error_set(in->err, -EINVAL, "%s %s", text_quote(in->whole).text, why);
	return -EINVAL;
}

static int refuse_form(const struct scanner *in, const char *why)
{
	error_set(in->err, -EINVAL, "%s %s; write it like %s", text_quote(in->whole).text, why,
		  in->examples);
	return -EINVAL;
}

/* Text pasted from a page often has a no-break space between a number and its unit. */
static void skip_space(struct scanner *in)
{
	for (;;) {
		if (isspace((unsigned char)*in->at))
			in->at++;
		else if (!strncmp(in->at, "\u00a0", 2))
			in->at += 2;
		else
			return;
	}
}

static bool starts_number(const char *text)
{
	return isdigit((unsigned char)text[text[0] == '.']);
}

static struct token read_word(struct scanner *in)
{
	struct token word = {""};

	skip_space(in);
	for (size_t i = 0; isalpha((unsigned char)*in->at) && i + 1 < sizeof(word.text); i++)
		word.text[i] = *in->at++;
	skip_space(in);
	return word;
}

/* Takes "/" or "per". */
static bool read_per(struct scanner *in)
{
	struct scanner ahead = *in;

	if (*in->at == '/')
		ahead.at++;
	else if (strcasecmp(read_word(&ahead).text, "per") != 0)
		return false;
	*in = ahead;
	return true;
}

/* Leaves the fraction as it was written, over a power of ten. */
static int read_number(struct scanner *in, struct fraction *number)
{
	bool in_decimals = false;
	int digits = 0;

	*number = (struct fraction){0, 1};
	skip_space(in);
	if (*in->at == '-')
		return refuse(in, "is negative");
	if (!starts_number(in->at))
		return refuse_form(in, "does not start with a number");
	for (; starts_number(in->at) && !(in_decimals && *in->at == '.'); in->at++) {
		if (*in->at == '.') {
			in_decimals = true;
			continue;
		}
		if (++digits > MAX_DIGITS)
			return refuse(in, "has too many digits");
		number->top = number->top * 10 + (unsigned char)(*in->at - '0');
		number->bottom *= in_decimals ? 10 : 1;
	}
	if (*in->at == ',' && isdigit((unsigned char)in->at[1]))
		return refuse(in, "has a comma, which could mark thousands or decimals; "
				  "write 1000 or 1.5");
	if (*in->at && strchr("._' ", *in->at) && isdigit((unsigned char)in->at[1]))
		return refuse(in, "has a separator between its digits; leave it out");
	return 0;
}

static int refuse_bits_or_bytes(const struct scanner *in, const struct multiple *multiple,
				bool is_rate)
{
	error_set(in->err, -EINVAL,
		  "%s means bytes to tc and bits to most people; "
		  "write %sbit for bits or %sB%s for bytes",
		  text_quote(in->whole).text, multiple->name, multiple->for_bytes,
		  is_rate ? "/s" : "");
	return -EINVAL;
}

static int read_unit(struct scanner *in, struct amount *amount)
{
	struct scanner ahead = *in;
	struct token word = {""};

	if (!read_per(&ahead))
		word = read_word(in);
	for (size_t i = 0; i < ARRAY_SIZE(multiples); i++) {
		size_t size = strlen(multiples[i].name);
		const char *rest = word.text + size;

		if (strncasecmp(word.text, multiples[i].name, size) != 0)
			continue;
		if (!strcmp(rest, "b") || !strcasecmp(rest, "bps"))
			return refuse_bits_or_bytes(in, &multiples[i], rest[1] || *in->at);
		for (size_t j = 0; j < ARRAY_SIZE(measures); j++) {
			if (!is_among(rest, measures[j].names))
				continue;
			amount->measure = measures[j].measure;
			amount->value.top *= multiples[i].factor;
			amount->value.bottom *= amount->measure == MEASURE_BITS ? 8 : 1;
			return 0;
		}
	}
	return refuse_form(in, "has an unknown unit");
}

static int read_amount(struct scanner *in, struct amount *amount)
{
	struct fraction written;
	int result = read_number(in, &written);

	*amount = (struct amount){.value = written};
	if (!result)
		result = read_unit(in, amount);
	if (result)
		return result;
	/* Nobody writes one and a half packets as 1.500, but much of Europe writes 1500 so. */
	if (amount->measure < MEASURE_BITS && amount->value.top == written.top &&
	    written.bottom == 1000 && written.top >= 1000 && written.top % 10 == 0)
		return refuse(in, "has a point that could mark thousands or decimals; "
				  "write 1000 or 1.5");
	amount->value = reduced(amount->value);
	return 0;
}

static int read_end(const struct scanner *in)
{
	return *in->at ? refuse_form(in, "has more after its end") : 0;
}

/* The number may be left out, as in the "s" of "10/s". */
static int read_time(struct scanner *in, uint64_t *time_ns)
{
	struct fraction number = {1, 1};
	struct token word;

	skip_space(in);
	if (starts_number(in->at) && read_number(in, &number))
		return -EINVAL;
	word = read_word(in);
	for (size_t i = 0; i < ARRAY_SIZE(time_units); i++) {
		if (!is_among(word.text, time_units[i].names))
			continue;
		number.top *= time_units[i].length_ns;
		if (number.top % number.bottom)
			return refuse(in, "is not a whole number of nanoseconds");
		if (number.top / number.bottom > UINT64_MAX)
			return refuse(in, "is too long a time");
		*time_ns = (uint64_t)(number.top / number.bottom);
		return read_end(in);
	}
	return refuse(in, "needs a unit of time: ms, s, min, hour, day or week");
}

static enum rate_unit unit_of(const struct amount *amount)
{
	return amount->measure >= MEASURE_BITS ? UNIT_BYTES : UNIT_PACKETS;
}

static uint64_t most_of(enum rate_unit unit)
{
	return unit == UNIT_BYTES ? RATE_MAX_BYTES : RATE_MAX_PACKETS;
}

static int refuse_excess(const struct scanner *in, enum rate_unit unit, const char *where)
{
	return error_set(in->err, -EINVAL, "%s is more than the limit of %s%s%s",
			 text_quote(in->whole).text, size_format(unit, most_of(unit)).text,
			 unit == UNIT_PACKETS ? " packets" : "", where);
}

int count_parse(const char *text, uint64_t least, uint64_t most, uint64_t *count, struct error *err)
{
	struct scanner in = {text, text, "65536 or 100k", err};
	struct amount amount;

	if (read_amount(&in, &amount) || read_end(&in))
		return -EINVAL;
	if (amount.measure != MEASURE_NUMBER || amount.value.bottom != 1 ||
	    amount.value.top < least || amount.value.top > most)
		return error_set(err, -EINVAL,
				 "%s is not a whole number from %" PRIu64 " to %" PRIu64,
				 text_quote(text).text, least, most);
	*count = (uint64_t)amount.value.top;
	return 0;
}

int size_parse(const char *text, enum rate_unit *unit, uint64_t *size, struct error *err)
{
	struct scanner in = {text, text, "100 (packets) or 64KB", err};
	struct amount amount;

	if (read_amount(&in, &amount))
		return -EINVAL;
	if (amount.measure == MEASURE_PACKETS_A_SECOND || read_per(&in))
		return refuse_form(&in, "is a rate, not an amount");
	if (read_end(&in))
		return -EINVAL;
	if (amount.value.bottom != 1)
		return refuse(&in, "is not a whole number of packets or bytes");
	if (amount.value.top > most_of(unit_of(&amount)))
		return refuse_excess(&in, unit_of(&amount), "");
	*unit = unit_of(&amount);
	*size = (uint64_t)amount.value.top;
	return 0;
}

int duration_parse(const char *text, uint64_t *duration_ns, struct error *err)
{
	struct scanner in = {text, text, "30s or 10min", err};

	skip_space(&in);
	if (!starts_number(in.at))
		return refuse_form(&in, "does not start with a number");
	return read_time(&in, duration_ns);
}

static int read_period(struct scanner *in, const struct amount *amount, uint64_t *period_ns)
{
	*period_ns = NS_PER_SECOND;
	if (amount->measure != MEASURE_PACKETS_A_SECOND && read_per(in))
		return read_time(in, period_ns);
	if (read_end(in))
		return -EINVAL;
	if (amount->measure == MEASURE_PACKETS_A_SECOND || amount->measure == MEASURE_BITS ||
	    !amount->value.top)
		return 0;
	return refuse(in, "has no period; add one, such as /s or /min");
}

int rate_parse(const char *text, struct rate *rate, struct error *err)
{
	struct scanner in = {text, text, "1000/s, 10/min, 10mbit or 2MB/s", err};
	struct amount amount;
	enum rate_unit unit;
	uint64_t period_ns;
	wide count, span_ns;

	if (read_amount(&in, &amount) || read_period(&in, &amount, &period_ns))
		return -EINVAL;
	if (period_ns < RATE_MIN_PERIOD_NS || period_ns > RATE_MAX_PERIOD_NS)
		return refuse(&in, "needs a period from 1 ms to 366 days");
	unit = unit_of(&amount);
	count = amount.value.top;
	span_ns = amount.value.bottom * period_ns;
	if (count / amount.value.bottom > most_of(unit))
		return refuse_excess(&in, unit, " in a period");
	if (count && (span_ns - 1) / count >= RATE_MAX_PERIOD_NS)
		return refuse(&in, "is slower than the limit of 1 in 366 days");
	if (count > most_of(unit) || span_ns > RATE_MAX_PERIOD_NS)
		return refuse(&in, "has too many decimals to be kept exactly; round it");
	if (count * NS_PER_SECOND > most_of(unit) * span_ns)
		return refuse_excess(&in, unit, " a second");
	*rate = (struct rate){
		.unit = unit,
		.count = (uint64_t)count,
		.period_ns = count ? (uint64_t)span_ns : NS_PER_SECOND,
		.stretch = (uint64_t)amount.value.bottom,
		.in_bits = amount.measure == MEASURE_BITS,
	};
	return 0;
}

/* The whole packets or bytes in one period as it was written: 2 for 2.5/s. */
static uint64_t rate_per_period(const struct rate *rate)
{
	return rate->count / stretch_of(rate);
}

uint64_t rate_default_burst(const struct rate *rate)
{
	return rate_per_period(rate) ? rate_per_period(rate) : rate->count > 0;
}

bool rate_equal(const struct rate *a, const struct rate *b)
{
	if (!a->count || !b->count)
		return a->count == b->count;
	return a->unit == b->unit && a->count == b->count && a->period_ns == b->period_ns &&
	       stretch_of(a) == stretch_of(b);
}
