/*
 * The policy programs once more, compiled without RARE_FEATURES, for the policies that need none.
 *
 * The loader could cut those out of weir.bpf.c as well, but not the stack that clang has given
 * them. With them, the rules fit into BPF's 512 bytes only as a function of their own, and each
 * call of that costs a packet 8 to 10 ns. Without them the rules are inline.
 */
#define BUILT_FEATURES COMMON_FEATURES

#include "weir.bpf.c" /* NOLINT(bugprone-suspicious-include) */
