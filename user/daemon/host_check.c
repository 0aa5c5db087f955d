#include "daemon/host_check.h"

#include <errno.h>
#include <string.h>

#include "base/bytes.h"

/* BPF programs read the machine's boot clock, whatever time namespace the controller is in. */
static int check_clock(struct error *err)
{
	AUTO_FCLOSE FILE *file = fopen("/proc/self/timens_offsets", "re");
	char clock[16], seconds[24], nanoseconds[24];

	while (file && fscanf(file, "%15s %23s %23s", clock, seconds, nanoseconds) == 3)
		if (!strcmp(clock, "boottime") &&
		    (strcmp(seconds, "0") != 0 || strcmp(nanoseconds, "0") != 0))
			return error_set(err, -EINVAL,
					 "this time namespace shifts the boot clock, which weir "
					 "shares with the kernel; run it outside of that");
	return 0;
}

bool kernel_preempts_softirqs(const struct utsname *kernel, const char *config)
{
	return strstr(kernel->version, "PREEMPT_RT") && strverscmp(kernel->release, "6.18") >= 0 &&
	       !(config && strstr(config, "\nCONFIG_PREEMPT_RT_NEEDS_BH_LOCK=y"));
}

/* Each CPU has one scratch state, which a hook must have to itself until its packet is judged. */
static int check_preemption(struct error *err)
{
	CLEANUP(bytes_free) bytes config = {0};
	AUTO_FREE char *path = NULL;
	struct utsname kernel;

	if (uname(&kernel) || !kernel_preempts_softirqs(&kernel, NULL))
		return 0;
	path = memory_format("/boot/config-%s", kernel.release);
	if (!bytes_read_file(&config, path, SIZE_MAX) &&
	    !kernel_preempts_softirqs(&kernel, config.items))
		return 0;
	return error_set(
		err, -EOPNOTSUPP,
		"on this PREEMPT_RT kernel one packet can interrupt another on a CPU, which would "
		"mix up their verdicts; weir needs CONFIG_PREEMPT_RT_NEEDS_BH_LOCK=y in %s",
		path);
}

int host_check(struct error *err)
{
	int code = check_clock(err);

	return code ? code : check_preemption(err);
}
