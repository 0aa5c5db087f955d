/* What the controller does for each command of the control socket. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "daemon/controller.h"
#include "daemon/report.h"

static void handle_status(struct controller *controller, struct client *client,
			  const json_t *request)
{
	json_t *status = report_status(controller->datapath, controller->instance);

	(void)request;
	json_object_set_new(status, "controller",
			    json_pack("{si ss so?}", "pid", getpid(), "version", WEIR_VERSION,
				      "file",
				      controller->path ? json_text(controller->path) : NULL));
	client_answer(client, status);
}

static void handle_show(struct controller *controller, struct client *client, const json_t *request)
{
	AUTO_FREE char *yaml = NULL;

	if (json_is_true(json_object_get(request, "json"))) {
		client_answer(client, policy_to_json(&controller->policy));
		return;
	}
	yaml = policy_to_yaml(&controller->policy);
	client_answer(client, json_text(yaml));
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
	{"status", handle_status},
	{"show", handle_show},
	{"detach", handle_detach},
};

void requests_handle(void *context, struct client *client, const json_t *request)
{
	const char *command = json_string_value(json_object_get(request, "command"));
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
		if (!strcmp(command, handlers[i].command)) {
			handlers[i].handle(context, client, request);
			return;
		}
	}
	error_set(&err, -EINVAL,
		  "the controller, version " WEIR_VERSION ", has no command \"%.40s\"", command);
	client_fail(client, &err);
}
