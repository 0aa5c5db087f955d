#include <inttypes.h>

#include "policy/values/units.h"
#include "unit/support/check.h"

static void rates_are_exact(void **state)
{
	static const struct {
		const char *text;
		enum rate_unit unit;
		uint64_t count, period_ns;
		const char *shown;
	} cases[] = {
		{"1000/s", UNIT_PACKETS, 1000, SECOND_NS, "1000/s"},
		{"1000 / s", UNIT_PACKETS, 1000, SECOND_NS, "1000/s"},
		{"1000/sec", UNIT_PACKETS, 1000, SECOND_NS, "1000/s"},
		{"1000/Second", UNIT_PACKETS, 1000, SECOND_NS, "1000/s"},
		{"1000 packets per second", UNIT_PACKETS, 1000, SECOND_NS, "1000/s"},
		{"10 per minute", UNIT_PACKETS, 10, 60 * SECOND_NS, "10/min"},
		{"1.5k/s", UNIT_PACKETS, 1500, SECOND_NS, "1500/s"},
		{"10kpps", UNIT_PACKETS, 10000, SECOND_NS, "10000/s"},
		{"3 Mpps", UNIT_PACKETS, 3000000, SECOND_NS, "3000000/s"},
		{"100/10s", UNIT_PACKETS, 100, 10 * SECOND_NS, "100/10s"},
		{"3/0.25s", UNIT_PACKETS, 3, SECOND_NS / 4, "3/250ms"},
		{"1/hour", UNIT_PACKETS, 1, 3600 * SECOND_NS, "1/hour"},
		{"0.5/s", UNIT_PACKETS, 1, 2 * SECOND_NS, "0.5/s"},
		{"2.50/s", UNIT_PACKETS, 5, 2 * SECOND_NS, "2.5/s"},
		{"1/366days", UNIT_PACKETS, 1, 366 * DAY_NS, "1/366day"},
		{"4g/s", UNIT_PACKETS, RATE_MAX_PACKETS, SECOND_NS, "4000000000/s"},
		{"0", UNIT_PACKETS, 0, SECOND_NS, "0"},
		{"0/min", UNIT_PACKETS, 0, SECOND_NS, "0"},
		{"0mbit", UNIT_BYTES, 0, SECOND_NS, "0bit"},
		{"10 Mbit", UNIT_BYTES, 1250000, SECOND_NS, "10mbit"},
		{"10\u00a0Mbit/s", UNIT_BYTES, 1250000, SECOND_NS, "10mbit"},
		{"40.96gbit", UNIT_BYTES, 5120000000, SECOND_NS, "40.96gbit"},
		{"400gbit", UNIT_BYTES, 50000000000, SECOND_NS, "400gbit"},
		{"100bit", UNIT_BYTES, 25, 2 * SECOND_NS, "100bit"},
		{"8mbit/min", UNIT_BYTES, 1000000, 60 * SECOND_NS, "8mbit/min"},
		{"2MB/s", UNIT_BYTES, 2000000, SECOND_NS, "2MB/s"},
		{"64kB/s", UNIT_BYTES, 64000, SECOND_NS, "64KB/s"},
		{"5GiB/day", UNIT_BYTES, 5ULL << 30, DAY_NS, "5GiB/day"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct rate rate;
		struct error err;

		assert_accepted(cases[i].text, rate_parse(cases[i].text, &rate, &err), &err);
		assert_string_equal(rate_format(&rate).text, cases[i].shown);
		assert_int_equal(rate.unit, cases[i].unit);
		assert_int_equal(rate.count, cases[i].count);
		assert_int_equal(rate.period_ns, cases[i].period_ns);
	}
}

static void bad_rates_name_their_cause(void **state)
{
	static const struct refusal cases[] = {
		{"10mbps", "write mbit for bits or MB/s for bytes"},
		{"10 Mbps", "write mbit for bits or MB/s for bytes"},
		{"10mb/s", "write mbit for bits or MB/s for bytes"},
		{"1Gb/s", "write gbit for bits or GB/s for bytes"},
		{"1000", "has no period"},
		{"2MB", "has no period"},
		{"1,000/s", "has a comma"},
		{"1.000/s", "could mark thousands"},
		{"1 000/s", "separator"},
		{"1.2.3/s", "separator"},
		{"-5/s", "negative"},
		{"fast", "does not start with a number"},
		{"10 furlongs/s", "unknown unit"},
		{"10/month", "unit of time"},
		{"10/", "unit of time"},
		{"10/s burst 5", "more after its end"},
		{"10pps/min", "more after its end"},
		{"10/0s", "period from 1 ms to 366 days"},
		{"10/999us", "period from 1 ms to 366 days"},
		{"10/367day", "period from 1 ms to 366 days"},
		{"1/99999999999999999999week", "too long"},
		{"0.002/day", "slower than the limit of 1 in 366 days"},
		{"1.0001/day", "too many decimals"},
		{"4000000001/day", "limit of 4000000000 packets in a period"},
		{"4000001/ms", "limit of 4000000000 packets a second"},
		{"99999999999999999999TiB/s", "limit of 16TB"},
		{"340282366920938463463374607431768211457/s", "too many digits"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct rate rate;
		struct error err;

		assert_refused(&cases[i], rate_parse(cases[i].input, &rate, &err), &err);
	}
}

static void any_rate_reads_back_from_its_text(void **state)
{
	static const char *const units[] = {"",	 "k",  "bit", "kbit", "gibit",
					    "B", "MB", "KiB", "TiB"};
	static const char *const periods[] = {"s", "7ms", "1.5s", "min", "36h", "day"};
	uint64_t seed = 1;
	int valid = 0;

	for (int i = 0; i < 20000; i++) {
		uint64_t whole = random_below(&seed, 1ULL << random_below(&seed, 34));
		uint64_t part = random_below(&seed, 1ULL << random_below(&seed, 30));
		const char *unit = random_item(&seed, units), *period = random_item(&seed, periods);
		AUTO_FREE char *text =
			memory_format("%" PRIu64 ".%" PRIu64 "%s/%s", whole, part, unit, period);
		struct rate rate, again;
		struct error err;

		if (rate_parse(text, &rate, &err))
			continue;
		valid++;
		assert_accepted(text, rate_parse(rate_format(&rate).text, &again, &err), &err);
		assert_int_equal(again.unit, rate.unit);
		assert_int_equal(again.count, rate.count);
		assert_int_equal(again.period_ns, rate.period_ns);
		assert_int_equal(again.stretch, rate.stretch);
	}
	assert_true(valid > 2000);
}

static void sizes_are_packets_or_bytes(void **state)
{
	static const struct {
		const char *text;
		enum rate_unit unit;
		uint64_t size;
	} cases[] = {
		{"100", UNIT_PACKETS, 100},	{"5k", UNIT_PACKETS, 5000},
		{"5 packets", UNIT_PACKETS, 5}, {"1500B", UNIT_BYTES, 1500},
		{"64KB", UNIT_BYTES, 64000},	{"1.5 MiB", UNIT_BYTES, 1572864},
		{"32kbit", UNIT_BYTES, 4000},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		enum rate_unit unit;
		uint64_t size;
		struct error err;

		assert_accepted(cases[i].text, size_parse(cases[i].text, &unit, &size, &err), &err);
		assert_int_equal(unit, cases[i].unit);
		assert_int_equal(size, cases[i].size);
	}
}

static void bad_sizes_name_their_cause(void **state)
{
	static const struct refusal cases[] = {
		{"64kb", "kbit for bits or KB for bytes"},
		{"100/s", "is a rate"},
		{"1.5", "not a whole number"},
		{"4bit", "not a whole number"},
		{"17TB", "limit of 16TB"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		enum rate_unit unit;
		uint64_t size;
		struct error err;

		assert_refused(&cases[i], size_parse(cases[i].input, &unit, &size, &err), &err);
	}
}

static void durations_need_a_number_and_a_unit(void **state)
{
	static const struct refusal cases[] = {
		{"60", "unit of time"},
		{"min", "does not start with a number"},
		{"0.5ns", "whole number of nanoseconds"},
	};
	uint64_t duration_ns;
	struct error err;

	assert_int_equal(duration_parse("1.5 hours", &duration_ns, &err), 0);
	assert_int_equal(duration_ns, 5400 * SECOND_NS);
	assert_string_equal(duration_format(duration_ns).text, "90min");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(&cases[i], duration_parse(cases[i].input, &duration_ns, &err), &err);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rates_are_exact),
		cmocka_unit_test(bad_rates_name_their_cause),
		cmocka_unit_test(any_rate_reads_back_from_its_text),
		cmocka_unit_test(sizes_are_packets_or_bytes),
		cmocka_unit_test(bad_sizes_name_their_cause),
		cmocka_unit_test(durations_need_a_number_and_a_unit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
