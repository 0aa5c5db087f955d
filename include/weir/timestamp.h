/* Short timestamps, which the controller keeps from coming round; see
 * user/datapath/maps/timestamps.h. */
#pragma once

/* A word of bpf/conntrack/unsolicited.h is the epoch, the filter of that epoch, and that of the one
 * before. */
#define UNSOLICITED_EPOCH_SHIFT 36 /* 69 s */
#define UNSOLICITED_BITS	24

/* A value of bpf/conntrack/fragments.h is the time in ticks of about 1 ms, the protocol and the two
 * ports. */
#define FRAGMENT_TICK_SHIFT 20
#define FRAGMENT_TIME_SHIFT 40
