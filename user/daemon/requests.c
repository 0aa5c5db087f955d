/* What the controller does for each command of the control socket. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "daemon/control/explain.h"
#include "daemon/control/report.h"
#include "daemon/controller.h"
#include "policy/text.h"

json_t *requests_status(const struct controller *controller)
{
	json_t *status = report_status(controller->datapath, controller->instance);
	CLEANUP(strings_free) string_list degraded = {0};

	json_object_set_new(status, "fleet", controller_health(controller, &degraded));
	json_object_set_new(status, "degraded", report_lines(&degraded));
	report_history(status, &controller->history, controller->datapath);
	json_object_set_new(status, "controller",
			    json_pack("{si ss so?}", "pid", getpid(), "version", WEIR_VERSION,
				      "file",
				      controller->path ? json_text(controller->path) : NULL));
	return status;
}

static void handle_status(struct controller *controller, struct client *client,
			  const json_t *request)
{
	(void)request;
	client_answer(client, requests_status(controller));
}

static void handle_explain(struct controller *controller, struct client *client,
			   const json_t *request)
{
	struct error err;
	json_t *answer;

	if (explain_answer(controller->datapath, &controller->history.states[STATE_NOW], request,
			   &answer, &err))
		client_fail(client, &err);
	else
		client_answer(client, answer);
}

static void handle_show(struct controller *controller, struct client *client, const json_t *request)
{
	const struct policy *policy = &controller->history.states[STATE_NOW].snapshot->policy;
	AUTO_FREE char *yaml = NULL;

	if (json_is_true(json_object_get(request, "json"))) {
		client_answer(client, policy_to_json(policy));
		return;
	}
	yaml = policy_to_yaml(policy);
	client_answer(client, json_text(yaml));
}

static void handle_bans(struct controller *controller, struct client *client, const json_t *request)
{
	const struct state *now = &controller->history.states[STATE_NOW];

	(void)request;
	client_answer(client, report_bans(&now->runtime->entries, controller->datapath, NULL));
}

static void handle_top(struct controller *controller, struct client *client, const json_t *request)
{
	json_t *answer = watch_top(controller->watch, request);

	json_object_update_new(answer, requests_status(controller));
	client_answer(client, answer);
}

static void handle_monitor(struct controller *controller, struct client *client,
			   const json_t *request)
{
	watch_monitor(controller->watch, client, request);
}

/* The client knows that all is gone when its connection closes. */
static void handle_detach(struct controller *controller, struct client *client,
			  const json_t *request)
{
	(void)client, (void)request;
	controller_stop(controller, true);
}

static const struct {
	const char *command;
	void (*handle)(struct controller *controller, struct client *client, const json_t *request);
} handlers[] = {
	{"status", handle_status},   {"show", handle_show},	{"bans", handle_bans},
	{"explain", handle_explain}, {"detach", handle_detach}, {"top", handle_top},
	{"monitor", handle_monitor},
};

void requests_handle(void *context, struct client *client, const json_t *request)
{
	const char *command = json_string_value(json_object_get(request, "command"));
	CLEANUP(change_free) struct change change = {0};
	struct controller *controller = context;
	struct error err;
	int code;

	if (!controller->fleet) {
		error_set(&err, -ECANCELED, "the controller is ending; nothing was changed");
		client_fail(client, &err);
		return;
	}
	controller->untidy = true;
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
		if (!strcmp(command, handlers[i].command)) {
			handlers[i].handle(context, client, request);
			return;
		}
	}
	if ((code = change_read(request, &change, &err)) == -ENOENT)
		error_set(&err, code, "the controller, version " WEIR_VERSION ", has no command %s",
			  text_quote(command).text);
	if (code)
		client_fail(client, &err);
	else if (change.fleet)
		replicator_submit(controller, &change, client);
	else
		queue_submit(controller, &change, client);
}
