#include "daemon/bans/group_request.h"

#include <errno.h>
#include <string.h>

#include "base/json.h"
#include "daemon/bans/listing.h"
#include "daemon/bans/named.h"
#include "daemon/control/report.h"
#include "policy/text.h"

#define MOST_WITHIN 16

static int change_bans(struct committer *committer, const struct group_member *member,
		       json_t *request, json_t **result, struct error *err)
{
	static const char *const only_root[] = {"force", "fleet", "confirm", "rule", "text"};
	CLEANUP(outcome_free) struct outcome outcome = {0};
	CLEANUP(change_free) struct change change = {0};
	int code;

	for (size_t i = 0; i < ARRAY_SIZE(only_root); i++)
		if (json_object_get(request, only_root[i]))
			return error_set(err, -EPERM, "\"%s\" is only for root", only_root[i]);
	if (json_array_size(json_object_get(request, "within")) > MOST_WITHIN)
		return error_set(err, -E2BIG, "\"within\" has at most %d prefixes", MOST_WITHIN);
	if (!json_object_get(request, "by"))
		json_object_set_new(request, "by", json_text(member->name));
	if ((code = change_read(request, &change, err)) ||
	    (code = named_ban_change(committer, &change, ORIGIN_GROUP, member->author, &outcome,
				     err)))
		return code;
	*result = json_pack("{so}", "changes", report_lines(&outcome.changes));
	return 0;
}

static int carry_out(struct committer *committer, const struct group_member *member,
		     json_t *request, json_t **result, struct error *err)
{
	const char *command = json_string_value(json_object_get(request, "command"));

	if (!command)
		return error_set(err, -EINVAL, "a request is one line of JSON, with a \"command\"");
	if (!strcmp(command, "ban") || !strcmp(command, "unban"))
		return change_bans(committer, member, request, result, err);
	if (!strcmp(command, "bans"))
		return report_bans_asked(&(struct ban_sources){.manual = &committer->bans->list},
					 request, true, result, err);
	return error_set(err, -EPERM, "this socket takes ban, unban and bans, and not %s",
			 text_quote(command).text);
}

json_t *group_request_answer(struct committer *committer, const struct group_member *member,
			     const char *line, size_t size)
{
	json_auto_t *request = json_loadb(line, size, JSON_REJECT_DUPLICATES, NULL);
	json_t *result = NULL;
	struct error err;

	if (carry_out(committer, member, request, &result, &err))
		return json_pack("{so}", "error", json_text(err.text));
	return json_pack("{so}", "result", result);
}
