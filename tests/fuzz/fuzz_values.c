/* The arguments of `weir run IFACE`: a KEY=VALUE on each line. */
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(strings_free) string_list lines = fuzz_lines(data, size);
	CLEANUP(policy_free) struct policy policy = {0};
	struct error err = {""};

	if (!fuzz_check_error(
		    policy_from_arguments("eth0", lines.items, lines.count, &policy, &err), &err))
		fuzz_check_policy(&policy);
	return 0;
}
