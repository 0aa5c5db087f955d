/* The commands that change something. Each becomes a request, which the controller checks. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/cmd/inputs.h"
#include "cli/output/print.h"
#include "daemon/control/control.h"

static void put_text(json_t *request, const char *name, const char *text)
{
	if (text)
		json_object_set_new(request, name, json_text(text));
}

static json_t *arguments_from(const struct invocation *call, size_t first)
{
	json_t *array = json_array();

	for (size_t i = first; i < call->argument_count; i++)
		json_array_append_new(array, json_text(call->arguments[i]));
	return array;
}

int change_send(const struct invocation *call, json_t *request, const bytes *text, json_t **outcome,
		struct error *err)
{
	AUTO_FREE char *connection =
		call->can_force ? caller_ssh_connection(&(struct ssh_session){0}) : NULL;

	put_text(request, "source", call->source);
	put_text(request, "for", call->duration);
	put_text(request, "confirm", call->confirm);
	put_text(request, "by", call->by);
	put_text(request, "reason", call->reason);
	if (call->fleet)
		json_object_set_new(request, "fleet", json_true());
	if (call->if_there)
		json_object_set_new(request, "if_there", json_true());
	if (call->dry_run)
		json_object_set_new(request, "dry_run", json_true());
	if (call->force)
		json_object_set_new(request, "force", json_true());
	else
		put_text(request, "peer", connection);
	return client_send(call, request, text, outcome, err);
}

int change_submit(const struct invocation *call, json_t *request, const bytes *text,
		  struct error *err)
{
	json_auto_t *outcome = NULL;
	int code = change_send(call, request, text, &outcome, err);

	if (code)
		return code;
	if (call->json)
		print_json(outcome);
	else if (!call->quiet)
		print_outcome(outcome);
	return 0;
}

int command_on_rule(const struct invocation *call, struct error *err)
{
	AUTO_FREE char *folder = get_current_dir_name();
	json_t *request = json_object();

	if (call->argument_count)
		put_text(request, "rule", call->arguments[0]);
	if (call->argument_count > 1) {
		json_object_set_new(request, "arguments", arguments_from(call, 1));
		put_text(request, "folder", folder);
	}
	return change_submit(call, request, NULL, err);
}

int command_pause(const struct invocation *call, struct error *err)
{
	if (!call->duration)
		return error_set(err, ERROR_USAGE, "pause needs an end, such as --for 5m");
	return command_on_rule(call, err);
}

int command_undo(const struct invocation *call, struct error *err)
{
	if (!call->argument_count && call->fleet && call->confirm)
		return error_set(err, ERROR_USAGE, "undo --fleet takes --confirm only with a rule");
	return command_on_rule(call, err);
}

int command_apply(const struct invocation *call, struct error *err)
{
	AUTO_FREE char *folder = get_current_dir_name(), *absolute = NULL, *base = NULL;
	CLEANUP(bytes_free) bytes text = {0};
	const char *name;
	int code = read_policy_text(call->arguments[0], &text, &name, err);
	json_t *request;

	if (code || (code = read_base(call, &base, err)))
		return code;
	if (*name != '/')
		name = absolute = memory_format("%s/%s", folder ? folder : "", name);
	request = json_pack("{so}", "path", json_text(name));
	put_text(request, "base", base);
	return change_submit(call, request, &text, err);
}
