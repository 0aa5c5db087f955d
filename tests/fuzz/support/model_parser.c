/* The plainest reading of a frame: one flat array, and the numbers as the RFCs give them. */
#include "arrival.h"

#include <string.h>

/* A big-endian number. Bytes past the end are 0; the lengths decide whether that matters. */
static uint64_t at(const struct arrival *in, uint32_t offset, uint32_t size)
{
	uint64_t number = 0;

	for (; size; size--, offset++)
		number = number * 256 + (offset < in->length ? in->data[offset] : 0);
	return number;
}

static bool is_one_of(uint8_t byte, const char *set, size_t count)
{
	return memchr(set, byte, count);
}

/* Returns the Ethernet type of what is at `*start`, or -1 for tags too many or cut short. */
static int read_link(const struct arrival *in, uint32_t *start)
{
	int type = (int)at(in, 12, 2);

	*start = 14;
	if (in->length < 14)
		return 0;
	for (int tags = in->has_lifted_tag; type == 0x8100 || type == 0x88a8 || type == 0x9100;) {
		if (++tags > 4 || *start + 4 > in->length)
			return -1;
		type = (int)at(in, *start + 2, 2);
		*start += 4;
	}
	if (type == 0x8864 && *start + 8 <= in->length) {
		uint32_t size = at(in, *start + 6, 1) % 2 ? 1 : 2;
		uint64_t ppp = at(in, *start + 6, size);

		*start += 6 + size;
		return ppp == 0x21		      ? 0x0800
		       : ppp == 0x57		      ? 0x86dd
		       : ppp == 0x281 || ppp == 0x283 ? 0x8847
						      : 0;
	}
	return type;
}

/* The same for what follows MPLS labels. */
static int read_labels(const struct arrival *in, uint32_t *start)
{
	for (int labels = 1; labels <= 16 && *start + 5 <= in->length; labels++) {
		*start += 4;
		if (in->data[*start - 2] % 2)
			return in->data[*start] / 16 == 4 && in->data[*start] % 16 > 4 ? 0x0800
			       : in->data[*start] / 16 == 6			       ? 0x86dd
										       : 0;
	}
	return -1;
}

static void note_fragment(struct packet *pkt, const uint8_t *id, size_t size, bool is_later)
{
	pkt->flags = is_later ? PACKET_LATER_FRAGMENT : PACKET_FIRST_FRAGMENT;
	memcpy(&pkt->fragment_id, id, size);
}

static bool read_ipv4(const struct arrival *in, uint32_t ip, struct packet *pkt)
{
	if (ip + 20 > in->length || in->data[ip] < 0x45 || in->data[ip] > 0x4f)
		return false;
	pkt->tuple.family = FAMILY_IPV4;
	pkt->hop_limit = in->data[ip + 8];
	pkt->tuple.proto = pkt->fragment_proto = in->data[ip + 9];
	pkt->tuple.source.high = at(in, ip + 12, 4) << 32;
	pkt->tuple.destination.high = at(in, ip + 16, 4) << 32;
	pkt->transport_offset = ip + in->data[ip] % 16 * 4;
	pkt->end_offset = at(in, ip + 2, 2) ? ip + (uint32_t)at(in, ip + 2, 2) : in->length;
	if (at(in, ip + 6, 2) % 0x4000)
		note_fragment(pkt, in->data + ip + 4, 2, at(in, ip + 6, 2) % 0x2000);
	return true;
}

static bool read_ipv6(const struct arrival *in, uint32_t ip, struct packet *pkt)
{
	uint32_t next = ip + 40, payload = (uint32_t)at(in, ip + 4, 2);
	uint8_t proto = (uint8_t)at(in, ip + 6, 1);

	if (next > in->length || in->data[ip] / 16 != 6)
		return false;
	pkt->tuple.family = FAMILY_IPV6;
	pkt->hop_limit = in->data[ip + 7];
	pkt->tuple.source = (struct address){at(in, ip + 8, 8), at(in, ip + 16, 8)};
	pkt->tuple.destination = (struct address){at(in, ip + 24, 8), at(in, ip + 32, 8)};
	pkt->end_offset = !payload && proto != 59 ? in->length : next + payload;
	pkt->fragment_proto = 44;
	for (int count = 1;
	     is_one_of(proto, "\x00\x2b\x2c\x33\x3c", 5) && pkt->flags != PACKET_LATER_FRAGMENT;
	     count++) {
		const uint8_t *header = in->data + next;
		uint64_t place = at(in, next + 2, 2);

		if (count > 8 || next + 8 > in->length)
			return false;
		if (proto == 44 && (place / 8 || place % 2)) {
			if (pkt->flags)
				return false;
			note_fragment(pkt, header + 4, 4, place / 8);
		}
		next += proto == 44 ? 8 : proto == 51 ? (header[1] + 2) * 4 : (header[1] + 1) * 8;
		proto = header[0];
	}
	pkt->tuple.proto = proto;
	pkt->transport_offset = next;
	return true;
}

