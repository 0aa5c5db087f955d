/* The commands on prefixes: ban, unban, allow, unallow and bans. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/cmd/all_hosts.h"
#include "cli/cmd/inputs.h"
#include "cli/output/print.h"
#include "daemon/control/control.h"
#include "datapath/runtime.h"
#include "policy/lists/list_file.h"

/* A request on the socket of `ban-group` is one line, of at most 1 MiB. */
#define PREFIXES_A_LINE 20000

/* A "-" stands for a list on standard input. */
static int read_prefixes(const struct invocation *call, prefix_list *prefixes, struct error *err)
{
	int code = 0;

	for (size_t i = 0; !code && i < call->argument_count; i++) {

		if (strcmp(call->arguments[i], "-") != 0)
			code = prefix_parse(call->arguments[i], vector_add(prefixes), err);
		else
			code = list_input_read(&(struct list_reading){.prefixes = prefixes}, err);
	}
	if (!code && prefixes->count > MAX_BANS)
		return error_set(err, -E2BIG, "there are over %d prefixes; put them in a list file",
				 MAX_BANS);
	return code;
}

static int send_as_text(const struct invocation *call, json_t *request, const prefix_list *prefixes,
			struct error *err)
{
	CLEANUP(bytes_free) bytes text = {0};

	for (size_t i = 0; i < prefixes->count; i++) {
		struct prefix_text written = prefix_format(&prefixes->items[i]);

		bytes_add(&text, written.text, strlen(written.text));
		bytes_add(&text, "\n", 1);
	}
	if (text.count > CONTROL_MAX_TEXT_BYTES)
		return error_set(err, -E2BIG, "that is too much for one command; send it in parts");
	return change_submit(call, json_copy(request), &text, err);
}

static int send_prefixes(const struct invocation *call, json_t *request, struct error *err)
{
	CLEANUP(prefixes_free) prefix_list prefixes = {0};
	int code = read_prefixes(call, &prefixes, err);
	size_t done = 0;

	if (code)
		return code;
	if (!prefixes.count && !json_object_size(request))
		return error_set(err, -EINVAL, "standard input has no prefixes");
	if (prefixes.count > PREFIXES_A_LINE && !geteuid())
		return send_as_text(call, request, &prefixes, err);
	do {
		json_t *part = json_copy(request), *array = json_array();

		while (done < prefixes.count && json_array_size(array) < PREFIXES_A_LINE)
			json_array_append_new(
				array, json_string(prefix_format(&prefixes.items[done++]).text));
		if (prefixes.count)
			json_object_set(part, "prefixes", array);
		json_decref(array);
		code = change_submit(call, part, NULL, err);
	} while (!code && done < prefixes.count);
	return code;
}

int command_on_prefixes(const struct invocation *call, struct error *err)
{
	json_auto_t *request = json_object();

	return send_prefixes(call, request, err);
}

int command_unban(const struct invocation *call, struct error *err)
{
	json_auto_t *request = json_object();

	if (call->all && (!call->by || call->within || call->argument_count))
		return error_set(err, ERROR_USAGE, "--all goes with --by NAME, and no prefix");
	if (!call->all && !call->within && !call->argument_count)
		return error_set(err, ERROR_USAGE,
				 "unban needs prefixes, --within PREFIX, or --by NAME --all");
	if (call->all)
		json_object_set_new(request, "within", json_pack("[ss]", "0.0.0.0/0", "::/0"));
	else if (call->within)
		json_object_set_new(request, "within", json_pack("[o]", json_text(call->within)));
	return send_prefixes(call, request, err);
}

static void print_one_host(const json_t *report)
{
	print_bans_page(&(struct ban_printer){0}, report);
}

/* A page at a time, so that neither side ever holds a million rows as JSON. */
int command_bans(const struct invocation *call, struct error *err)
{
	struct ban_printer printer = {.is_json = call->json};
	json_int_t from = 0;

	if (call->fleet && call->by)
		return error_set(err, ERROR_USAGE, "bans takes --by or --fleet, and not both");
	if (call->fleet)
		return show_all_hosts(call, print_one_host, err);
	do {
		json_auto_t *page = NULL;
		int code =
			client_ask(call,
				   json_pack("{so* sI}", "by",
					     call->by ? json_text(call->by) : NULL, "from", from),
				   &page, err);

		if (code)
			return code;
		print_bans_page(&printer, page);
		from = json_integer_value(json_object_get(page, "next"));
	} while (from && !ferror(stdout));
	return 0;
}
