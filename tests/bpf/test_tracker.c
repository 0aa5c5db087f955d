/* What the connection tracker holds at its default size, and what gives way under load. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "datapath/inspect/tracker.h"
#include "datapath/maps/tag_filters.h"
#include "support/rig.h"

/* Only exempt packets pass the ports that are asked about. */
#define RULES                                                                                      \
	"rules: [{name: open, port: 443, tcp-flags: no-syn, rate: 0, exempt: established},"        \
	"{name: back, port: 444, rate: 0, exempt: known},"                                         \
	"{name: all, rate: 0, action: count, exempt: [replies, ongoing]}]"

#define HOST	   0xc0000201
#define CLIENTS	   0x0a000000
#define OTHERS	   0x20000000
#define OUR_NUMBER 7000
#define IDLE	   1000
#define LOAD_NS	   (130 * NS_PER_SECOND)
#define START_NS   (20000 * NS_PER_DAY)

struct world {
	struct simulator *simulator;
	uint64_t now_ns;
};

struct message {
	uint32_t peer;
	uint16_t peer_port;
	uint16_t own_port;
	uint8_t flags; /* 0 for UDP */
};

static struct world world_open(const char *text)
{
	CLEANUP(policy_free) struct policy policy = {0};
	struct world world = {.now_ns = START_NS};
	struct error err;

	rig_need_root();
	if (policy_parse(text, strlen(text), "test", &policy, &err) ||
	    simulator_open(&policy, &(struct runtime_entries){0}, &world.simulator, &err))
		fail_msg("%s", err.text);
	return world;
}

/* A UDP header is read from the same bytes as a TCP one. */
static bool passes(const struct world *world, enum direction direction, struct message message)
{
	bool out = direction == OUTBOUND, passed;
	struct __attribute__((packed)) {
		struct ether_header ethernet;
		struct iphdr ip;
		struct tcphdr tcp;
	} data = {
		.ethernet.ether_type = htons(ETHERTYPE_IP),
		.ip = {.version = 4,
		       .ihl = 5,
		       .tot_len = htons(40),
		       .ttl = 64,
		       .protocol = message.flags ? IPPROTO_TCP : IPPROTO_UDP},
		.tcp = {.th_sport = htons(out ? message.own_port : message.peer_port),
			.th_dport = htons(out ? message.peer_port : message.own_port),
			.th_seq = htonl(OUR_NUMBER),
			.th_ack = htonl(OUR_NUMBER + 1),
			.th_off = 5,
			.th_flags = message.flags},
	};
	struct simulated_frame frame = {(const uint8_t *)&data, sizeof(data), sizeof(data),
					world->now_ns, direction};
	struct error err;

	data.ip.saddr = htonl(out ? HOST : message.peer);
	data.ip.daddr = htonl(out ? message.peer : HOST);
	if (simulator_judge(world->simulator, &frame, &passed, &err))
		fail_msg("%s", err.text);
	return passed;
}

static void accept_client(const struct world *world, uint32_t peer, uint16_t port)
{
	passes(world, OUTBOUND, (struct message){peer, port, 443, TH_SYN | TH_ACK});
	passes(world, INBOUND, (struct message){peer, port, 443, TH_ACK});
}

static uint32_t count_established(const struct world *world, uint32_t clients)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < clients; i++)
		count += passes(world, INBOUND, (struct message){CLIENTS + i, 4000, 443, TH_PUSH});
	return count;
}

static uint32_t count_known(const struct world *world, uint32_t clients)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < clients; i++)
		count += passes(world, INBOUND, (struct message){CLIENTS + i, 4001, 444, TH_SYN});
	return count;
}

static bool is_degraded(const struct world *world)
{
	CLEANUP(strings_free) string_list lines = {0};

	tracker_degraded(simulator_datapath(world->simulator), &lines);
	return lines.count;
}

static void defaults_hold_what_they_promise_in_32_mb(void **state)
{
	struct world world = world_open(RULES);
	const struct datapath *datapath = simulator_datapath(world.simulator);
	const struct config *config = datapath->config;
	uint32_t known;

	for (uint32_t i = 0; i < 500000; i++, world.now_ns += 100000) {
		accept_client(&world, CLIENTS + i, 4000);
		if (i >= 100000)
			passes(&world, OUTBOUND,
			       (struct message){CLIENTS + i, 4000, 443, TH_FIN | TH_ACK});
	}
	known = count_known(&world, 500000);
	print_message("%u of 500000 clients are known\n", known);
	assert_int_equal(count_established(&world, 100000), 100000);
	assert_in_range(known, 499750, 500000);
	assert_int_equal(tracker_usage(datapath, TRACKER_FLOWS).used, 100000);
	assert_in_range(tracker_usage(datapath, TRACKER_KNOWN).used, known - 250, known);
	assert_false(is_degraded(&world));
	assert_true((TABLE_LINES(config->flows.sets) + TABLE_LINES(config->known.sets)) *
				    sizeof(struct table_set) +
			    sizeof(datapath->maps.global->tag_filters) <
		    32000000);
	assert_int_equal(config->flows.size_class, CLASS_FLOWS);
	assert_int_equal(config->known.size_class, CLASS_KNOWN);
	simulator_close(world.simulator);
}

