/* libpcap refuses a pcapng whose interfaces differ in snap length, as those of mergecap do. */
#pragma once

#include <stdio.h>

#define PCAPNG_FIRST_BYTE 0x0a

/* A stream that reads as `file` does, but with no snap lengths. Closing it closes `file`. */
FILE *pcapng_without_snap_lengths(FILE *file);
