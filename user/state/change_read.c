/* Checks every field of a request, which may come from any program. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/text.h"
#include "policy/values/units.h"
#include "state/ban_list.h"
#include "state/change.h"

enum field_id {
	FIELD_RULE,
	FIELD_ARGUMENTS,
	FIELD_FOLDER,
	FIELD_SOURCE,
	FIELD_TIMED,
	FIELD_PREFIXES,
	FIELD_PEER,
	FIELD_FOR,
	FIELD_CONFIRM,
	FIELD_FORCE,
	FIELD_FLEET,
	FIELD_PATH,
	FIELD_BY,
	FIELD_REASON,
	FIELD_WITHIN,
	FIELD_TEXT,
	FIELD_BASE,
	FIELD_DRY_RUN,
	FIELD_IF_THERE,
	FIELD_COUNT,
};

#define HAS(field) (1u << FIELD_##field)
#define MANY	   (HAS(PREFIXES) | HAS(TEXT)) /* the text has a prefix on each line */
#define GUARDED	   (HAS(CONFIRM) | HAS(PEER) | HAS(FORCE))

static const struct {
	const char *name;
	json_type type;
} fields[FIELD_COUNT] = {
	[FIELD_RULE] = {"rule", JSON_STRING},
	[FIELD_ARGUMENTS] = {"arguments", JSON_ARRAY},
	[FIELD_FOLDER] = {"folder", JSON_STRING},
	[FIELD_SOURCE] = {"source", JSON_STRING},
	[FIELD_PREFIXES] = {"prefixes", JSON_ARRAY},
	[FIELD_PEER] = {"peer", JSON_STRING},
	[FIELD_FOR] = {"for", JSON_STRING},
	[FIELD_CONFIRM] = {"confirm", JSON_STRING},
	[FIELD_FORCE] = {"force", JSON_TRUE},
	[FIELD_PATH] = {"path", JSON_STRING},
	[FIELD_TEXT] = {"text", JSON_STRING},
	[FIELD_FLEET] = {"fleet", JSON_TRUE},
	[FIELD_BASE] = {"base", JSON_STRING},
	[FIELD_DRY_RUN] = {"dry_run", JSON_TRUE},
	[FIELD_IF_THERE] = {"if_there", JSON_TRUE},
	[FIELD_TIMED] = {"timed", JSON_TRUE},
	[FIELD_BY] = {"by", JSON_STRING},
	[FIELD_REASON] = {"reason", JSON_STRING},
	[FIELD_WITHIN] = {"within", JSON_ARRAY},
};

static const struct {
	const char *name;
	unsigned int required, optional;
} kinds[] = {
	[CHANGE_ADD] = {"add", HAS(RULE) | HAS(ARGUMENTS), HAS(FOLDER) | GUARDED},
	[CHANGE_SET] = {"set", HAS(RULE) | HAS(ARGUMENTS),
			HAS(FOLDER) | HAS(SOURCE) | HAS(FOR) | GUARDED},
	[CHANGE_UNSET] = {"unset", HAS(RULE), HAS(IF_THERE) | HAS(SOURCE) | HAS(TIMED) | GUARDED},
	[CHANGE_APPLY] = {"apply", HAS(PATH) | HAS(TEXT), HAS(BASE) | HAS(DRY_RUN) | GUARDED},
	[CHANGE_BAN] = {"ban", 0, MANY | HAS(FOR) | HAS(BY) | HAS(REASON) | HAS(RULE) | GUARDED},
	[CHANGE_UNBAN] = {"unban", 0, MANY | HAS(BY) | HAS(WITHIN) | HAS(CONFIRM)},
	[CHANGE_ALLOW] = {"allow", 0, MANY | HAS(FOR) | HAS(CONFIRM)},
	[CHANGE_UNALLOW] = {"unallow", 0, MANY | GUARDED},
	[CHANGE_PAUSE] = {"pause", HAS(FOR), HAS(RULE) | HAS(CONFIRM)},
	[CHANGE_RESUME] = {"resume", 0, HAS(RULE) | HAS(CONFIRM)},
	[CHANGE_UNDO] = {"undo", 0, HAS(RULE) | HAS(SOURCE) | HAS(TIMED) | GUARDED},
	[CHANGE_CONFIRM] = {"confirm", 0, 0},
	[CHANGE_RELOAD] = {"reload", 0, HAS(PEER) | HAS(FORCE)},
	[CHANGE_REVERT] = {"revert", 0, 0},
	[CHANGE_EXPIRE] = {"expiry", 0, 0},
};

