#include "capture/capture.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <linux/if_ether.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/progress.h"

#include "base/log.h"
#include "capture/pcapng.h"

#define LAST_SECOND	  9000000000ll /* in the year 2255; nanoseconds still fit 63 bits */
#define ETHERTYPE_OFFSET  offsetof(struct ethhdr, h_proto)
#define ETHERTYPE_NONE	  0
#define TYPE_FROM_VERSION SIZE_MAX
#define PORTS_BYTES	  4
#define TCP_BYTES_READ	  14 /* up to the flags */
#define LIVE_SNAP_BYTES	  256
#define LIVE_BUFFER_BYTES (16 << 20)

/* How a link type's header is turned into an Ethernet header. */
struct link {
	int type;
	size_t header_size;
	size_t ethertype_offset;
};

/* BSD loopback names the family by numbers that differ between systems; the IP version does not. */
static const struct link links[] = {
	{DLT_EN10MB, ETH_HLEN, ETHERTYPE_OFFSET},
	{DLT_LINUX_SLL, SLL_HDR_LEN, offsetof(struct sll_header, sll_protocol)},
	{DLT_LINUX_SLL2, SLL2_HDR_LEN, offsetof(struct sll2_header, sll2_protocol)},
	{DLT_RAW, 0, TYPE_FROM_VERSION},
	{DLT_IPV4, 0, TYPE_FROM_VERSION},
	{DLT_IPV6, 0, TYPE_FROM_VERSION},
	{DLT_NULL, sizeof(uint32_t), TYPE_FROM_VERSION},
	{DLT_LOOP, sizeof(uint32_t), TYPE_FROM_VERSION},
};

struct capture {
	const char *name;
	pcap_t *pcap;
	const struct link *link;
	FILE *file;	 /* which `pcap` owns; NULL for an interface */
	off_t file_size; /* 0 for a pipe */
	uint64_t packets;
	uint64_t without_addresses; /* packets that were cut short of those */
	uint64_t without_ports;
	uint64_t time_ns;
	uint8_t *frame;
	size_t frame_room;
};

static uint16_t read_be16(const uint8_t *bytes)
{
	return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static int open_file(struct capture *capture, const char *path, struct error *err)
{
	AUTO_FCLOSE FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
	char cause[PCAP_ERRBUF_SIZE];
	struct stat status;
	int first;

	if (!file || fstat(fileno(file), &status) < 0)
		return error_system(err, -errno, "cannot open it");
	if (S_ISREG(status.st_mode))
		capture->file_size = status.st_size;

	first = getc(file);
	if (ferror(file))
		return error_system(err, -errno, "cannot read it");
	if (first == EOF)
		return error_set(err, -EINVAL, "it is empty, not a pcap or pcapng capture");
	ungetc(first, file);
	capture->file = file;
	if (first == PCAPNG_FIRST_BYTE)
		file = pcapng_without_snap_lengths(file);

	capture->pcap =
		pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, cause);
	if (!capture->pcap && feof(file))
		return error_set(err, -EINVAL, "the capture is cut short in its header (%s)",
				 cause);
	if (!capture->pcap)
		return error_set(err, -EINVAL,
				 "not a pcap or pcapng capture (%s); unpack it if it is compressed",
				 cause);
	file = NULL; /* libpcap closes it */
	return 0;
}

static int find_link(struct capture *capture, struct error *err)
{
	int type = pcap_datalink(capture->pcap);

	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		if (links[i].type == type) {
			capture->link = &links[i];
			return 0;
		}
	}
	return error_set(err, -EPROTONOSUPPORT,
			 "its link type is %s; weir reads Ethernet, Linux cooked, raw IP and BSD "
			 "loopback captures",
			 pcap_datalink_val_to_description_or_dlt(type));
}

int capture_open(const char *path, struct capture **capture, struct error *err)
{
	CLEANUP(capture_close) struct capture *opened = memory_zeroed(1, sizeof(*opened));
	int code;

	opened->name = strcmp(path, "-") == 0 ? "standard input" : path;
	code = open_file(opened, path, err);
	if (code == 0)
		code = find_link(opened, err);
	if (code < 0)
		return error_wrap(err, code, "%s", opened->name);
	*capture = TAKE(opened);
	return 0;
}

static int open_interface(struct capture *capture, struct error *err)
{
	char cause[PCAP_ERRBUF_SIZE];
	pcap_t *pcap = pcap_create(capture->name, cause);
	int status;

	if (!pcap)
		return error_set(err, -EIO, "%s", cause);
	capture->pcap = pcap;
	pcap_set_snaplen(pcap, LIVE_SNAP_BYTES);
	pcap_set_promisc(pcap, false);
	pcap_set_buffer_size(pcap, LIVE_BUFFER_BYTES);
	pcap_set_timeout(pcap, CAPTURE_DELAY_MS);
	status = pcap_set_tstamp_precision(pcap, PCAP_TSTAMP_PRECISION_NANO);
	if (!status)
		status = pcap_activate(pcap);
	if (status == PCAP_ERROR_PERM_DENIED)
		return error_set(err, -EPERM, "that needs root, or CAP_NET_RAW");
	if (status < 0)
		return error_set(err, -EIO, "%s",
				 status == PCAP_ERROR ? pcap_geterr(pcap)
						      : pcap_statustostr(status));
	if (pcap_setnonblock(pcap, true, cause))
		return error_set(err, -EIO, "%s", cause);
	return find_link(capture, err);
}

int capture_open_live(const char *interface, struct capture **capture, struct error *err)
{
	CLEANUP(capture_close) struct capture *opened = memory_zeroed(1, sizeof(*opened));
	int code;

	opened->name = interface;
	code = open_interface(opened, err);
	if (code < 0)
		return error_wrap(err, code, "cannot listen on %s", interface);
	*capture = TAKE(opened);
	return 0;
}

