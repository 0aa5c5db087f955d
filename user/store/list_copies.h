/* Copies of lists, by their digests, for when their files have changed or gone. */
#pragma once

#include "state/history.h"

/* May be called on any thread. */
int store_write_list(const char *folder, const struct list *list, struct error *err);
int store_read_list(const char *folder, struct list *list, struct error *err);

/* Removes temporary files, and the copies that no state has. */
void store_tidy(const char *folder, const struct history *history);
