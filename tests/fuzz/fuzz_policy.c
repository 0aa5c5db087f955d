/* A policy file. */
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(policy_free) struct policy policy = {0};
	struct error err = {""};

	if (!fuzz_check_error(policy_parse((const char *)data, size, "/p.yaml", &policy, &err),
			      &err))
		fuzz_check_policy(&policy);
	return 0;
}
