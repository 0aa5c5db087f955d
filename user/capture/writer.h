/* Saves the frames of `monitor` in a capture file, which is whole after each of them. */
#pragma once

#include <jansson.h>
#include <pcap.h>

#include "base/error.h"

/* All zeroes is closed. */
struct dump {
	const char *path;
	pcap_t *format;
	pcap_dumper_t *dumper;
};

/* Replaces the file. Only its owner may read it, since it holds other people's packets. */
int dump_open(struct dump *dump, const char *path, struct error *err);

/* `frame` is {hex, length, raw_ip}, and `time` is in seconds of UTC. */
int dump_add(struct dump *dump, const json_t *frame, double time, struct error *err);

void dump_close(struct dump *dump);
