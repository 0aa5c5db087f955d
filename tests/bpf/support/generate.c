#include "generate.h"

#include <stdio.h>
#include <string.h>

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/memory.h"
#include "random.h"

#define PICK(random, pool) ((pool)[random_below(random, ARRAY_SIZE(pool))])

/* A rule takes at most one item of each pool, and no two pools contradict each other. */
static const char *const transports[] = {
	"proto: udp, payload: {offset: 0, hex: ffffffff54}",
	"proto: udp, port: 53, payload: {offset: 11, hex: '54'}",
	"port: [53, 40000]",
	"source-port: 123",
	"except-port: 53",
	"proto: tcp, syn: true",
	"tcp-flags: [ack, no-syn], except-port: tcp/80",
	"tcp-window: 0",
	"ttl: 1",
};
static const char *const addresses[] = {
	"from: [10.0.0.0/30, '2001:db8::/127']", "to: [11.0.0.1, '2001:db9::1']",
	"except: [10.0.0.1, '2001:db8::1']",	 "from-files: list",
	"from-files: list, from: 10.0.0.1",	 "except-files: list",
};
static const char *const others[] = {"length: 0-70", "fragment: false", "interface: eth0",
				     "length: 61-200, interface: eth1"};
static const char *const keys[] = {
	"per: total",
	"per: [source, port]",
	"per: [source, source-port]",
	"per: [port]",
	"per: [source, interface]",
	"per: [source, destination], ipv6-prefix: 128",
	"ipv4-prefix: 24",
	"overrides: {10.0.0.1: unlimited, 10.0.0.2: {rate: 0}}",
};
static const char *const limits[] = {
	"rate: 1/day, burst: 20",
	"rate: 1/day, burst: 3",
	"rate: 1/day, burst: 150",
	"rate: 1B/day, burst: 1500B",
};
static const char *const exemptions[] = {"exempt: []", "exempt: []", "exempt: [replies]",
					 "exempt: [ongoing]", "exempt: [established, known]"};

/* Each of these is a whole rule but for its matches. */
static const char *const specials[] = {
	"rate: 0",
	"rate: 1/day, burst: 9, overrides: {10.0.1.0/24: {burst: 3, group: g}}",
	"rate: 1/day, burst: 9, action: count",
	"rate: 1/day, burst: 9, action: mark, mark: 1",
	"rate: 1/day, burst: 9, action: reject",
	"rate: 1/day, burst: 9, ban-after: 20/day, ban-for: 1h",
	"rate: 1/day, burst: 9, ban-after: 20/day, ban-for: 1h, ban-scope: all",
	"rate: 9/day, algorithm: fixed-window",
	"rate: 9/day, algorithm: sliding-window",
	"rate: 9/day, algorithm: sliding-log",
	"rate: 1/day, algorithm: leaky-bucket",
};
static const char *const lists[] = {
	"allow: 10.0.0.1\ndeny: ['2001:db8::1', 10.0.0.0/31]",
	"deny-files: list",
	"allow-files: list",
	"deny-files: [{file: list, interface: [eth1]}]",
};

static void add_matches(FILE *out, uint64_t *random)
{
	if (!random_below(random, 2))
		fprintf(out, ", %s", PICK(random, transports));
	if (!random_below(random, 3))
		fprintf(out, ", %s", PICK(random, addresses));
	if (!random_below(random, 3))
		fprintf(out, ", %s", PICK(random, others));
	fputs("}\n", out);
}

char *generate_policy(uint64_t *random, uint64_t turn)
{
	uint64_t more = random_below(random, 4);
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fprintf(out, "interfaces: [eth0, eth1]\n%s\nrules:\n",
		turn % 3 == 2 ? lists[turn / 3 % ARRAY_SIZE(lists)] : "");
	fprintf(out, "- {name: first, %s, %s, %s, %s, %s}\n", PICK(random, limits),
		keys[turn % ARRAY_SIZE(keys)], exemptions[turn % ARRAY_SIZE(exemptions)],
		transports[turn / 2 % ARRAY_SIZE(transports)],
		turn % 2 ? addresses[turn / 2 % ARRAY_SIZE(addresses)]
			 : others[turn / 2 % ARRAY_SIZE(others)]);
	if (turn % 16 < ARRAY_SIZE(specials)) {
		fprintf(out, "- {name: special, exempt: [], %s", specials[turn % 16]);
		add_matches(out, random);
	}
	if (turn % 16 == ARRAY_SIZE(specials))
		fputs("- {name: open, algorithm: connections, limit: 2, port: 80}\n", out);
	for (uint64_t i = 0; i < more; i++) {
		fprintf(out, "- {name: r%lu, exempt: [], %s", i, PICK(random, limits));
		if (random_below(random, 2))
			fprintf(out, ", %s", PICK(random, keys));
		add_matches(out, random);
	}
	fclose(out);
	return text;
}

enum sketch_field {
	IPV6,
	SOURCE,
	DESTINATION,
	KIND,
	FROM_PORT,
	PORT,
	SIZE,
	DATA,
	HOPS,
	LINK,
	ODD,
	OUT
};
enum kind {
	KIND_UDP,
	KIND_ALSO_UDP,
	KIND_SYN,
	KIND_ACK,
	KIND_COUNT
};
enum oddity {
	ODD_PADDED = 1,
	ODD_SHORT_UDP,
	ODD_FRAGMENT,
	ODD_CUT,
	ODD_COUNT
};

