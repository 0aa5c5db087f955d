#include "store/clock_anchor.h"

#include <string.h>

#include "base/clock.h"
#include "datapath/runtime.h"

const struct stored_field anchor_fields[] = {
	STORED(struct clock_anchor, boot_id, "boot_id", STORED_TEXT),
	STORED(struct clock_anchor, boot_ns, "boot_ns", STORED_NUMBER),
	STORED(struct clock_anchor, utc_ns, "utc_ns", STORED_NUMBER),
	{0},
};

struct clock_anchor anchor_now(void)
{
	AUTO_FCLOSE FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	struct clock_anchor anchor = {.boot_ns = boot_ns(), .utc_ns = utc_ns()};

	if (file && fgets(anchor.boot_id, sizeof(anchor.boot_id), file))
		anchor.boot_id[strcspn(anchor.boot_id, "\n")] = '\0';
	return anchor;
}

bool anchor_is_same_boot(const struct clock_anchor *then, const struct clock_anchor *now)
{
	return *now->boot_id && !strcmp(then->boot_id, now->boot_id);
}

uint64_t anchor_passed_ns(const struct clock_anchor *then, const struct clock_anchor *now)
{
	if (anchor_is_same_boot(then, now))
		return now->boot_ns - then->boot_ns;
	/* A machine may wake with its clock in the past. */
	return now->utc_ns > then->utc_ns ? now->utc_ns - then->utc_ns : 0;
}

uint64_t anchor_translate(const struct clock_anchor *then, const struct clock_anchor *now,
			  uint64_t time_ns)
{
	uint64_t passed_ns = anchor_passed_ns(then, now);

	if (time_ns == FOREVER_NS || anchor_is_same_boot(then, now))
		return time_ns;
	if (time_ns <= then->boot_ns + passed_ns)
		return 0;
	return now->boot_ns + (time_ns - then->boot_ns - passed_ns);
}
