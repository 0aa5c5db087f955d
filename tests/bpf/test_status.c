/* What `weir status` reads from the kernel when no controller answers. */
#include <errno.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mount.h>

#include <cmocka.h>

#include "support/rig.h"

static void maps_without_a_policy_are_nothing_in_force(void **state)
{
	CLEANUP(datapath_cleanup) struct datapath *starting = NULL;
	struct datapath *inspected = NULL;
	struct error err;

	rig_need_root();
	assert_int_equal(unshare(CLONE_NEWNS | CLONE_NEWNET), 0);
	assert_int_equal(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	assert_int_equal(mount("none", "/tmp", "bpf", 0, NULL), 0);
	assert_int_equal(datapath_open("/tmp", &starting, &err), 0);
	assert_int_equal(datapath_inspect("/tmp", &inspected, &err), -ENOENT);
	assert_string_equal(err.text, "no policy is in force yet");
	assert_null(inspected);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(maps_without_a_policy_are_nothing_in_force),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
