/* weir suggest: a policy that would let some normal traffic through, with room to spare. */
#include "cli/cmd/suggest.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cli/output/print.h"

static void suggestion_free(struct suggestion *suggestion)
{
	advice_free(&suggestion->advice);
	survey_free(&suggestion->survey);
	free(suggestion->hosts.items);
}

static int check_arguments(const struct invocation *call, struct error *err)
{
	if (call->live ? call->argument_count > 0 : !call->argument_count)
		return error_set(err, ERROR_USAGE,
				 "suggest needs either a capture or --live IFACE");
	if (call->duration && !call->live)
		return error_set(err, ERROR_USAGE, "--for goes only with --live");
	return 0;
}

static int print_suggestion(const struct suggestion *suggestion, bool json, struct error *err)
{
	AUTO_FREE char *text = advice_to_yaml(&suggestion->advice);
	CLEANUP(policy_free) struct policy policy = {0};
	json_auto_t *report = NULL;
	int code = policy_parse(text, strlen(text), "the suggested policy", &policy, err);

	if (code)
		return code;
	if (!json) {
		fputs(text, stdout);
		return 0;
	}
	report = advice_to_json(&suggestion->advice);
	json_object_set_new(json_object_get(report, "totals"), "missed",
			    json_integer((json_int_t)suggestion->missed));
	json_object_set_new(report, "policy", policy_to_json(&policy));
	json_object_set_new(report, "text", json_string(text));
	print_json(report);
	return 0;
}

int command_suggest(const struct invocation *call, struct error *err)
{
	CLEANUP(suggestion_free) struct suggestion suggestion = {0};
	struct advice *advice = &suggestion.advice;
	int code = check_arguments(call, err);

	if (code)
		return code;
	for (size_t i = 0; i < call->hosts.count; i++)
		*vector_add(&suggestion.hosts) = call->hosts.items[i];
	advice->survey = suggestion.survey = survey_new(&suggestion.hosts);
	code = call->live ? suggest_from_interface(call, &suggestion, err)
			  : suggest_from_file(call->arguments[0], &suggestion, err);
	if (code)
		return code;
	if (advice->host_guessed)
		log_line("taking the busiest address, %s, as the host; --host names another",
			 prefix_format(suggestion.hosts.items).text);

	code = advice_make(advice, err);
	if (!code)
		code = print_suggestion(&suggestion, call->json, err);
	for (size_t i = 0; !code && i < advice->warnings.count; i++)
		log_line("warning: %s", advice->warnings.items[i]);
	return code;
}
