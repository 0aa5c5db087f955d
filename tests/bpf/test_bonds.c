/* Which rules a member of a bond gets. The link is made up, so the kernel needs no bonding. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <unistd.h>

#include <bpf/bpf.h>

#include "datapath/names.h"
#include "support/rig.h"

static void member_gets_its_own_rules_and_those_of_its_bond(void **state)
{
	static const struct {
		const char *name, *group;
		uint64_t totals[3]; /* of each rule, after this packet and those above it */
	} cases[] = {
		{"eth0", "bond0", {1, 1, 1}},
		{"eth1", "bond0", {2, 1, 2}},
		{"eth0", "eth0", {2, 2, 3}},
		{"eth2", "bond1", {2, 2, 4}},
	};
	uint8_t frame[RIG_FRAME_BYTES];
	struct rig rig;

	(void)state;
	rig_open(&rig,
		 "interfaces: ['*']\nrules:\n"
		 "- {name: bond, interface: bond0, rate: 100/s}\n"
		 "- {name: member, interface: eth0, rate: 100/s}\n"
		 "- {name: any, rate: 100/s}\n",
		 0);
	rig_frame(frame, 1, 1);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame,
			    .data_size_in = sizeof(frame));

		rig.datapath->maps.global->interfaces[RIG_IFINDEX] =
			(struct interface_info){.ifindex = RIG_IFINDEX,
						.group = interface_name_hash(cases[i].group),
						.name_hash = interface_name_hash(cases[i].name)};
		assert_int_equal(bpf_prog_test_run_opts(rig.program_fd, &run), 0);
		for (size_t rule = 0; rule < ARRAY_SIZE(cases[i].totals); rule++)
			assert_int_equal(datapath_rule_counters(rig.datapath, rule).passed.packets,
					 cases[i].totals[rule]);
	}
	close(rig.program_fd);
	datapath_close(rig.datapath);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(member_gets_its_own_rules_and_those_of_its_bond),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
