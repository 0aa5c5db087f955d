#include "frames.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stddef.h>
#include <string.h>

#include "policy/match.h"

/* From the transport header on. */
#define SEGMENT_BYTES 30

static void append(struct test_frame *frame, const void *header, uint32_t size)
{
	memcpy(frame->bytes + frame->size, header, size);
	frame->size += size;
}

static void append_ipv4(struct test_frame *frame, bool outbound, uint8_t proto, uint16_t bytes)
{
	struct iphdr ip = {.version = 4, .ihl = 5, .ttl = 64, .protocol = proto};

	ip.tot_len = htons((uint16_t)(sizeof(ip) + bytes));
	ip.saddr = ip.daddr = inet_addr(HOST_IPV4);
	frame->remote_offset = frame->size + offsetof(struct iphdr, saddr) + (outbound ? 4 : 0);
	append(frame, &ip, sizeof(ip));
}

static void append_ipv6(struct test_frame *frame, bool outbound, uint8_t proto, uint16_t bytes)
{
	struct ip6_hdr ip = {0};

	ip.ip6_vfc = 6 << 4;
	ip.ip6_plen = htons(bytes);
	ip.ip6_nxt = proto;
	ip.ip6_hlim = 64;
	inet_pton(AF_INET6, "2001:db8::1", &ip.ip6_src);
	ip.ip6_dst = ip.ip6_src;
	frame->remote_offset =
		frame->size + offsetof(struct ip6_hdr, ip6_src) + 4 + (outbound ? 16 : 0);
	append(frame, &ip, sizeof(ip));
}

struct test_frame frame_make(struct shape shape)
{
	static const uint8_t options[] = {2, 4, 5, 180, 4, 2, 8, 10, [16] = 1, 3, 3, 7};
	static const uint8_t protos[] = {IPPROTO_UDP, IPPROTO_TCP, IPPROTO_TCP, IPPROTO_ICMP};
	struct ether_header ethernet = {.ether_type = htons(shape.ipv6 ? ETH_P_IPV6 : ETH_P_IP)};
	bool from_client = shape.outbound == shape.host_is_client;
	uint16_t source = htons(shape.source_port ?: from_client ? CLIENT_PORT : SERVER_PORT);
	uint16_t dest = htons(shape.port ?: from_client ? SERVER_PORT : CLIENT_PORT);
	struct udphdr udp = {.source = source, .dest = dest, .len = htons(SEGMENT_BYTES)};
	struct tcphdr tcp = {.source = source, .dest = dest, .doff = 5};
	bool is_udp = shape.kind == KIND_UDP, is_syn = shape.kind == KIND_SYN;
	struct test_frame frame = {0};

	tcp.doff += shape.has_options * sizeof(options) / 4;
	tcp.syn = is_syn;
	tcp.ack = !is_syn;
	append(&frame, &ethernet, sizeof(ethernet));
	(shape.ipv6 ? append_ipv6 : append_ipv4)(&frame, shape.outbound, protos[shape.kind],
						 is_syn ? tcp.doff * 4 : SEGMENT_BYTES);
	memcpy(frame.bytes + frame.size, is_udp ? (void *)&udp : &tcp,
	       is_udp ? sizeof(udp) : sizeof(tcp));
	if (is_udp)
		memcpy(frame.bytes + frame.size + sizeof(udp), shape.payload,
		       sizeof(shape.payload));
	if (shape.kind == KIND_PING)
		frame.bytes[frame.size] = ICMP_ECHO;
	if (shape.has_options)
		memcpy(frame.bytes + frame.size + sizeof(tcp), options, sizeof(options));
	frame.size += shape.is_restored ? tcp.doff * 4 : SEGMENT_BYTES;
	return frame;
}

struct shape shape_for(const struct rule *rule)
{
	unsigned int proto = rule_takes_proto(rule, IPPROTO_UDP) && !rule->protos.count
				     ? IPPROTO_UDP
			     : rule->protos.count ? rule->protos.items[0].first
						  : IPPROTO_TCP;
	struct shape shape = {
		.kind = proto == IPPROTO_TCP
				? (rule_takes_tcp_flags(rule, TH_SYN) ? KIND_SYN : KIND_TCP_DATA)
			: proto == IPPROTO_ICMP ? KIND_PING
						: KIND_UDP,
		.outbound = rule->direction == OUTBOUND,
		.port = rule->ports.count ? rule->ports.items[0].ports.first : 0,
		.source_port = rule->source_ports.count ? rule->source_ports.items[0].first : 0,
	};

	if (rule->payload.offset + rule->payload.size <= sizeof(shape.payload))
		memcpy(shape.payload + rule->payload.offset, rule->payload.bytes,
		       rule->payload.size);
	return shape;
}

bool shapes_equal(const struct shape *a, const struct shape *b)
{
	struct test_frame first = frame_make(*a), second = frame_make(*b);

	return first.remote_offset == second.remote_offset &&
	       !memcmp(first.bytes, second.bytes, sizeof(first.bytes));
}
