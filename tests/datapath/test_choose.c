#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "datapath/attach/choose.h"

static struct interface devices[] = {
	{.index = 1, .name = "lo", .loopback = true},  {.index = 2, .name = "eth0", .master = 4},
	{.index = 3, .name = "eth1", .master = 4},     {.index = 4, .name = "bond0"},
	{.index = 5, .name = "bond0.100", .lower = 4}, {.index = 6, .name = "wg0"},
};

static void a_packet_is_judged_on_one_interface(void **state)
{
	static const struct {
		char *patterns[2];
		const char *chosen;
		size_t skipped;
	} cases[] = {
		{{"*"}, "eth0 eth1 wg0 ", 2},
		{{"l*"}, "", 1},
		{{"lo"}, "lo ", 0},
		{{"bond0.100", "bond0"}, "bond0 ", 1},
		{{"bond0.100", "eth1"}, "eth1 ", 1},
		{{"bond0.100", "late0"}, "bond0.100 ", 1},
	};
	const interface_list present = {devices, ARRAY_SIZE(devices)};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		string_list patterns = {(char **)cases[i].patterns, cases[i].patterns[1] ? 2 : 1};
		interface_list chosen = {0};
		skipped_list skipped = {0};
		char names[128] = "";

		interfaces_choose(&patterns, &present, &chosen, &skipped);
		for (size_t j = 0; j < chosen.count; j++)
			sprintf(names + strlen(names), "%s ", chosen.items[j].name);
		assert_string_equal(names, cases[i].chosen);
		assert_int_equal(skipped.count, cases[i].skipped);
		free(chosen.items);
		free(skipped.items);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(a_packet_is_judged_on_one_interface)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
