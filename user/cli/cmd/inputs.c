#include "cli/cmd/inputs.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"
#include "base/progress.h"
#include "policy/text.h"
#include "policy/values/path.h"
#include "policy/values/units.h"

int read_policy_text(const char *path, bytes *text, const char **name, struct error *err)
{
	const char *file = strcmp(path, "-") ? path : "/dev/stdin";
	/* What a shell makes of <(command): bash the first, and zsh the second. */
	bool is_pipe = !fnmatch("/dev/fd/*", file, 0) || !fnmatch("/proc/self/fd/*", file, 0);
	int code = bytes_read_file(text, file, POLICY_MAX_BYTES + 1);

	*name = is_pipe || !strcmp(file, "/dev/stdin") ? "(standard input)" : path;
	if (code)
		return error_system(err, code, "%s", text_show(file).text);
	if (text->count > POLICY_MAX_BYTES)
		return error_set(err, -E2BIG, "%s: a policy is at most %u MiB",
				 text_show(*name).text, POLICY_MAX_BYTES >> 20);
	return 0;
}

int read_base(const struct invocation *call, char **base, struct error *err)
{
	struct stat status;

	if (!call->base)
		return 0;
	if (stat(call->base, &status))
		return error_system(err, -errno, "--base %s", text_show(call->base).text);
	if (!S_ISDIR(status.st_mode))
		return error_system(err, -ENOTDIR, "--base %s", text_show(call->base).text);
	return path_absolute(NULL, call->base, base, err);
}

int read_policy(const struct invocation *call, const char *path, struct policy *policy,
		struct error *err)
{
	AUTO_FREE char *base = NULL;
	CLEANUP(bytes_free) bytes text = {0};
	const char *name;
	int code = read_policy_text(path, &text, &name, err);

	if (code || (code = read_base(call, &base, err)))
		return code;
	return policy_parse_at(text.items, text.count, name, base, policy, err);
}

int read_lists(const struct policy *policy, list_set *lists, struct error *err)
{
	struct progress progress = progress_start("list entries");
	int code = lists_load(policy, lists, progress_update, &progress, err);

	progress_finish(&progress);
	lists_log_headers(lists);
	return code;
}

int read_for(const struct invocation *call, uint64_t *duration_ns, struct error *err)
{
	if (!call->duration)
		return 0;
	if (duration_parse(call->duration, duration_ns, err))
		return error_wrap(err, ERROR_USAGE, "--for");
	if (*duration_ns < 100 * NS_PER_MS || *duration_ns > NS_PER_DAY)
		return error_set(err, ERROR_USAGE, "--for is from 100ms to a day");
	return 0;
}

char *caller_ssh_connection(struct ssh_session *session)
{
	AUTO_FREE char *text = process_inherited_variable(getpid(), "SSH_CONNECTION");
	struct error ignored;

	/*
	 * As the unit's ExecReload, this process has no session, but the systemctl that waits has.
	 */
	if (!text && getenv("WEIR_UNIT") && getenv("MAINPID"))
		text = process_inherited_variable(process_find("systemctl", "reload"),
						  "SSH_CONNECTION");
	return text && !ssh_session_parse(text, session, &ignored) ? TAKE(text) : NULL;
}
