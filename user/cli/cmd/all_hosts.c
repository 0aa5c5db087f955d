#include "cli/cmd/all_hosts.h"

#include "cli/client.h"
#include "cli/output/print.h"
#include "cli/output/print_hosts.h"

int show_all_hosts(const struct invocation *call, void (*print)(const json_t *report),
		   struct error *err)
{
	json_auto_t *answer = NULL;
	int code = client_ask(call, json_pack("{sb}", "fleet", true), &answer, err);

	if (code)
		return code;
	/* A controller of 0.1.0 takes no notice of the option, and answers for itself. */
	if (!json_is_array(json_object_get(answer, "hosts")))
		return error_set(
			err, -EPROTO,
			"the controller is too old for %s --fleet; restart it to run this version",
			call->command);
	if (call->json)
		print_json(answer);
	else if (print)
		print_each_host(answer, print);
	else
		print_hosts_status(answer);
	return 0;
}
