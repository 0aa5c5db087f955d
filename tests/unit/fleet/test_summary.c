/* A summary always fits its limit, and says what it has cut. */
#include "unit/support/check.h"

#include <string.h>

#include "base/json.h"
#include "fleet/summaries/summary.h"

static void long_reports_are_cut_to_fit(void **state)
{
	static const struct {
		enum view view;
		int rows, row_bytes;
		size_t kept, first;
	} cases[] = {
		{VIEW_BANS, 100, 10, 100, 0},  {VIEW_BANS, 101, 10, 100, 0},
		{VIEW_BANS, 100, 1000, 50, 0}, {VIEW_INCIDENTS, 50, 2000, 25, 25},
		{VIEW_STATUS, 2, 70000, 0, 0},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		json_t *rows = json_array();
		json_auto_t *read = NULL;
		AUTO_FREE char *text = NULL;
		struct error err;

		for (int id = 0; id < cases[i].rows; id++)
			json_array_append_new(
				rows, json_pack("{si so}", "id", id, "text",
						json_sprintf("%*d", cases[i].row_bytes, 0)));
		text = summary_write(cases[i].view,
				     json_pack("{so s{so}}", "rows", rows, "large", "text",
					       json_sprintf("%*d", SUMMARY_MAX_BYTES, 0)));
		read = summary_read(text, strlen(text), &err);
		assert_non_null(read);
		rows = json_object_get(json_object_get(read, "report"), "rows");
		assert_int_equal(json_array_size(rows), cases[i].kept);
		assert_int_equal(number_at(json_array_get(rows, 0), "id"), cases[i].first);
		assert_int_equal(json_object_size(json_object_get(read, "cut")),
				 1 + (cases[i].kept < (size_t)cases[i].rows));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(long_reports_are_cut_to_fit)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
