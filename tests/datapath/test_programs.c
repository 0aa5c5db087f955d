#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "support/random.h"
#include "support/rig.h"

#define ALL_FEATURES ((FEATURE_LAST << 1) - 1)

static void load(const struct datapath *datapath, uint64_t features)
{
	CLEANUP(programs_close) struct programs programs = programs_for(&datapath->maps, features);
	struct error err;

	for (enum program_id id = 0; id < PROGRAM_CHORE; id++)
		if (programs_get(&programs, id, &err) < 0)
			fail_msg("features %#llx, program %d: %s", (unsigned long long)features, id,
				 err.text);
}

/* Features only add code, so the verifier has most to do with all of them. */
static void the_verifier_takes_every_mix_of_features(void **state)
{
	uint64_t seed = 0;
	struct rig rig;

	rig_open(&rig, "rules: []", 0);
	load(rig.datapath, 0);
	load(rig.datapath, ALL_FEATURES);
	load(rig.datapath, ALL_FEATURES & ~FEATURE_REPLAY);
	for (int i = 0; i < 3; i++)
		load(rig.datapath, random_next(&seed) & ALL_FEATURES);
	datapath_close(rig.datapath);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_verifier_takes_every_mix_of_features)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
