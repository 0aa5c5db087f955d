#include "capture/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <net/ethernet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/json.h"
#include "base/memory.h"
#include "policy/text.h"
#include "weir/event.h"

#define MOST_BYTES (ETH_HLEN + SAMPLE_FRAME_BYTES)

static int fail(const struct dump *dump, struct error *err)
{
	return error_system(err, errno ? -errno : -EIO, "cannot write %s",
			    text_show(dump->path).text);
}

int dump_open(struct dump *dump, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	struct stat about;
	FILE *file;

	dump->path = path;
	if (fd < 0 || fstat(fd, &about) || (S_ISREG(about.st_mode) && fchmod(fd, 0600)) ||
	    !(dump->format = pcap_open_dead(DLT_EN10MB, MOST_BYTES)) || !(file = fdopen(fd, "w")))
		return fail(dump, err);
	take_descriptor(&fd);
	dump->dumper = pcap_dump_fopen(dump->format, file);
	return !dump->dumper || pcap_dump_flush(dump->dumper) ? fail(dump, err) : 0;
}

/* A file has one link type, so a raw IP packet gets an Ethernet header with no addresses. */
int dump_add(struct dump *dump, const json_t *frame, double time, struct error *err)
{
	const char *hex = text_at(frame, "hex");
	uint32_t start = json_is_true(json_object_get(frame, "raw_ip")) ? ETH_HLEN : 0;
	uint32_t size = (uint32_t)MIN(strlen(hex) / 2, SAMPLE_FRAME_BYTES);
	long long time_us = llround(time * 1e6);
	struct pcap_pkthdr header = {.ts = {time_us / 1000000, time_us % 1000000},
				     .caplen = start + size,
				     .len = start + (uint32_t)number_at(frame, "length")};
	uint8_t data[MOST_BYTES] = {0};

	for (size_t i = 0; i < size; i++)
		data[start + i] =
			(uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
	if (start) {
		uint16_t type = htons(data[start] >> 4 == 6 ? ETHERTYPE_IPV6 : ETHERTYPE_IP);

		memcpy(data + start - sizeof(type), &type, sizeof(type));
	}
	pcap_dump((u_char *)dump->dumper, &header, data);
	return pcap_dump_flush(dump->dumper) ? fail(dump, err) : 0;
}

void dump_close(struct dump *dump)
{
	if (dump->dumper)
		pcap_dump_close(TAKE(dump->dumper));
	if (dump->format)
		pcap_close(TAKE(dump->format));
}
