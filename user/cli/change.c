/* The commands that change something. Each becomes a request, which the controller checks. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"
#include "cli/client.h"
#include "cli/print.h"
#include "daemon/control.h"
#include "policy/text.h"

bool caller_ssh_peer(struct prefix *peer)
{
	AUTO_FREE char *connection = process_inherited_variable("SSH_CONNECTION");
	struct error ignored;

	if (!connection)
		return false;
	/* It reads "ADDRESS PORT ADDRESS PORT", and a link-local address ends in %INTERFACE. */
	connection[strcspn(connection, " %")] = '\0';
	return !prefix_parse(connection, peer, &ignored);
}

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
	struct prefix peer;

	put_text(request, "source", call->source);
	put_text(request, "for", call->duration);
	put_text(request, "confirm", call->confirm);
	if (call->fleet)
		json_object_set_new(request, "fleet", json_true());
	if (call->force)
		json_object_set_new(request, "force", json_true());
	else if (call->can_force && caller_ssh_peer(&peer))
		put_text(request, "peer", prefix_format(&peer).text);
	return client_send(call, request, text, outcome, err);
}

static int submit(const struct invocation *call, json_t *request, const bytes *text,
		  struct error *err)
{
	json_auto_t *outcome = NULL;
	int code = change_send(call, request, text, &outcome, err);

	if (code)
		return code;
	if (call->json)
		print_json(outcome);
	else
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
	return submit(call, request, NULL, err);
}

int command_on_prefixes(const struct invocation *call, struct error *err)
{
	return submit(call, json_pack("{so}", "prefixes", arguments_from(call, 0)), NULL, err);
}

int command_pause(const struct invocation *call, struct error *err)
{
	if (!call->duration)
		return error_set(err, ERROR_USAGE, "pause needs an end, such as --for 5m");
	return command_on_rule(call, err);
}

int command_undo(const struct invocation *call, struct error *err)
{
	if (call->argument_count && !call->fleet)
		return error_set(err, ERROR_USAGE, "undo takes a rule only with --fleet");
	if (!call->argument_count && call->fleet && call->confirm)
		return error_set(err, ERROR_USAGE, "undo --fleet takes --confirm only with a rule");
	return command_on_rule(call, err);
}

/* What the controller calls the file. A piped policy's relative paths start where the caller is. */
static char *absolute_name(const char *path)
{
	AUTO_FREE char *folder = get_current_dir_name();

	if (!strcmp(path, "/dev/stdin") || !strncmp(path, "/dev/fd/", strlen("/dev/fd/")))
		path = "(standard input)";
	if (*path == '/')
		return memory_format("%s", path);
	return memory_format("%s/%s", folder ? folder : "", path);
}

int command_apply(const struct invocation *call, struct error *err)
{
	const char *path = strcmp(call->arguments[0], "-") ? call->arguments[0] : "/dev/stdin";
	AUTO_FREE char *name = absolute_name(path);
	CLEANUP(bytes_free) bytes text = {0};
	int code = bytes_read_file(&text, path, POLICY_MAX_BYTES + 1);

	if (code)
		return error_system(err, code, "%s", text_show(path).text);
	if (text.count > POLICY_MAX_BYTES)
		return error_set(err, -E2BIG, "%s: a policy is at most 16 MiB",
				 text_show(path).text);
	return submit(call, json_pack("{so}", "path", json_text(name)), &text, err);
}
