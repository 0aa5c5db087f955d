/* The commands that change nothing: check, status and show. */
#include <errno.h>

#include "base/log.h"
#include "cli/client.h"
#include "cli/cmd/all_hosts.h"
#include "cli/cmd/inputs.h"
#include "cli/output/print.h"
#include "daemon/control/control.h"
#include "daemon/control/report.h"
#include "datapath/compile/classify.h"
#include "datapath/maps/pins.h"

#define STATUS_PATIENCE_S 10

int command_check(const struct invocation *call, struct error *err)
{
	CLEANUP(policy_free) struct policy policy = {0};
	CLEANUP(lists_free) list_set lists = {0};
	const char *path = call->argument_count ? call->arguments[0] : call->config;
	json_auto_t *result = NULL;
	int code;

	if (call->argument_count && call->config)
		return error_set(err, ERROR_USAGE, "check takes one file, with or without -c");
	path = path ?: DEFAULT_POLICY;
	if (!(code = read_policy(call, path, &policy, err)) &&
	    (code = classify_check(&policy, err)))
		error_wrap(err, code, "%s", path);
	if (!code)
		code = read_lists(&policy, &lists, err);
	if (call->json) {
		result = code ? json_pack("{sb so}", "valid", false, "error", json_text(err->text))
			      : json_pack("{sb sI so}", "valid", true, "rules",
					  (json_int_t)policy.rules.count, "lists",
					  report_lists(&lists));
		print_json(result);
	} else if (!code) {
		printf("valid: %zu rule%s\n", policy.rules.count,
		       policy.rules.count == 1 ? "" : "s");
		result = report_lists(&lists);
		print_lists(result);
	}
	return code;
}

/* What the kernel enforces by itself. `err` says why no controller answers, and is kept. */
static json_t *status_without_controller(const char *instance, struct error *err)
{
	CLEANUP(datapath_cleanup) struct datapath *datapath = NULL;
	AUTO_FREE char *pins = NULL;
	struct error cause;
	int code = pins_locate(instance, false, &pins, &cause);

	if (!code && !(code = datapath_inspect(pins, &datapath, &cause)))
		return report_status(datapath, instance);
	if (code != -ENOENT)
		*err = cause;
	else if (pins && datapath_is_attached(pins))
		error_wrap(err, code, "another release of weir left its limits in force");
	return NULL;
}

int command_status(const struct invocation *call, struct error *err)
{
	json_auto_t *status = NULL;
	struct invocation brief = *call;
	int code;

	brief.patience_s = STATUS_PATIENCE_S;
	if (call->fleet)
		return show_all_hosts(&brief, NULL, err);
	code = client_ask(&brief, json_object(), &status, err);
	if (code == ERROR_NO_CONTROLLER || code == ERROR_SILENT)
		status = status_without_controller(call->instance, err);
	if (code == ERROR_NO_CONTROLLER && !status && call->json)
		status = json_pack("{ss sn s[] s[]}", "instance", call->instance, "controller",
				   "interfaces", "rules");
	if (status && call->json)
		print_json(status);
	else if (status)
		print_status(status);
	return code;
}

int command_show(const struct invocation *call, struct error *err)
{
	json_auto_t *policy = NULL;
	int code = client_ask(call, json_pack("{sb}", "json", call->json), &policy, err);

	if (!code && call->json)
		print_json(policy);
	else if (!code)
		fputs(json_string_value(policy), stdout);
	return code;
}
