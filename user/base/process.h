/* Facts about processes, from /proc; and the signals that end this one. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Finds the first line of a file of /proc or /sys that starts with `name`, and copies the rest. */
bool proc_field(const char *path, const char *name, char *value, size_t size);

/* As by SIGSTOP. */
bool process_is_stopped(pid_t pid);

/* 0 if it has none, or has gone. */
pid_t process_parent(pid_t pid);

/* "login uid 1000", which sudo does not change, or what is known instead. The caller frees it. */
char *process_describe_user(pid_t pid, uid_t uid);

/*
 * A variable of a process's environment or, since sudo clears that, of its nearest ancestor that
 * has it. The caller frees it. NULL if there is none.
 */
char *process_inherited_variable(pid_t pid, const char *name);

/* A process of this program with an argument that has this word in it, or 0. */
pid_t process_find(const char *program, const char *word);

/* For SIGINT, SIGTERM, SIGHUP, SIGQUIT and SIGALRM. They interrupt a call that waits. */
void process_on_ending(void (*handler)(int number));
