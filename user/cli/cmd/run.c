/* The commands that start and end weir: run and detach. */
#include <errno.h>

#include <fnmatch.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/bytes.h"
#include "cli/client.h"
#include "cli/cmd/inputs.h"
#include "cli/output/print.h"
#include "daemon/controller.h"
#include "daemon/instance.h"
#include "datapath/datapath.h"
#include "datapath/maps/pins.h"

#define DETACH_RETRY_US 100000
#define DETACH_TRIES	600 /* a minute */

/* Neither KEY=VALUE, nor a path or a rate that has lost its -c or its key. */
static bool names_interfaces(const char *argument)
{
	return !strpbrk(argument, "=/") && fnmatch("*.yaml", argument, 0);
}

static int trial_policy(const struct invocation *call, struct policy *policy, struct error *err)
{
	CLEANUP(bytes_free) bytes names = {0};
	size_t count = 0;
	int code;

	for (; count < call->argument_count && names_interfaces(call->arguments[count]); count++)
		bytes_format(&names, "%s%s", count ? "," : "", call->arguments[count]);
	if (call->config || !count)
		return error_set(err, ERROR_USAGE,
				 "give either a file with -c, or an interface, as in "
				 "`weir run eth0`");
	code = policy_from_arguments(names.items, call->arguments + count,
				     call->argument_count - count, policy, err);
	for (size_t i = 0; !code && i < policy->interfaces.count; i++) {
		const char *interface = policy->interfaces.items[i];

		if (!strpbrk(interface, "*?[") && !if_nametoindex(interface))
			code = error_set(err, -ENODEV, "there is no interface \"%s\"", interface);
	}
	return code;
}

int command_run(const struct invocation *call, struct error *err)
{
	CLEANUP(change_free)
	struct change first = {.kind = CHANGE_RELOAD, .is_own_file = true, .force = call->force};
	CLEANUP(policy_free) struct policy policy = {0};
	int code;

	if (!call->argument_count)
		first.path = call->config ? call->config : DEFAULT_POLICY;
	else if ((code = trial_policy(call, &policy, err)) ||
		 (code = snapshot_make(&policy, NULL, &first.snapshot, err)))
		return code;

	free(caller_ssh_connection(&first.session));
	return controller_run(call->instance, &first, err);
}

int command_detach(const struct invocation *call, struct error *err)
{
	json_auto_t *result = NULL;
	AUTO_FREE char *pins = NULL;
	AUTO_CLOSE int lock = -EBUSY;
	bool found = false;
	int code;

	/* A controller that is starting has the lock, and does not listen yet. */
	for (int tries = 0; lock == -EBUSY && tries < DETACH_TRIES; tries++) {
		code = client_ask(call, json_object(), &result, err);
		if (code != ERROR_NO_ANSWER && code != ERROR_NO_CONTROLLER)
			return code;
		found |= code == ERROR_NO_ANSWER;
		if ((lock = instance_lock(call->instance, err)) == -EBUSY)
			usleep(DETACH_RETRY_US);
	}
	if (lock < 0)
		return lock;
	code = pins_locate(call->instance, false, &pins, err);
	if (!code)
		datapath_remove(pins);
	instance_tidy(call->instance);
	if (code && code != -ENOENT)
		return code;

	found |= !code;
	result = json_pack("{sb}", "detached", found);
	if (call->json)
		print_json(result);
	else
		puts(found ? "detached" : "nothing was attached");
	return 0;
}
