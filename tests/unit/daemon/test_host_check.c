#include "daemon/host_check.h"
#include "unit/support/check.h"

static void only_a_real_time_kernel_without_the_lock_is_refused(void **state)
{
	static const struct {
		struct utsname kernel;
		const char *config;
		bool preempts;
	} cases[] = {
		{{.release = "6.18.2", .version = "#1 SMP PREEMPT_DYNAMIC"}, NULL, false},
		{{.release = "6.1.0-60-rt-amd64", .version = "#1 SMP PREEMPT_RT"}, NULL, false},
		{{.release = "6.9.1", .version = "#1 SMP PREEMPT_RT"}, NULL, false},
		{{.release = "6.18.0", .version = "#1 SMP PREEMPT_RT"}, NULL, true},
		{{.release = "7.0.1", .version = "#1 SMP PREEMPT_RT"},
		 "\n# CONFIG_PREEMPT_RT_NEEDS_BH_LOCK is not set\n",
		 true},
		{{.release = "7.0.1", .version = "#1 SMP PREEMPT_RT"},
		 "\nCONFIG_PREEMPT_RT_NEEDS_BH_LOCK=y\n",
		 false},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(kernel_preempts_softirqs(&cases[i].kernel, cases[i].config),
				 cases[i].preempts);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_real_time_kernel_without_the_lock_is_refused)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