static int read_duration(const char *name, const char *text, uint64_t *duration_ns,
			 struct error *err)
{
	if (duration_parse(text, duration_ns, err))
		return error_wrap(err, -EINVAL, "--%s", name);
	if (!*duration_ns || *duration_ns > CHANGE_MAX_NS)
		return error_set(err, -EINVAL, "--%s must be above 0, and at most 3660 days", name);
	return 0;
}

static int read_value(struct change *change, enum field_id id, const json_t *value,
		      struct error *err)
{
	const char *text = json_string_value(value);

	if (!text)
		return error_set(err, -EINVAL, "\"%s\" must hold text", fields[id].name);
	switch (id) {
	case FIELD_RULE:
		change->rule = text;
		return 0;
	case FIELD_ARGUMENTS:
		lines_add(&change->arguments, "%s", text);
		return 0;
	case FIELD_FOLDER:
	case FIELD_PATH:
	case FIELD_BASE:
		*(id == FIELD_PATH   ? &change->path
		  : id == FIELD_BASE ? &change->base
				     : &change->folder) = text;
		return *text == '/' ? 0
				    : error_set(err, -EINVAL, "\"%s\" must start with /",
						fields[id].name);
	case FIELD_SOURCE:
		return prefix_parse(text, vector_add(&change->source), err);
	case FIELD_PREFIXES:
		return prefix_parse(text, vector_add(&change->prefixes), err);
	case FIELD_WITHIN:
		return prefix_parse(text, vector_add(&change->within), err);
	case FIELD_BY:
		return ban_name_check(change->by = text, err);
	case FIELD_REASON:
		/* What a program gives as its reason must never cost the ban. */
		change->reason = memory_format("%s", text_show(text).text);
		return 0;
	case FIELD_PEER:
		return ssh_session_parse(text, &change->session, err);
	case FIELD_FOR:
		return read_duration("for", text, &change->for_ns, err);
	case FIELD_CONFIRM:
		return read_duration("confirm", text, &change->confirm_ns, err);
	default:
		change->text = text;
		change->text_bytes = json_string_length(value);
		return 0;
	}
}

static bool *flag_of(struct change *change, enum field_id id)
{
	switch (id) {
	case FIELD_FORCE:
		return &change->force;
	case FIELD_DRY_RUN:
		return &change->dry_run;
	case FIELD_TIMED:
		return &change->only_timed;
	case FIELD_IF_THERE:
		return &change->if_there;
	default:
		return &change->fleet;
	}
}

static int read_field(struct change *change, enum field_id id, const json_t *value,
		      struct error *err)
{
	int code = 0;

	if (fields[id].type == JSON_STRING)
		return read_value(change, id, value, err);
	if (fields[id].type == JSON_TRUE) {
		*flag_of(change, id) = json_is_true(value);
		return json_is_boolean(value)
			       ? 0
			       : error_set(err, -EINVAL, "\"%s\" must be true or false",
					   fields[id].name);
	}
	if (!json_array_size(value) || json_array_size(value) > MAX_BANS)
		return error_set(err, -EINVAL, "\"%s\" must be a list of 1 to %d items",
				 fields[id].name, MAX_BANS);
	for (size_t i = 0; !code && i < json_array_size(value); i++)
		code = read_value(change, id, json_array_get(value, i), err);
	return code;
}

