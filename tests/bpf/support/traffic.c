#include "traffic.h"

#include <netinet/in.h>
#include <string.h>

#include "base/memory.h"
#include "random.h"

#define SYN 0x02
#define RST 0x04
#define PSH 0x08
#define ACK 0x10

#define PICK(random, ...)                                                                          \
	((const uint64_t[]){                                                                       \
		__VA_ARGS__})[random_below(random, ARRAY_SIZE(((const uint64_t[]){__VA_ARGS__})))]

const char *const flood_names[FLOOD_KINDS + 1] = {
	"bare SYN",	 "random SYN",	  "Linux SYN",	  "ACK",
	"reflected TCP", "reflected UDP", "fragments",	  "junk at a service",
	"DNS queries",	 "ping",	  "any protocol", "botnet",
	"sweep",	 "copy",
};

struct fields {
	bool is_ipv6;
	uint32_t source; /* for IPv6, spread over the top half of the address */
	uint8_t proto, ttl, flags, option_bytes;
	uint16_t source_port, port, window;
	uint16_t payload_bytes;
	uint64_t lead;
	uint16_t fragment; /* as in IPv4's header */
	uint16_t id;
};

static const struct system {
	uint8_t ttl, option_bytes;
	uint16_t window, first_port, ports;
	uint64_t options; /* after the MSS */
} systems[] = {
	{64, 20, 64240, 32768, 28232, 0x0402080a},  {64, 20, 65535, 37000, 13000, 0x0402080a},
	{128, 12, 64240, 49152, 16384, 0x01030308}, {128, 12, 8192, 49152, 16384, 0x01030302},
	{64, 24, 65535, 49152, 16384, 0x01030306},  {64, 20, 29200, 1024, 64000, 0x0402080a},
};

static void put(uint8_t *at, uint64_t number, size_t size)
{
	while (size--) {
		at[size] = (uint8_t)number;
		number >>= 8;
	}
}

static size_t put_transport(uint8_t *at, const struct fields *in)
{
	size_t size = in->proto == IPPROTO_TCP ? 20 : 8;

	put(at, in->source_port, 2);
	put(at + 2, in->port, 2);
	if (in->proto == IPPROTO_TCP) {
		put(at + 12, (uint64_t)(20 + in->option_bytes) / 4 << 12 | in->flags, 2);
		put(at + 14, in->window, 2);
	} else if (in->proto == IPPROTO_ICMP) {
		put(at, (uint64_t)(in->is_ipv6 ? in->flags == 8 ? 128 : 1 : in->flags) << 8, 2);
		put(at + 4, in->flags == 8 ? in->source_port : 0, 2);
	}
	put(at + size, in->lead, 8);
	return size + in->option_bytes + in->payload_bytes;
}

static struct made_frame frame_of(const struct fields *in)
{
	struct made_frame frame = {0};
	uint8_t *ip = frame.bytes + 14,
		proto = in->is_ipv6 && in->proto == IPPROTO_ICMP ? IPPROTO_ICMPV6 : in->proto;
	size_t header = in->is_ipv6 ? in->fragment ? 48 : 40 : 20,
	       size = put_transport(ip + header, in);

	frame.length = 14 + header + size;
	put(frame.bytes + 12, in->is_ipv6 ? 0x86dd : 0x0800, 2);
	if (!in->is_ipv6) {
		put(ip,
		    0x4500ull << 48 | (header + size) << 32 | (uint64_t)in->id << 16 | in->fragment,
		    8);
		put(ip + 8, (uint64_t)in->ttl << 8 | proto, 2);
		put(ip + 12, (uint64_t)in->source << 32 | 0xc6120001, 8);
		return frame;
	}
	put(ip,
	    6ull << 60 | (header - 40 + size) << 16 |
		    (uint64_t)(in->fragment ? IPPROTO_FRAGMENT : proto) << 8 | in->ttl,
	    8);
	put(ip + 8, 0x2a00ull << 48 | (uint64_t)in->source << 20, 8);
	put(ip + 16, in->source, 8);
	put(ip + 24, 0x20010db8ull << 32, 8);
	ip[39] = 1;
	if (in->fragment)
		put(ip + 40,
		    (uint64_t)proto << 56 |
			    (uint64_t)((in->fragment & 0x1fff) << 3 | in->fragment >> 13) << 32 |
			    in->id,
		    8);
	return frame;
}

static uint32_t any_source(uint64_t *random)
{
	return (uint32_t)(1 + random_below(random, 223)) << 24 |
	       (uint32_t)random_below(random, 1 << 24);
}

