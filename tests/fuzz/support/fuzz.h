/* What the fuzz targets share. Each defines LLVMFuzzerTestOneInput(), and aborts on a fault. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "store/checkpoints.h"
#include "store/list_copies.h"
#include "store/state_file.h"
#include "store/store.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition, detail) ((condition) ? (void)0 : fuzz_fail(#condition, detail))

__attribute__((noreturn)) void fuzz_fail(const char *condition, const char *detail);

extern const struct clock_anchor fuzz_now;

/* The input's lines, up to its first NUL. */
string_list fuzz_lines(const uint8_t *data, size_t size);

/* A folder of this process's own, and a file in it. The caller frees the file's path. */
const char *fuzz_folder(void);
char *fuzz_write(const char *name, const void *data, size_t size);

/* A refusal says something, and nothing that a terminal would obey. Returns `code`. */
int fuzz_check_error(int code, const struct error *err);

/* What `weir show` prints, in either form, reads back the same; and the matches compile. */
void fuzz_check_policy(const struct policy *policy);

/* That of a controller which has just started with this policy. */
struct history fuzz_history_of(const char *text);

/* The same, in a fleet, with the rules "a" and "b". */
struct history fuzz_history(void);

/* It reads back from the state folder as it is. */
void fuzz_check_history(const struct history *history);

/* Makes a change, or lays replicated changes over the history, as the controller does. */
void fuzz_step(struct history *history, const struct change *change);
void fuzz_replica(struct history *history, const struct log_record *items, size_t count);