static const uint8_t choice_counts[SKETCH_FIELDS] = {2, 8, 2, KIND_COUNT, 2,	     3,
						     4, 3, 2, 2,	  ODD_COUNT, 2};

struct sketch sketch_of(bool ipv6, bool second_network, uint8_t host, bool port_80)
{
	return (struct sketch){
		{[IPV6] = ipv6, [SOURCE] = (uint8_t)(4 * second_network + host), [PORT] = port_80}};
}

void sketch_vary(struct sketch *sketch, uint64_t *random)
{
	uint64_t field = random_below(random, 2 * (uint64_t)SKETCH_FIELDS);

	sketch->choices[OUT] = 0;
	if (random_below(random, 2))
		sketch->choices[ODD] = 0;
	if (field < OUT || (field == OUT && !random_below(random, 20)))
		sketch->choices[field] = (uint8_t)random_below(random, choice_counts[field]);
}

static void put_16(uint8_t *at, uint32_t value)
{
	at[0] = (uint8_t)(value >> 8);
	at[1] = (uint8_t)value;
}

/* `size` is that of the transport header and all after it. Returns where they go. */
static uint8_t *put_network(const uint8_t *choices, uint8_t *frame, uint32_t size)
{
	uint8_t proto = choices[KIND] < KIND_SYN ? IPPROTO_UDP : IPPROTO_TCP;
	uint8_t network = choices[SOURCE] / 4, host = choices[SOURCE] % 4, *ip = frame + 14;
	const uint8_t ends4[2][4] = {{10, 0, network, host}, {11, 0, 0, choices[DESTINATION]}};
	const uint8_t ends6[2][16] = {{0x20, 1, 0xd, 0xb8, [7] = network, [15] = host},
				      {0x20, 1, 0xd, 0xb9, [15] = choices[DESTINATION]}};

	if (choices[IPV6]) {
		put_16(frame + 12, 0x86dd);
		ip[0] = 0x60;
		put_16(ip + 4, size);
		ip[6] = proto;
		ip[7] = choices[HOPS];
		memcpy(ip + 8, ends6[choices[OUT]], 16);
		memcpy(ip + 24, ends6[!choices[OUT]], 16);
		return ip + 40;
	}
	put_16(frame + 12, 0x0800);
	ip[0] = 0x45;
	put_16(ip + 2, 20 + size);
	ip[6] = choices[ODD] == ODD_FRAGMENT ? 0x20 : 0;
	ip[8] = choices[HOPS];
	ip[9] = proto;
	memcpy(ip + 12, ends4[choices[OUT]], 4);
	memcpy(ip + 16, ends4[!choices[OUT]], 4);
	return ip + 20;
}

uint32_t sketch_frame(const struct sketch *sketch, uint8_t frame[SKETCH_FRAME_BYTES])
{
	static const uint8_t data[][12] = {
		{0xff, 0xff, 0xff, 0xff, 0x54}, {0xff, 0xff, 0xff, 0xff, 0x55, [11] = 0x54}, {0}};
	static const uint16_t ports[] = {53, 80, 40000}, sizes[] = {4, 5, 12, 60};
	const uint8_t *choices = sketch->choices;
	bool is_udp = choices[KIND] < KIND_SYN;
	uint32_t size = (is_udp ? 8u : 20u) + sizes[choices[SIZE]];
	uint8_t *start = put_network(choices, memset(frame, 0, SKETCH_FRAME_BYTES), size);

	put_16(start + (choices[OUT] ? 2 : 0), choices[FROM_PORT] ? 123 : 4000);
	put_16(start + (choices[OUT] ? 0 : 2), ports[choices[PORT]]);
	if (is_udp) {
		put_16(start + 4, size - (choices[ODD] == ODD_SHORT_UDP));
		memcpy(start + 8, data[choices[DATA]], sizeof(*data));
	} else {
		start[12] = 0x50;
		start[13] = choices[KIND] == KIND_SYN ? TH_SYN : TH_ACK;
		put_16(start + 14, choices[DATA]);
	}
	return (uint32_t)(start - frame) + size + (choices[ODD] == ODD_PADDED ? 20 : 0) -
	       (choices[ODD] == ODD_CUT);
}

const char *sketch_interface(const struct sketch *sketch)
{
	return sketch->choices[LINK] ? "eth1" : "eth0";
}

bool sketch_is_outbound(const struct sketch *sketch)
{
	return sketch->choices[OUT];
}

const char *sketch_describe(const struct sketch *sketch)
{
	static char text[2 * SKETCH_FRAME_BYTES + 16];
	uint8_t frame[SKETCH_FRAME_BYTES];
	uint32_t size = sketch_frame(sketch, frame);
	char *at = text + sprintf(text, "%s ", sketch_interface(sketch));

	for (uint32_t i = 0; i < size; i++)
		at += sprintf(at, "%02x", frame[i]);
	return text;
}
