#include "daemon/changes/loader.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "policy/text.h"
#include "store/list_copies.h"

static const struct timeval progress_period = {.tv_usec = 100000};

struct loader {
	struct load *load;
	pthread_t thread;
	int finished_fd;
	struct event *event;
	_Atomic uint64_t entries;
	_Atomic double fraction;
	list_progress *progress;
	void (*done)(void *context);
	void *context;
};

void load_prepare(struct load *load, const char *folder, const struct history *history)
{
	load->folder = folder && !load->change.dry_run ? memory_format("%s", folder) : NULL;
	if (load->change.kind == CHANGE_RELOAD) {
		load->file = snapshot_hold(history->states[STATE_FILE].snapshot);
		load->now = snapshot_hold(history->states[STATE_NOW].snapshot);
	}
}

static bool is_idle(const struct policy *policy)
{
	return !policy->rules.count && !policy->deny.count && !policy->deny_files.count &&
	       !policy->interface_deny_files.count;
}

static int read_snapshot(struct change *change, struct error *err)
{
	CLEANUP(policy_free) struct policy policy = {0};
	int code = change->text ? policy_parse_at(change->text, change->text_bytes, change->path,
						  change->base, &policy, err)
				: policy_load(change->path, &policy, err);

	if (code)
		return code;
	if (!policy.interfaces.count && !is_idle(&policy))
		return error_set(err, -EINVAL,
				 "%s:1: \"interfaces\" is missing: say where to limit",
				 text_show(change->path).text);
	return snapshot_make(&policy, NULL, &change->snapshot, err);
}

void load_run(struct load *load, list_progress *progress, void *context)
{
	struct change *change = &load->change;
	const struct snapshot *wanted;

	if (!change->snapshot && (load->code = read_snapshot(change, &load->error)))
		return;
	wanted = snapshot_same_policy(change->snapshot, load->file) ? load->now : change->snapshot;
	load->code = lists_load(&wanted->policy, &change->lists, progress, context, &load->error);
	snapshot_identify_lists(change->snapshot, &change->lists);
	for (size_t i = 0; load->folder && !load->store_code && i < change->lists.count; i++)
		load->store_code =
			store_write_list(load->folder, &change->lists.items[i], &load->error);
}

void load_free(struct load *load)
{
	change_free(&load->change);
	snapshot_release(&load->file);
	snapshot_release(&load->now);
	free(TAKE(load->folder));
}

static void note_progress(void *context, uint64_t entries, double fraction)
{
	struct loader *loader = context;

	loader->entries = entries;
	loader->fraction = fraction;
}

static void *work(void *data)
{
	struct loader *loader = data;

	load_run(loader->load, note_progress, loader);
	eventfd_write(loader->finished_fd, 1);
	return NULL;
}

static void on_event(evutil_socket_t fd, short what, void *data)
{
	AUTO_FREE struct loader *finished = NULL;
	struct loader *loader = data;

	if (!(what & EV_READ)) {
		loader->progress(loader->context, loader->entries, loader->fraction);
		return;
	}
	finished = loader;
	pthread_join(finished->thread, NULL);
	event_free(finished->event);
	close(fd);
	finished->done(finished->context);
}

struct loader *loader_start(struct event_base *base, struct load *load, list_progress *progress,
			    void (*done)(void *context), void *context)
{
	AUTO_FREE struct loader *loader = memory_zeroed(1, sizeof(*loader));
	AUTO_CLOSE int fd = eventfd(0, EFD_CLOEXEC);
	int code;

	*loader = (struct loader){.load = load,
				  .finished_fd = fd,
				  .progress = progress,
				  .done = done,
				  .context = context};
	code = fd < 0 ? errno : pthread_create(&loader->thread, NULL, work, loader);
	if (code) {
		load->code = error_system(&load->error, -code, "cannot start a thread");
		return NULL;
	}
	loader->event =
		event_new(base, take_descriptor(&fd), EV_READ | EV_PERSIST, on_event, loader);
	event_add(loader->event, &progress_period);
	return TAKE(loader);
}

void loader_abandon(struct loader *loader)
{
	event_free(loader->event);
	pthread_detach(loader->thread);
}
