/* weir top: live on a terminal, or else one snapshot. */
#include <locale.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/cmd/inputs.h"
#include "cli/output/print.h"
#include "cli/top/top.h"

#define MEASURE_NS    (2 * NS_PER_SECOND)
#define PRINTED_WIDTH 400
#define PRINTED_ROWS  48 /* besides the rules */

/* Sampling stops soon after the last request, so it asks each second. */
static int print_snapshot(struct top *top, uint64_t duration_ns, struct error *err)
{
	CLEANUP(canvas_free) struct canvas canvas = {0};
	size_t rules;

	for (uint64_t end_ns = top->since_ns + duration_ns, left_ns = 1; left_ns;) {
		uint64_t now_ns = boot_ns(), wait_ns;
		int code;

		left_ns = end_ns > now_ns ? MIN(end_ns - now_ns, duration_ns) : 0;
		wait_ns = MIN(left_ns, NS_PER_SECOND);
		left_ns -= wait_ns;
		usleep((useconds_t)(wait_ns / 1000));
		if ((code = top_refresh(top, !left_ns, err)))
			return code;
	}
	if (top->call->json) {
		print_json(top->snapshot);
		return 0;
	}
	rules = json_array_size(json_object_get(top->snapshot, "rules"));
	canvas = canvas_make(PRINTED_WIDTH, PRINTED_ROWS + (int)rules);
	top_draw(top, &canvas);
	canvas_print(&canvas);
	return 0;
}

static void top_free(struct top *top)
{
	json_decref(top->snapshot);
	json_decref(top->baseline);
	json_decref(top->history);
}

int command_top(const struct invocation *call, struct error *err)
{
	CLEANUP(top_free) struct top top = {.call = call, .snapshot = json_object()};
	uint64_t duration_ns = MEASURE_NS;
	int code;

	setlocale(LC_CTYPE, "");
	if ((code = read_for(call, &duration_ns, err)) || (code = top_refresh(&top, true, err)))
		return code;
	top.is_live =
		!call->json && !call->duration && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
	return top.is_live ? top_show(&top, err) : print_snapshot(&top, duration_ns, err);
}