static void query(const struct world *world, uint32_t n)
{
	struct message message = {OTHERS + n % 5000, 53, (uint16_t)(32768 + n % 28000)};

	passes(world, OUTBOUND, message);
	passes(world, INBOUND, message);
}

static void short_connection(const struct world *world, uint32_t n)
{
	struct message message = {OTHERS + n % 500, (uint16_t)(1024 + n / 500), 443,
				  TH_FIN | TH_ACK};

	accept_client(world, message.peer, message.peer_port);
	passes(world, OUTBOUND, message);
}

static void reset_connection(const struct world *world, uint32_t n)
{
	struct message message = {OTHERS + n % 500, (uint16_t)(1024 + n / 500), 443, TH_RST};

	accept_client(world, message.peer, message.peer_port);
	passes(world, INBOUND, message);
}

static void answered_forgery(const struct world *world, uint32_t n)
{
	static const uint8_t answers[] = {TH_SYN | TH_ACK, TH_ACK, 0};

	passes(world, OUTBOUND, (struct message){OTHERS + n, 4000, 443, answers[n % 3]});
}

/* The table has a tenth of its default size, so that each load goes through it more than once. */
static void idle_connections_and_known_clients_outlast_any_load(void **state)
{
	static const struct {
		void (*event)(const struct world *world, uint32_t n);
		uint32_t a_second;
	} loads[] = {{query, 900},
		     {short_connection, 600},
		     {reset_connection, 600},
		     {answered_forgery, 3000}};

	for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
		struct world world = world_open("max-flows: 10000\n" RULES);

		for (uint32_t client = 0; client < IDLE; client++)
			accept_client(&world, CLIENTS + client, 4000);
		for (uint32_t n = 0; world.now_ns < START_NS + LOAD_NS; n++) {
			loads[i].event(&world, n);
			world.now_ns += NS_PER_SECOND / loads[i].a_second;
		}
		assert_int_equal(count_established(&world, IDLE), IDLE);
		assert_int_equal(count_known(&world, IDLE), IDLE);
		assert_false(is_degraded(&world));
		simulator_close(world.simulator);
	}
}

static void too_many_clients_are_a_trouble_for_a_while(void **state)
{
	struct world world = world_open("max-flows: 2000\n" RULES);

	for (uint32_t i = 0; i < 40000; i++, world.now_ns += NS_PER_MS) {
		accept_client(&world, CLIENTS + i, 4000);
		passes(&world, OUTBOUND, (struct message){CLIENTS + i, 4000, 443, TH_RST});
	}
	assert_true(is_degraded(&world));
	assert_int_equal(
		tracker_usage(simulator_datapath(world.simulator), TRACKER_FLOWS).evictions, 0);
	world.now_ns += 301 * NS_PER_SECOND;
	count_known(&world, 1);
	assert_false(is_degraded(&world));
	simulator_close(world.simulator);
}

static size_t filter_bits(const struct global_state *global, enum tracker_table table)
{
	size_t bits = 0;

	for (size_t i = 0; i < TAG_FILTER_BITS / 64; i++)
		bits += (size_t)__builtin_popcountll(
			global->tag_filters[table].copies[global->filter_copy][i]);
	return bits;
}

static void rebuilt_filters_have_what_is_left_and_nothing_else(void **state)
{
	struct world world = world_open(RULES);
	struct datapath *datapath = simulator_datapath(world.simulator);
	struct error err;

	for (uint32_t round = 1; round <= 3; round++) {
		accept_client(&world, CLIENTS + round - 1, 4000);
		for (uint32_t n = 0; n < 1000; n++)
			answered_forgery(&world, n);
		world.now_ns += 200 * NS_PER_SECOND;
		count_known(&world, 1);
		assert_int_equal(tag_filters_rebuild(datapath, &err), 0);
		assert_int_equal(count_established(&world, 10), round);
		assert_int_equal(count_known(&world, 10), round);
		assert_int_equal(filter_bits(datapath->maps.global, TRACKER_FLOWS), round);
		assert_int_equal(filter_bits(datapath->maps.global, TRACKER_KNOWN), round);
	}
	simulator_close(world.simulator);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_hold_what_they_promise_in_32_mb),
		cmocka_unit_test(idle_connections_and_known_clients_outlast_any_load),
		cmocka_unit_test(too_many_clients_are_a_trouble_for_a_while),
		cmocka_unit_test(rebuilt_filters_have_what_is_left_and_nothing_else),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
