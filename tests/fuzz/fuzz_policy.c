/* A policy file, and the same text as a drop-in. */
#include "support/fuzz.h"

#include <stdlib.h>
#include <string.h>

static void check(const char *text, size_t size)
{
	AUTO_FREE char *path = memory_format("%s/p.yaml", fuzz_folder());
	CLEANUP(policy_free) struct policy policy = {0};
	struct error err = {""};

	if (!fuzz_check_error(policy_parse(text, size, path, &policy, &err), &err))
		fuzz_check_policy(&policy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char including[] =
		"{include: '*.yaml', deny-files: a, rules: {name: a, rate: 1/s}}";

	free(fuzz_write("drop-in.yaml", data, size));
	check((const char *)data, size);
	check(including, strlen(including));
	return 0;
}
