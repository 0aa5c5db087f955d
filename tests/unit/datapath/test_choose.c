#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "datapath/attach/choose.h"
#include "datapath/attach/driver.h"

static struct interface devices[] = {
	{.index = 1, .name = "lo", .loopback = true},
	{.index = 2, .name = "eth0", .master = 4, .other_names = "enp1s0 left "},
	{.index = 3, .name = "eth1", .master = 4},
	{.index = 4, .name = "bond0", .kind = "bond"},
	{.index = 5, .name = "bond0.100", .kind = "vlan", .lower = 4, .master = 8},
	{.index = 6, .name = "wg0", .kind = "wireguard"},
	{.index = 7, .name = "gre1", .kind = "gre", .lower = 4},
	{.index = 8, .name = "br0", .kind = "bridge"},
	{.index = 9, .name = "tap0", .kind = "tun", .master = 8},
	{.index = 10, .name = "synthetic"},
	{.index = 11, .name = "vf", .master = 10},
	{.index = 12, .name = "bond1", .kind = "bond"},
	{.index = 13, .name = "ovs-system", .kind = "openvswitch"},
	{.index = 14, .name = "ovs0", .kind = "openvswitch"},
	{.index = 15, .name = "uplink", .master = 13},
	{.index = 16, .name = "novel", .kind = "future", .lower = 15},
};

static const interface_list present = {devices, ARRAY_SIZE(devices)};

static void a_packet_is_judged_on_one_interface(void **state)
{
	static const struct {
		char *patterns[2];
		const char *chosen;
		size_t skipped, doubts;
	} cases[] = {
		{{"[bet]*"}, "eth0 eth1 tap0 ", 4},
		{{"l*"}, "", 1, 1},
		{{"lo"}, "lo ", 0},
		{{"left"}, "eth0 ", 0},
		{{"enp*"}, "", 1, 1},
		{{"bond0"}, "eth0 eth1 ", 1},
		{{"bond1"}, "", 1},
		{{"bond0.100", "bond0"}, "eth0 eth1 ", 2},
		{{"bond0.100", "eth1"}, "eth0 eth1 ", 1},
		{{"bond0.100", "late0"}, "bond0.100 ", 1, 1},
		{{"gre1", "eth0"}, "eth0 gre1 ", 0},
		{{"br0"}, "br0 ", 0},
		{{"br0", "tap0"}, "bond0.100 tap0 ", 1},
		{{"synthetic", "vf"}, "synthetic ", 1},
		{{"vf"}, "synthetic ", 1},
		{{"ovs0", "wg0"}, "wg0 ovs0 ", 0},
		{{"ovs0", "uplink"}, "ovs0 uplink ", 0, 1},
		{{"novel", "uplink"}, "uplink novel ", 0, 1},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		string_list patterns = {(char **)cases[i].patterns, cases[i].patterns[1] ? 2 : 1};
		CLEANUP(choice_free) struct choice choice = interfaces_choose(&patterns, &present);
		char names[128] = "";

		for (size_t j = 0; j < choice.chosen.count; j++)
			sprintf(names + strlen(names), "%s ", choice.chosen.items[j].name);
		assert_string_equal(names, cases[i].chosen);
		assert_int_equal(choice.skipped.count, cases[i].skipped);
		assert_int_equal(choice.doubts.count, cases[i].doubts);
	}
}

static void packets_come_through_what_lies_below(void **state)
{
	assert_true(interface_comes_through(&present, "br0", "eth1"));
	assert_true(interface_comes_through(&present, "bond0", "bond0"));
	assert_false(interface_comes_through(&present, "bond0", "bond0.100"));
	assert_false(interface_comes_through(&present, "gre1", "eth0"));
}

static void auto_takes_xdp_only_where_any_mtu_goes_on_working(void **state)
{
	static const struct {
		struct interface interface;
		int features;
		bool takes_xdp;
	} cases[] = {
		{{.max_mtu = 9710}, DRIVER_HAS_XDP | DRIVER_MULTI_BUFFER, true},
		{{.max_mtu = 1460}, DRIVER_HAS_XDP, true},
		{{.max_mtu = 1500}, DRIVER_UNDECLARED, true},
		{{.max_mtu = 9710}, DRIVER_HAS_XDP, false},
		{{.max_mtu = 65535}, DRIVER_UNDECLARED, false},
		{{.max_mtu = 0}, DRIVER_HAS_XDP, false},
		{{.max_mtu = 1500}, 0, false},
		{{.kind = "veth"}, DRIVER_HAS_XDP | DRIVER_MULTI_BUFFER, false},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(!driver_xdp_drawback(&cases[i].interface, cases[i].features),
				 cases[i].takes_xdp);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_packet_is_judged_on_one_interface),
		cmocka_unit_test(packets_come_through_what_lies_below),
		cmocka_unit_test(auto_takes_xdp_only_where_any_mtu_goes_on_working),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
