/* The slow half of `apply` and of a reload: reading the policy and its lists, on another thread. */
#pragma once

#include <event2/event.h>

#include "state/history.h"

struct load {
	struct change change;
	char *folder;	       /* where copies of the lists go; or NULL */
	struct snapshot *file; /* a reload that finds this policy reads the lists of `now` */
	struct snapshot *now;

	int code;
	int store_code; /* all was read, but a copy could not be stored */
	struct error error;
};

/* Call on the loop's thread, just before the load starts. */
void load_prepare(struct load *load, const char *folder, const struct history *history);

/* Fills in the change's snapshot and lists. A snapshot that it has already is kept. */
void load_run(struct load *load, list_progress *progress, void *context);

void load_free(struct load *load);

struct loader;

/*
 * Runs one load on a thread. Both callbacks come from the loop, and after `done` the loader is
 * gone. NULL, with the error in the load, if there can be no thread.
 */
struct loader *loader_start(struct event_base *base, struct load *load, list_progress *progress,
			    void (*done)(void *context), void *context);

/* For a process that is about to exit: a file may block for ever, so the thread keeps its load. */
void loader_abandon(struct loader *loader);
