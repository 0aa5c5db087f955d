/* Reads a capture file or an interface as Ethernet frames, on a clock that never steps back. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "datapath/offline.h"

/* The longest that a live packet is held before it can be read. */
#define CAPTURE_DELAY_MS 50

struct capture;

struct capture_packet {
	const uint8_t *frame; /* the capture's own, valid until the next read */
	size_t captured;      /* bytes at `frame`: at least an Ethernet header */
	size_t length;	      /* bytes that the whole frame had: at least `captured` */
	uint64_t number;      /* from 1, as Wireshark counts */
	uint64_t time_ns;     /* UTC */
};

/* A `path` of "-" is standard input. Errors start with the path, which must outlive the capture. */
int capture_open(const char *path, struct capture **capture, struct error *err);

/* Sees the headers of what passes in both directions, without promiscuous mode. */
int capture_open_live(const char *interface, struct capture **capture, struct error *err);

/* Returns 1 with the next packet, or -errno. 0 is a file's end, or a short wait on an interface. */
int capture_read(struct capture *capture, struct capture_packet *packet, struct error *err);

/* How much has been read, from 0 to 1; PROGRESS_UNKNOWN for a pipe. */
double capture_fraction(const struct capture *capture);

/* How many packets of an interface were lost because they were not read in time. */
uint64_t capture_missed(struct capture *capture);

/* Takes a pointer to NULL too. Fits CLEANUP(). */
void capture_close(struct capture **capture);

/* offline_parse() of the packet that was just read. */
struct parsed_frame capture_parse(struct capture *capture, const struct capture_packet *packet,
				  uint32_t mtu);

/* Warns if some of the parsed packets lack headers that are needed. Fails if most do. */
int capture_check_snap_length(const struct capture *capture, bool needs_ports, struct error *err);
