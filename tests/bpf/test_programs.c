/*
 * Loading is slow under emulation, so a lone feature is tried only at XDP, which has the most code.
 * With WEIR_ALL_VARIANTS set it is tried in every program, and so are many more mixes.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "support/random.h"
#include "support/rig.h"

/* What a policy cannot have without another feature. */
static const struct {
	uint64_t any_of, brings;
} implications[] = {
	{FEATURE_OVER_64_RULES, FEATURE_OVER_8_RULES},
	{FEATURE_OVER_8_RULES, FEATURE_SEVERAL_RULES},
	{FEATURE_WIDE_BANS, FEATURE_BANS},
	{FEATURE_KNOWN | FEATURE_CONNECTIONS | FEATURE_HANDSHAKES | FEATURE_CHALLENGE,
	 FEATURE_ESTABLISHED},
	{FEATURE_HEAVY_KEYS, FEATURE_FLEET},
	{FEATURE_FLEET, FEATURE_OWN_FLOWS},
	{FEATURE_INTERFACE_FILES, FEATURE_INTERFACES},
};

static uint64_t completed(uint64_t features)
{
	for (size_t i = 0; i < ARRAY_SIZE(implications); i++)
		if (features & implications[i].any_of)
			features |= implications[i].brings;
	return features;
}

/* Loads the programs from `first` to `last`, and counts those that the kernel refuses. */
static int refusals(uint64_t features, enum program_id first, enum program_id last)
{
	struct datapath *datapath;
	struct programs programs;
	struct error err;
	int count = 0;

	rig_need_root();
	if (datapath_open(NULL, &datapath, &err))
		fail_msg("%s", err.text);
	programs = programs_for(&datapath->maps, completed(features));
	for (enum program_id id = first; id <= last; id++) {
		if (programs_get(&programs, id, &err) >= 0)
			continue;
		print_error("features %#llx, program %d: %s\n",
			    (unsigned long long)programs.features, id, err.text);
		count++;
	}
	programs_close(&programs);
	datapath_close(datapath);
	return count;
}

static void loads_with_no_feature(void **state)
{
	assert_int_equal(refusals(0, PROGRAM_XDP, PROGRAM_MAINTENANCE), 0);
}

static void loads_with_each_feature(void **state)
{
	enum program_id last = getenv("WEIR_ALL_VARIANTS") ? PROGRAM_MAINTENANCE : PROGRAM_XDP;
	int count = 0;

	for (uint64_t feature = 1; feature; feature <<= 1)
		if (feature & ALL_FEATURES)
			count += refusals(feature, PROGRAM_XDP, last);
	assert_int_equal(count, 0);
}

/* Features only add code, so the verifier has most to do with all of them. */
static void loads_with_all_features(void **state)
{
	assert_int_equal(refusals(ALL_FEATURES & ~FEATURE_REPLAY, PROGRAM_XDP, PROGRAM_MAINTENANCE),
			 0);
	assert_int_equal(refusals(ALL_FEATURES, PROGRAM_XDP, PROGRAM_XDP), 0);
	assert_int_equal(refusals(COMMON_FEATURES, PROGRAM_XDP, PROGRAM_MAINTENANCE), 0);
}

static void loads_with_mixes_of_features(void **state)
{
	uint64_t seed = 0;
	int count = 0;

	for (int left = getenv("WEIR_ALL_VARIANTS") ? 24 : 2; left; left--)
		count += refusals(random_next(&seed) & ALL_FEATURES, PROGRAM_XDP,
				  PROGRAM_MAINTENANCE);
	assert_int_equal(count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(loads_with_no_feature),
		cmocka_unit_test(loads_with_each_feature),
		cmocka_unit_test(loads_with_all_features),
		cmocka_unit_test(loads_with_mixes_of_features),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