static int check_fleet_option(const struct change *change, struct error *err)
{
	if (change->fleet && change->kind == CHANGE_APPLY)
		return error_set(
			err, -EINVAL,
			"apply takes no --fleet: a policy names a host's own interfaces and "
			"files. Apply it on each host, or use add, set and unset with --fleet");
	if (change->fleet && change->kind == CHANGE_RELOAD)
		return error_set(err, -EINVAL, "reload takes no --fleet");
	if (!change->fleet && change->kind == CHANGE_UNDO && change->source.count)
		return error_set(err, -EINVAL, "undo takes a source only with --fleet");
	if (change->only_timed && !(change->fleet && change->rule && change->source.count))
		return error_set(err, -EINVAL, "\"timed\" needs --fleet, a rule and a source");
	return 0;
}

static int read_prefix_lines(struct change *change, struct error *err)
{
	AUTO_FREE char *copy = memory_format("%.*s", (int)change->text_bytes, change->text);
	char *rest = NULL;

	for (char *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		if (change->prefixes.count == MAX_BANS)
			return error_set(err, -E2BIG, "there are over %d prefixes", MAX_BANS);
		if (prefix_parse(line, vector_add(&change->prefixes), err))
			return -EINVAL;
	}
	return 0;
}

static int finish_prefixes(struct change *change, struct error *err)
{
	if (change->text && read_prefix_lines(change, err))
		return -EINVAL;
	if (!change->prefixes.count && !change->within.count)
		return error_set(err, -EINVAL, "%s needs \"prefixes\"", change_name(change));
	if (change->by && change->confirm_ns)
		return error_set(err, -EINVAL,
				 "bans with --by stay out of undo, and so take no --confirm");
	/* That is how a host tells the fleet of a ban that was earned there. */
	if (change->rule && (!change->fleet || change->by || !change->for_ns))
		return error_set(err, -EINVAL, "ban takes no \"rule\"");
	prefixes_sort(&change->prefixes);
	return 0;
}

static int read_fields(const json_t *request, struct change *change, struct error *err)
{
	unsigned int missing = kinds[change->kind].required;
	unsigned int taken = missing | kinds[change->kind].optional | HAS(FLEET);
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)request, name, value) {
		enum field_id id = 0;

		if (!strcmp(name, "command"))
			continue;
		while (id < FIELD_COUNT && strcmp(name, fields[id].name) != 0)
			id++;
		if (id == FIELD_COUNT || !(taken & 1U << id))
			return error_set(err, -EINVAL, "%s takes no %s", change_name(change),
					 text_quote(name).text);
		if (read_field(change, id, value, err))
			return -EINVAL;
		missing &= ~(1U << id);
	}
	if (missing)
		return error_set(err, -EINVAL, "%s needs \"%s\"", change_name(change),
				 fields[__builtin_ctz(missing)].name);
	if (change->kind == CHANGE_SET && change->for_ns && !change->source.count)
		return error_set(err, -EINVAL,
				 "set takes --for only with --source; to try a change of the rule, "
				 "use --confirm");
	if (taken & HAS(PREFIXES) && finish_prefixes(change, err))
		return -EINVAL;
	return check_fleet_option(change, err);
}

int change_read(const json_t *request, struct change *change, struct error *err)
{
	const char *command = json_string_value(json_object_get(request, "command"));

	*change = (struct change){.request = json_incref((json_t *)request), .folder = "/"};
	for (; command && change->kind <= CHANGE_RELOAD; change->kind++)
		if (!strcmp(command, change_name(change)))
			return read_fields(request, change, err);
	return -ENOENT;
}

void change_free(struct change *change)
{
	json_decref(change->request);
	strings_free(&change->arguments);
	free(change->source.items);
	free(change->prefixes.items);
	free(change->within.items);
	free(change->reason);

	snapshot_release(&change->snapshot);
	lists_free(&change->lists);
	*change = (struct change){0};
}

const char *change_name(const struct change *change)
{
	return kinds[change->kind].name;
}
