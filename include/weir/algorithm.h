/*
 * The table of algorithms. A row X(NAME, name, word) stands for bpf/algo/name.h, which charges a
 * packet, and user/algo/name.c, which checks, compiles, describes and reads back. `word` is its
 * name in a policy.
 *
 * Every algorithm keeps one word for each key, its TAT (see weir/limit.h), so that tables,
 * overrides and resizing treat all alike. Some keep an extension of more words beside it.
 */
#pragma once

/* These two are one algorithm in the kernel: a fixed window is a bucket whose clock jumps. */
#define BUCKET_ALGORITHMS(X)                                                                       \
	X(TOKEN_BUCKET, token_bucket, "token-bucket")                                              \
	X(FIXED_WINDOW, fixed_window, "fixed-window")

/* Rows with no word come last. A policy writes WARM_UP as token-bucket with the key `warm-up`. */
#define OTHER_ALGORITHMS(X)                                                                        \
	X(SLIDING_WINDOW, sliding_window, "sliding-window")                                        \
	X(SLIDING_LOG, sliding_log, "sliding-log")                                                 \
	X(LEAKY_BUCKET, leaky_bucket, "leaky-bucket")                                              \
	X(CONNECTIONS, connlimit, "connections")                                                   \
	X(WARM_UP, warm_up, NULL)

#define ALGORITHMS(X) BUCKET_ALGORITHMS(X) OTHER_ALGORITHMS(X)

#define ALGORITHM_ENUMERATOR(NAME, name, word) ALGORITHM_##NAME,

enum algorithm {
	ALGORITHMS(ALGORITHM_ENUMERATOR) ALGORITHM_COUNT,
};
