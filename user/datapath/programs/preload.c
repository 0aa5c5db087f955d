#include "datapath/programs/preload.h"

#include <sys/eventfd.h>

#include "base/memory.h"

void preload_open(struct preload *preload, const struct maps *maps)
{
	*preload = (struct preload){.programs = programs_for(maps, 0),
				    .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
}

static void join(struct preload *preload)
{
	if (preload->is_running)
		pthread_join(preload->thread, NULL);
	preload->is_running = false;
}

/* The signal may be that of an earlier thread, whose programs were taken without it. */
void preload_finish(struct preload *preload)
{
	eventfd_t ignored;

	eventfd_read(preload->done_fd, &ignored);
	if (__atomic_load_n(&preload->has_ended, __ATOMIC_ACQUIRE))
		join(preload);
}

void preload_close(struct preload *preload)
{
	join(preload);
	programs_close(&preload->programs);
	cleanup_descriptor(&preload->done_fd);
}

static void *load(void *data)
{
	struct preload *preload = data;
	struct error ignored;

	pthread_setname_np(pthread_self(), "weir-load");
	programs_load(&preload->programs, preload->wanted, &ignored);
	__atomic_store_n(&preload->has_ended, true, __ATOMIC_RELEASE);
	eventfd_write(preload->done_fd, 1);
	return NULL;
}

void preload_start(struct preload *preload, uint64_t features, unsigned int wanted)
{
	programs_close(&preload->programs);
	preload->programs.features = features;
	preload->wanted = wanted;
	preload->has_programs = true;
	preload->has_ended = false;
	preload->is_running =
		preload->done_fd >= 0 && !pthread_create(&preload->thread, NULL, load, preload);
}

bool preload_covers(const struct preload *preload, uint64_t features)
{
	return preload->has_programs && !(features & ~preload->programs.features);
}

struct programs preload_take(struct preload *preload)
{
	struct programs taken;

	join(preload);
	taken = preload->programs;
	preload->programs = programs_for(taken.maps, 0);
	preload->has_programs = false;
	return taken;
}
