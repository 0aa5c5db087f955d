/* What an incident names as its target. */
#include <netinet/in.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/json.h"
#include "daemon/incidents/evidence.h"
#include "policy/prefix.h"

#define MOST_DESTINATIONS 3

static void add_packet_to(struct evidence *evidence, const char *destination)
{
	struct sample_record sample = {.weight = 1};
	struct prefix prefix;
	struct error err;

	assert_int_equal(prefix_parse(destination, &prefix, &err), 0);
	sample.event.tuple.family = prefix.family;
	sample.event.tuple.destination = prefix.address;
	sample.event.tuple.proto = IPPROTO_UDP;
	evidence_add(evidence, &sample);
}

static void the_target_is_what_most_packets_went_to(void **state)
{
	static const struct {
		const char *destinations[MOST_DESTINATIONS];
		const char *target;
	} cases[] = {
		{{"192.0.2.1", "192.0.2.1", "192.0.2.2"}, "192.0.2.1"},
		{{"192.0.2.1", "192.0.2.2", "198.51.100.1"}, "192.0.2.0/24"},
		{{"2001:db8::1", "2001:db8::1", "2001:db8::2"}, "2001:db8::1"},
		{{"2001:db8::1", "2001:db8::2", "2001:db8::3"}, "2001:db8::/64"},
		{{"2001:db8:0:1::1", "2001:db8:0:2::2", "2001:db8:0:3::3"}, ""},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct evidence *evidence = evidence_open();
		json_auto_t *report = NULL;

		for (size_t n = 0; n < MOST_DESTINATIONS; n++)
			add_packet_to(evidence, cases[i].destinations[n]);
		report = evidence_report(evidence, MOST_DESTINATIONS, 0);
		evidence_close(evidence);
		assert_string_equal(text_at(json_object_get(report, "target"), "address"),
				    cases[i].target);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_target_is_what_most_packets_went_to),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
