/* Has the kernel verify programs on another thread, so that the controller answers meanwhile. */
#pragma once

#include <pthread.h>

#include "datapath/programs/programs.h"

struct preload {
	struct programs programs; /* the thread's own while it runs */
	unsigned int wanted;
	bool has_programs;
	bool is_running; /* until its thread has been joined */
	bool has_ended;
	pthread_t thread;
	int done_fd; /* readable once the thread has ended */
};

/* Without a descriptor to be had, nothing is ever preloaded. */
void preload_open(struct preload *preload, const struct maps *maps);
void preload_close(struct preload *preload);

/*
 * Drops the programs that it has, and starts on others. It must not be running. An error is not
 * kept: whoever uses the programs loads what is lacking, and so meets it again.
 */
void preload_start(struct preload *preload, uint64_t features, unsigned int wanted);

/* Whether its programs have all these features, or will have. */
bool preload_covers(const struct preload *preload, uint64_t features);

/* Call when done_fd is readable. */
void preload_finish(struct preload *preload);

/* Waits for its programs, and gives them to the caller. */
struct programs preload_take(struct preload *preload);
