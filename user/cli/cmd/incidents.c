/* `weir incidents`: asks the controller for all incidents or for one, and saves its samples. */
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "capture/writer.h"
#include "cli/client.h"
#include "cli/cmd/all_hosts.h"
#include "cli/output/print.h"
#include "policy/values/units.h"

static int save_samples(const char *path, const json_t *incident, struct error *err)
{
	const json_t *frames = json_object_get(incident, "frames");
	CLEANUP(dump_close) struct dump dump = {0};
	int code;

	if (!json_array_size(frames))
		return error_set(err, -ENOENT, "incident %" PRIu64 " has no samples",
				 number_at(incident, "id"));
	code = dump_open(&dump, path, err);
	for (size_t i = 0; !code && i < json_array_size(frames); i++) {
		const json_t *frame = json_array_get(frames, i);

		code = dump_add(&dump, frame, real_at(frame, "time"), err);
	}
	if (!code)
		log_line("saved %zu samples in %s", json_array_size(frames), path);
	return code;
}

static void print_list(const json_t *report)
{
	print_incidents(json_object_get(report, "incidents"));
}

int command_incidents(const struct invocation *call, struct error *err)
{
	json_auto_t *answer = NULL;
	uint64_t id = 0;
	int code;

	if (call->argument_count && count_parse(call->arguments[0], 1, UINT32_MAX, &id, err))
		return error_wrap(err, ERROR_USAGE, "an incident's ID");
	if (call->pcap && !id)
		return error_set(err, ERROR_USAGE,
				 "--pcap needs an incident's ID; `weir incidents` lists them");
	if (call->pcap && !strcmp(call->pcap, "-"))
		return error_set(err, ERROR_USAGE,
				 "--pcap takes a file, since the report goes to standard output");
	if (call->fleet && id)
		return error_set(err, ERROR_USAGE,
				 "an incident's ID is its host's own; ask there, without --fleet");
	if (call->fleet)
		return show_all_hosts(call, print_list, err);
	code = client_ask(call, id ? json_pack("{sI}", "id", (json_int_t)id) : json_object(),
			  &answer, err);
	if (code || (call->pcap && (code = save_samples(call->pcap, answer, err))))
		return code;
	json_object_del(answer, "frames");
	if (call->json)
		print_json(answer);
	else if (id)
		print_incident(answer);
	else
		print_list(answer);
	return 0;
}
