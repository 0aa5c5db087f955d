/*
 * Short timestamps, which the controller keeps from coming round; see
 * user/datapath/maps/timestamps.h.
 */
#pragma once

/*
 * A word of bpf/conntrack/unsolicited.h is the epoch, the filter of that epoch, and that of the one
 * before.
 */
#define UNSOLICITED_EPOCH_SHIFT 36 /* 69 s */
#define UNSOLICITED_BITS	24

/* A value of bpf/conntrack/fragments.h has the time at which it runs out in its top bits. */
#define FRAGMENT_TICK_SHIFT 26 /* 67 ms */
#define FRAGMENT_TIME_SHIFT 46
