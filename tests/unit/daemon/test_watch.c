/* From samples to rankings and an offer; and the steering of how many samples there are. */
#include "unit/support/check.h"

#include <math.h>
#include <string.h>

#include "daemon/telemetry/offer.h"
#include "daemon/telemetry/traffic.h"
#include "daemon/telemetry/watch.h"

#define ANY (-1)

static uint32_t chance(void)
{
	static uint64_t count;

	return (uint32_t)(hash_finish(hash_finish(++count)) >> 32);
}

static struct sample_record sample_from(uint32_t source, uint32_t weight)
{
	return (struct sample_record){
		.event = {.tuple = {.source = {(uint64_t)source << 32}, .proto = 17},
			  .packet_flags = PACKET_HAS_PORTS},
		.weight = weight,
		.bytes = 60,
		.segments = 1,
		.direction = INBOUND,
	};
}

static json_t *report_since(const struct traffic *traffic, uint64_t since_ns)
{
	return traffic_report(traffic,
			      &(struct traffic_query){.since_ns = since_ns, .sort = "pps"});
}

static double pps_of(const json_t *row)
{
	return json_number_value(json_object_get(row, "pps"));
}

/* Each sends 1% of 3 Mpps, and they begin when the table is full of strangers. */
static void late_heavy_senders_are_the_only_ones_found_among_a_million(void **state)
{
	struct traffic *traffic = traffic_open(0, 1);
	json_auto_t *report = NULL;
	const json_t *row;
	size_t i;

	for (uint64_t second = 1; second <= 12; second++) {
		for (int n = 0; n < WATCH_SAMPLES_A_SECOND; n++) {
			bool heavy = second > 8 && chance() % 10 == 0;
			struct sample_record sample = sample_from(
				heavy ? 1 + chance() % 10 : 1000 + chance() % 1000000, 100);

			traffic_add(traffic, &sample);
		}
		traffic_advance(traffic, second * SECOND_NS, 1);
	}
	report = report_since(traffic, 0);
	assert_int_equal(json_array_size(json_object_get(report, "sources")), 10);
	json_array_foreach(json_object_get(report, "sources"), i, row)
		assert_float_equal(pps_of(row), 30000, 3000);
	traffic_close(traffic);
}

static void rate_allows_for_lost_samples_and_ends_with_the_window(void **state)
{
	struct traffic *traffic = traffic_open(0, 1);
	struct sample_record sample = sample_from(1, 10);
	json_auto_t *during = NULL, *since = NULL, *after = NULL;

	for (int n = 0; n < 25; n++)
		traffic_add(traffic, &sample);
	traffic_advance(traffic, SECOND_NS, 0.25);
	during = report_since(traffic, 0);
	since = report_since(traffic, SECOND_NS);
	for (uint64_t second = 2; second <= TOP_K_SLOTS; second++)
		traffic_advance(traffic, second * SECOND_NS, 1);
	after = report_since(traffic, 0);
	assert_float_equal(pps_of(json_array_get(json_object_get(during, "sources"), 0)), 1000, 1);
	assert_int_equal(json_array_size(json_object_get(since, "sources")), 0);
	assert_int_equal(json_array_size(json_object_get(after, "sources")), 0);
	traffic_close(traffic);
}

#define SPARES	   " exempt=replies,established,known"
#define CHALLENGES " action=challenge"

static const struct flood {
	int proto, syn, port, source_port, length, pps;
	struct login login;
	const char *offer;
} floods[] = {
	{17,
	 0,
	 53,
	 ANY,
	 60,
	 52000,
	 {NULL, 22},
	 "cap-udp-53 proto=udp port=53 per=total rate=5000/s exempt=replies,known" CHALLENGES},
	{17,
	 0,
	 ANY,
	 123,
	 ANY,
	 9000,
	 {NULL, 22},
	 "cap-udp-from-123 proto=udp source-port=123 per=total rate=900/s"},
	{1,
	 0,
	 ANY,
	 ANY,
	 84,
	 9000,
	 {NULL, 22},
	 "cap-icmp-length-84 proto=icmp length=84 per=total rate=900/s"},
	{6,
	 1,
	 ANY,
	 ANY,
	 ANY,
	 9000,
	 {NULL, 2222},
	 "cap-syn proto=tcp syn=true except-port=22,2222 per=total rate=900/s" SPARES CHALLENGES},
	{6,
	 1,
	 22,
	 ANY,
	 40,
	 9000,
	 {"192.0.2.7", 22},
	 "cap-syn-22 proto=tcp syn=true port=22 except=192.0.2.7 per=total rate=900/s" SPARES
		 CHALLENGES},
	{6,
	 0,
	 22,
	 ANY,
	 40,
	 9000,
	 {NULL, 22},
	 "cap-tcp-22 proto=tcp tcp-flags=no-syn port=22 per=source rate=900/s" SPARES},
	{17, 0, 53, ANY, 60, 100, {NULL, 22}, ""},
};

static uint16_t value_of(int value)
{
	return (uint16_t)(value == ANY ? chance() : value);
}

static void offer_fits_the_flood_and_spares_ssh(void **state)
{
	for (const struct flood *flood = floods; flood < floods + ARRAY_SIZE(floods); flood++) {
		struct traffic *traffic = traffic_open(0, 1);
		json_auto_t *report = NULL;
		AUTO_FREE char *offer = NULL;

		for (int n = 0; n < flood->pps; n++) {
			struct sample_record sample = sample_from(chance(), 1);

			sample.event.tuple.proto = flood->proto;
			sample.event.tuple.port = value_of(flood->port);
			sample.event.tuple.source_port = value_of(flood->source_port);
			sample.event.packet_flags |= flood->syn ? PACKET_SYN : 0;
			sample.bytes = value_of(flood->length);
			traffic_add(traffic, &sample);
		}
		traffic_advance(traffic, SECOND_NS, 1);
		report = report_since(traffic, 0);
		offer = offer_make(report, &flood->login);
		assert_string_equal(offer ? offer : "", flood->offer);
		traffic_close(traffic);
	}
}

static void steering_shares_the_budget_among_the_busy_cores(void **state)
{
	static const int busy_cores[] = {64, 1, 8, 2};
	const double jiffy_seconds = 0.004;
	double a_jiffy = 120;

	for (size_t i = 0; i < ARRAY_SIZE(busy_cores); i++) {
		for (int step = 0; step < 15; step++)
			a_jiffy = watch_steer(a_jiffy, jiffy_seconds,
					      a_jiffy * busy_cores[i] / jiffy_seconds);
		assert_float_equal(a_jiffy * busy_cores[i], 120, 1);
	}
	assert_float_equal(watch_steer(120, jiffy_seconds, 0), 120, 0.01);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(late_heavy_senders_are_the_only_ones_found_among_a_million),
		cmocka_unit_test(rate_allows_for_lost_samples_and_ends_with_the_window),
		cmocka_unit_test(offer_fits_the_flood_and_spares_ssh),
		cmocka_unit_test(steering_shares_the_budget_among_the_busy_cores),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