static uint16_t ethertype_of(const struct link *link, const uint8_t *data, size_t size)
{
	if (link->ethertype_offset != TYPE_FROM_VERSION)
		return size < link->header_size ? ETHERTYPE_NONE
						: read_be16(data + link->ethertype_offset);
	if (size <= link->header_size)
		return ETHERTYPE_NONE;

	switch (data[link->header_size] >> 4) {
	case 4:
		return ETH_P_IP;
	case 6:
		return ETH_P_IPV6;
	default:
		return ETHERTYPE_NONE;
	}
}

/* Swaps the link's header for an Ethernet header. Only Ethernet's own has addresses. */
static void build_frame(struct capture *capture, const struct pcap_pkthdr *header,
			const uint8_t *data, struct capture_packet *packet)
{
	uint16_t ethertype = ethertype_of(capture->link, data, header->caplen);
	size_t skipped = MIN(capture->link->header_size, header->caplen);

	packet->captured = ETH_HLEN + header->caplen - skipped;
	packet->length = ETH_HLEN + (size_t)MAX(header->len, header->caplen) - skipped;
	if (packet->captured > capture->frame_room) {
		free(capture->frame);
		capture->frame_room = 2 * packet->captured;
		capture->frame = memory_zeroed(capture->frame_room, 1);
	}
	if (capture->link->type == DLT_EN10MB)
		memcpy(capture->frame, data, skipped);
	capture->frame[ETHERTYPE_OFFSET] = (uint8_t)(ethertype >> 8);
	capture->frame[ETHERTYPE_OFFSET + 1] = (uint8_t)ethertype;
	memcpy(capture->frame + ETH_HLEN, data + skipped, header->caplen - skipped);
	packet->frame = capture->frame;
}

static int advance_clock(struct capture *capture, const struct timeval *stamp, struct error *err)
{
	/* libpcap reads a classic file's unsigned seconds as signed, which shows from 2038 on. */
	int64_t seconds = stamp->tv_sec < 0 ? (uint32_t)stamp->tv_sec : stamp->tv_sec;
	uint64_t time_ns = (uint64_t)seconds * NS_PER_SECOND + (uint32_t)stamp->tv_usec;

	if (seconds > LAST_SECOND)
		return error_set(err, -ERANGE, "%s: packet %" PRIu64 " is dated centuries ahead",
				 capture->name, capture->packets + 1);
	capture->time_ns = MAX(capture->time_ns, time_ns);
	return 0;
}

int capture_read(struct capture *capture, struct capture_packet *packet, struct error *err)
{
	struct pcap_pkthdr *header;
	const uint8_t *data;
	int code = pcap_next_ex(capture->pcap, &header, &data);

	if (code == PCAP_ERROR_BREAK)
		return 0;
	if (code == 0) {
		poll(&(struct pollfd){pcap_get_selectable_fd(capture->pcap), POLLIN, 0}, 1,
		     CAPTURE_DELAY_MS);
		return 0;
	}
	if (code != 1 && !pcap_file(capture->pcap))
		return error_set(err, -EIO, "%s: %s", capture->name, pcap_geterr(capture->pcap));
	if (code != 1)
		return error_set(err, -EINVAL, "%s: the capture %s at packet %" PRIu64 " (%s)",
				 capture->name,
				 feof(pcap_file(capture->pcap)) ? "is cut short" : "cannot be read",
				 capture->packets + 1, pcap_geterr(capture->pcap));

	code = advance_clock(capture, &header->ts, err);
	if (code < 0)
		return code;
	build_frame(capture, header, data, packet);
	packet->number = ++capture->packets;
	packet->time_ns = capture->time_ns;
	return 1;
}

double capture_fraction(const struct capture *capture)
{
	if (capture->file_size == 0)
		return PROGRESS_UNKNOWN;
	return (double)ftello(capture->file) / (double)capture->file_size;
}

uint64_t capture_missed(struct capture *capture)
{
	struct pcap_stat counts = {0};

	pcap_stats(capture->pcap, &counts);
	return counts.ps_drop;
}

void capture_close(struct capture **capture)
{
	if (!*capture)
		return;
	if ((*capture)->pcap)
		pcap_close((*capture)->pcap);
	free((*capture)->frame);
	free(*capture);
	*capture = NULL;
}

struct parsed_frame capture_parse(struct capture *capture, const struct capture_packet *packet,
				  uint32_t mtu)
{
	struct parsed_frame frame =
		offline_parse(packet->frame, packet->captured, packet->length, mtu);
	const struct packet *pkt = &frame.packet;

	if (packet->captured == packet->length || frame.kind == PARSED_NOT_IP)
		return frame;
	if (!frame.has_addresses)
		capture->without_addresses++;
	else if (pkt->flags & PACKET_HAS_PORTS &&
		 packet->captured <
			 pkt->transport_offset +
				 (pkt->tuple.proto == PROTO_TCP ? TCP_BYTES_READ : PORTS_BYTES))
		capture->without_ports++;
	return frame;
}

int capture_check_snap_length(const struct capture *capture, bool needs_ports, struct error *err)
{
	uint64_t cut = capture->without_addresses + (needs_ports ? capture->without_ports : 0);

	if (!cut)
		return 0;
	error_set(err, -ENODATA,
		  "%s: %" PRIu64 " of %" PRIu64 " packets were cut off before their %s; capture "
		  "with a longer snap length, such as tcpdump -s 128",
		  capture->name, cut, capture->packets,
		  cut == capture->without_addresses ? "addresses" : "ports or TCP flags");
	if (2 * cut > capture->packets)
		return -ENODATA;
	log_line("warning: %s", err->text);
	return 0;
}
