#include "policy/notify.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/text.h"
#include "policy/values/path.h"
#include "policy/values/webhook_url.h"

#define FILE_KEY "url-file"

static int read_url(const struct node *value, char **notify, struct error *err)
{
	AUTO_FREE char *copy = memory_format("%s", value->text);
	const char *text = text_trim(copy);
	struct webhook_url url;

	if (webhook_url_parse(text, &url, err))
		return -EINVAL;
	*notify = memory_format("%s", text);
	return 0;
}

static int read_notify(const struct node *value, char **notify, struct error *err)
{
	const struct node *const *pair = value->children.items;

	if (value->kind == NODE_TEXT)
		return read_url(value, notify, err);
	if (value->kind != NODE_MAPPING || value->children.count != 2 ||
	    strcmp(pair[0]->text, FILE_KEY) != 0 || !*pair[1]->text)
		return error_set(err, -EINVAL, "takes one URL, or {" FILE_KEY ": PATH}");
	if (strstr(pair[1]->text, "://"))
		return error_set(err, -EINVAL,
				 FILE_KEY " takes the path of a file that holds the URL");
	return path_absolute(pair[1]->folder, pair[1]->text, notify, err);
}

static int parse_notify(void *owner, const struct node *value, struct fault *fault)
{
	struct policy *policy = owner;

	fault->line = value->line;
	if (read_notify(value, &policy->notify, &fault->error))
		return error_wrap(&fault->error, -EINVAL, "notify");
	return 0;
}

json_t *notify_to_stored_json(const char *notify)
{
	return notify_is_file(notify) ? json_pack("{ss}", FILE_KEY, notify) : json_string(notify);
}

static json_t *format_notify(const struct key *key, const void *owner)
{
	const struct policy *policy = owner;
	struct webhook_url url;
	struct error ignored;

	(void)key;
	if (!policy->notify)
		return NULL;
	if (notify_is_file(policy->notify))
		return notify_to_stored_json(policy->notify);
	webhook_url_parse(policy->notify, &url, &ignored);
	return json_sprintf("%s%s", url.origin, url.has_secret ? WEBHOOK_HIDDEN : "");
}

static void clear_notify(const struct key *key, void *owner)
{
	struct policy *policy = owner;

	(void)key;
	free(TAKE(policy->notify));
}

const struct value_type value_notify = {
	.parse_node = parse_notify,
	.format = format_notify,
	.clear = clear_notify,
	.is_small = true,
};