/* Returns how many bytes must be there. */
static uint32_t read_transport(const struct arrival *in, uint32_t start, struct packet *pkt)
{
	struct tuple *tuple = &pkt->tuple;

	pkt->payload_offset = start;
	if (tuple->proto == (tuple->family == FAMILY_IPV6 ? 58 : 1)) {
		tuple->icmp_type = (uint8_t)at(in, start, 1);
		tuple->port = tuple->source_port = (uint16_t)at(in, start + 4, 2);
	} else if (is_one_of(tuple->proto, "\x06\x11\x21\x84\x88", 5)) {
		pkt->flags |= PACKET_HAS_PORTS;
		tuple->source_port = (uint16_t)at(in, start, 2);
		tuple->port = (uint16_t)at(in, start + 2, 2);
	} else {
		return 0;
	}
	pkt->payload_offset += tuple->proto == 6 ? (uint32_t)at(in, start + 12, 1) / 16 * 4 : 8;
	if (tuple->proto != 6)
		return 8;
	pkt->sequence = (uint32_t)at(in, start + 4, 4);
	pkt->acknowledged = (uint32_t)at(in, start + 8, 4);
	pkt->window = (uint16_t)at(in, start + 14, 2);
	tuple->tcp_flags = (uint8_t)at(in, start + 13, 1);
	if (tuple->tcp_flags & 0x02 && !(tuple->tcp_flags & 0x10))
		pkt->flags |= PACKET_SYN;
	return 20;
}

/* Cuts an aggregate up, one segment at a time. */
static void cut(const struct arrival *in, struct packet *pkt)
{
	int64_t headers = pkt->payload_offset - pkt->network_offset, room = 0;

	if (in->at_tc && !(pkt->flags & PACKET_LATER_FRAGMENT))
		room = in->segment_size;
	else if (in->is_generic && pkt->flags & PACKET_HAS_PORTS)
		room = in->segment_size - headers;
	for (int64_t left = pkt->bytes - headers; room > 0 && left > room; left -= room) {
		pkt->segments++;
		pkt->bytes += (uint32_t)headers;
	}
}

static bool read_ip(const struct arrival *in, int type, struct packet *pkt)
{
	uint32_t needed = 0;

	if (!(type == 0x0800 ? read_ipv4 : read_ipv6)(in, pkt->network_offset, pkt))
		return false;
	if (pkt->end_offset > in->length)
		pkt->end_offset = in->length;
	if (!(pkt->flags & PACKET_LATER_FRAGMENT))
		needed = read_transport(in, pkt->transport_offset, pkt);
	if (pkt->transport_offset + needed > pkt->end_offset)
		return false;
	if (type == 0x86dd && !pkt->tuple.source.high &&
	    at(in, pkt->network_offset + 16, 4) == 0xffff &&
	    (pkt->tuple.proto != 58 || pkt->tuple.icmp_type >= 128 ||
	     pkt->flags & PACKET_LATER_FRAGMENT))
		return false;
	pkt->bytes = pkt->end_offset - pkt->network_offset;
	cut(in, pkt);
	return true;
}

enum parsed model_parse(const struct arrival *in, struct packet *pkt)
{
	int type;

	*pkt = (struct packet){.segments = 1};
	type = in->bare_type ? in->bare_type : read_link(in, &pkt->network_offset);
	if (type == 0x8847 || type == 0x8848)
		type = read_labels(in, &pkt->network_offset);
	pkt->bytes = in->length > pkt->network_offset ? in->length - pkt->network_offset : 0;
	if (type == 0x0800 || type == 0x86dd)
		return read_ip(in, type, pkt) ? PARSED_IP : PARSED_MALFORMED;
	return type < 0 ? PARSED_MALFORMED : PARSED_NOT_IP;
}
