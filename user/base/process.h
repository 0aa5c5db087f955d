/* Facts about other processes, from /proc. */
#pragma once

#include <sys/types.h>

/* 0 if it has none, or has gone. */
pid_t process_parent(pid_t pid);