static void make_syn(struct fields *out, const struct system *system, uint64_t *random)
{
	out->proto = IPPROTO_TCP;
	out->flags = SYN;
	out->port = (uint16_t)PICK(random, 443, 443, 443, 80);
	out->window = system->window;
	out->option_bytes = system->option_bytes;
	out->lead = 0x0204ull << 48 | PICK(random, 1460, 1460, 1460, 1452, 1440, 1400, 1380) << 32 |
		    system->options;
}

static void make_query(struct fields *out, uint64_t *random)
{
	out->port = 53;
	out->source_port = (uint16_t)(1024 + random_below(random, 64512));
	out->payload_bytes = (uint16_t)(28 + random_below(random, 45));
	out->lead = random_below(random, 65536) << 48 |
		    PICK(random, 0x0000, 0x0010, 0x0010, 0x0100, 0x0120) << 32 | 0x00010000;
}

static struct fields real_fields(const struct clients *clients, uint64_t *random)
{
	uint64_t client = clients->seed << 32 | random_below(random, 20000), taste = clients->seed;
	const struct system *system = &systems[random_below(&client, ARRAY_SIZE(systems))];
	uint64_t network = clients->seed << 32 | 1u << 30 | random_below(&client, 1500);
	uint64_t web = 10 + random_below(&taste, 60), dns = 10 + random_below(&taste, 60),
		 use = random_below(random, web + dns + 42);
	struct fields out = {
		.is_ipv6 = random_below(&client, 100) < clients->ipv6_percent,
		.source = (any_source(&network) & 0xffff0000) |
			  (uint32_t)random_below(&client, 65536),
		.proto = IPPROTO_UDP,
		.ttl = (uint8_t)(system->ttl - 4 - random_below(&client, 20)),
		.source_port = (uint16_t)(system->first_port + random_below(random, system->ports)),
	};

	if (use < web) {
		make_syn(&out, system, random);
	} else if (use < web + dns) {
		make_query(&out, random);
	} else if ((use -= web + dns) < 20) {
		out.port = 443;
		out.payload_bytes = (uint16_t)PICK(random, 1200, 1250, 1252, 1350, 1357);
		out.lead = (0xc0 + random_below(random, 16)) << 56 | 0x0000000108ull << 16 |
			   random_below(random, 65536);
	} else if (use < 40) {
		out.port = 27015;
		out.payload_bytes = (uint16_t)(20 + random_below(random, 180));
		out.lead = random_next(random);
	} else {
		out.proto = IPPROTO_ICMP;
		out.flags = 8;
		out.payload_bytes = system->ttl == 128 ? 32 : 56;
		out.lead = system->ttl == 128 ? 0x6162636465666768 : random_next(random);
	}
	return out;
}

struct made_frame real_packet(struct clients *clients)
{
	struct fields fields = real_fields(clients, &clients->random);

	return frame_of(&fields);
}

static void make_reflected_udp(struct fields *out, uint64_t fixed, uint64_t *random)
{
	uint64_t errors = 2 + random_below(&fixed, 6),
		 reflector = fixed + 100 * random_below(random, 1 + random_below(&fixed, 3));

	out->source_port =
		(uint16_t)PICK(&reflector, 19, 53, 123, 161, 389, 1900, 3702, 11211, 37810);
	out->port =
		(uint16_t)(fixed % 2 ? PICK(&fixed, 53, 443, 27015) : random_below(random, 65536));
	out->payload_bytes =
		(uint16_t)(random_below(&reflector, 2) ? 200 + random_below(&reflector, 1200)
						       : 250 + random_below(random, 1100));
	out->lead = random_below(&reflector, 3) ? random_next(&reflector) : random_next(random);
	if (random_below(random, 100) >= errors)
		return;
	*out = (struct fields){out->is_ipv6,
			       out->source,
			       IPPROTO_ICMP,
			       out->ttl,
			       .flags = 3,
			       .payload_bytes = (uint16_t)PICK(random, 28, 36, 68, 79),
			       .lead = 0x45000024ull << 32 | random_below(random, 1 << 16) << 16};
}

static void make_fragment(struct fields *out, uint32_t sent, uint64_t *random)
{
	uint64_t datagram = sent / 3;

	out->source = any_source(&datagram);
	out->id = (uint16_t)random_next(&datagram);
	out->source_port = 53;
	out->port = (uint16_t)random_next(&datagram);
	out->fragment = (uint16_t)((sent % 3 < 2) << 13 | sent % 3 * 181);
	out->payload_bytes = (uint16_t)(sent % 3 < 2 ? 1440 : 100 + random_below(random, 1200));
	out->lead =
		sent % 3 ? random_next(random) : random_below(random, 65536) << 48 | 0x83800001000e;
}

static void make_tcp_flood(struct fields *out, enum flood_kind kind, uint64_t fixed,
			   uint64_t *random)
{
	out->proto = IPPROTO_TCP;
	out->flags = SYN;
	out->port = (uint16_t)PICK(&fixed, 80, 443);
	out->window = (uint16_t)PICK(&fixed, 0, 512, 1024, 8192, 64240, 65535);
	if (kind == FLOOD_RANDOM_SYN) {
		out->window = (uint16_t)random_next(random);
		out->ttl = (uint8_t)(20 + random_below(random, 230));
	} else if (kind == FLOOD_LINUX_SYN) {
		make_syn(out, systems, &fixed);
		out->ttl = (uint8_t)(230 + random_below(&fixed, 15) + random_below(random, 6));
	} else if (kind == FLOOD_ACK) {
		out->flags = (uint8_t)PICK(&fixed, ACK, ACK | PSH, RST);
		out->payload_bytes = (uint16_t)PICK(&fixed, 0, 512, 1400);
		out->lead = random_next(random);
	} else if (kind == FLOOD_REFLECTED_TCP) {
		make_syn(out, &systems[random_below(random, ARRAY_SIZE(systems))], random);
		out->source_port = out->port;
		out->port = (uint16_t)random_next(random);
		out->flags = (uint8_t)PICK(random, SYN | ACK, SYN | ACK, SYN | ACK, RST | ACK, RST);
		out->option_bytes = out->flags & RST ? 0 : out->option_bytes;
	} else {
		out->ttl = (uint8_t)(255 - 5 - random_below(random, 15));
	}
}

struct made_frame flood_packet(struct flood *flood, const struct clients *clients)
{
	uint64_t *random = &flood->random, fixed = hash_finish(flood->seed),
		 bot = fixed + 1000 * random_below(random, 6);
	struct fields out = {
		.is_ipv6 = flood->is_ipv6,
		.source = any_source(random),
		.proto = IPPROTO_UDP,
		.ttl = (uint8_t)(PICK(random, 64, 64, 128, 255) - 4 - random_below(random, 20)),
		.source_port = (uint16_t)(1024 + random_below(random, 64512)),
	};

	switch (flood->kind) {
	case FLOOD_REFLECTED_UDP:
		make_reflected_udp(&out, fixed, random);
		break;
	case FLOOD_FRAGMENTS:
		make_fragment(&out, flood->sent, random);
		break;
	case FLOOD_JUNK_AT_SERVICE:
		out.port = (uint16_t)PICK(&fixed, 53, 443, 27015);
		out.payload_bytes = (uint16_t)(300 + random_below(random, 700));
		out.lead = random_next(random);
		break;
	case FLOOD_DNS_QUERIES:
		make_query(&out, random);
		out.payload_bytes = (uint16_t)(40 + random_below(&fixed, 20));
		out.lead = (out.lead & 0xffff0000ffffffff) | 0x0100ull << 32;
		out.ttl = (uint8_t)(240 + random_below(random, 8));
		break;
	case FLOOD_PING:
		out.proto = IPPROTO_ICMP;
		out.flags = 8;
		out.payload_bytes = (uint16_t)PICK(&fixed, 0, 64, 1000, 1400);
		break;
	case FLOOD_ANY_PROTOCOL:
		out.proto = (uint8_t)(61 + random_below(random, 28));
		out.payload_bytes = (uint16_t)(500 + random_below(&fixed, 500));
		out.lead = random_next(random);
		break;
	case FLOOD_SWEEP:
		out.source = 0x0b000000 + 3 * flood->sent;
		out.source_port = (uint16_t)(flood->sent / 2);
		out.port = 27015;
		out.payload_bytes = 512;
		break;
	case FLOOD_BOTNET:
	case FLOOD_COPY:
		out = real_fields(clients, random);
		if (flood->kind == FLOOD_COPY)
			break;
		out.is_ipv6 = flood->is_ipv6;
		out.source =
			(any_source(&bot) & 0xffff0000) | (uint32_t)random_below(random, 65536);
		break;
	default:
		make_tcp_flood(&out, flood->kind, fixed, random);
	}
	flood->sent++;
	return frame_of(&out);
}
