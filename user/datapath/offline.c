/* Stands in for the kernel under the headers of bpf/: the context, the helpers and two tables. */
#include "datapath/offline.h"

#include <string.h>
#include <sys/param.h>

#define HAS(features) (((features) & (FEATURE_REPLAY | FEATURE_REPLIES | FEATURE_ESTABLISHED)) != 0)

#include "lib/bpf.h"

#define IFINDEX	      1
#define FRAGMENT_SETS TABLE_SETS_FOR(16384)

static struct {
	const uint8_t *data;
	size_t captured;
} recorded;

static struct table_set flow_sets[CLASS_FLOWS_LINES], fragment_sets[TABLE_LINES(FRAGMENT_SETS)];
static struct cpu_state this_state[1];
static struct config this_config[1];

static long load_bytes(const void *context, __u32 offset, void *to, __u32 size)
{
	(void)context;
	memset(to, 0, size);
	if (offset < recorded.captured)
		memcpy(to, recorded.data + offset, MIN(size, recorded.captured - offset));
	return 0;
}

/* An outer map holds one table, and a table is an array of sets. */
static void *look_up(void *map, __u32 index)
{
	if (map == &weir_flows || map == &weir_keys)
		return map == &weir_flows ? flow_sets : fragment_sets;
	return map == flow_sets || map == fragment_sets ? (struct table_set *)map + index : NULL;
}

/* There is no first buffer, so every header is copied, and is then aligned. */
#define CONTEXT_POINTER(context, type, field) ((__u8 *)this_state)
#define bpf_xdp_load_bytes		      load_bytes
#define bpf_skb_load_bytes		      load_bytes
#define bpf_sk_lookup_udp(...)		      NULL
#define bpf_skc_lookup_tcp(...)		      NULL
#define array_at			      look_up

/* Much of what they hold is of no use here. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#include "conntrack/fragments.h"
#include "conntrack/tracker.h"

static void start(void)
{
	if (this_config->flows.sets)
		return;
	for (__u64 i = 0; i < SEED_WORDS; i++)
		this_config->seed.words[i] = hash_finish(hash_finish(i + SEED_WORDS));
	this_config->flows = (struct table_ref){TABLE_SETS_FOR(300000), 0, CLASS_FLOWS};
	this_config->fragments = (struct table_ref){FRAGMENT_SETS, 0, CLASS_KEYS};
	memset(this_config->client_ports + FIRST_CLIENT_PORT / 64, 0xff,
	       (PORT_COUNT - FIRST_CLIENT_PORT) / 8);
}

static struct prefix whole_address(enum family family, struct address address)
{
	const uint64_t words[] = {bpf_cpu_to_be64(address.high), bpf_cpu_to_be64(address.low)};

	return prefix_from_bytes(family, words, family_bits(family));
}

struct parsed_frame offline_parse(const uint8_t *frame, size_t captured, size_t length,
				  uint32_t mtu)
{
	struct xdp_md context = {.ingress_ifindex = IFINDEX};
	struct parsed_frame result = {0};
	const struct tuple *tuple = &result.packet.tuple;
	size_t addresses_end;

	start();
	recorded.data = frame;
	recorded.captured = captured;
	global.replay_length = (__u32)MIN(length, INT32_MAX);
	global.least_generic_mtu = mtu;
	global.interfaces[IFINDEX] =
		(struct interface_info){.ifindex = IFINDEX, .mtu = mtu, .ingress = INGRESS_GENERIC};
	this_state->packet = (struct packet){.tuple.family = FAMILY_COUNT};
	result.kind = parse((struct frame){.context = &context, .hook = HOOK_XDP}, this_state);
	result.packet = this_state->packet;
	recorded.captured = 0;

	addresses_end =
		result.packet.network_offset +
		(tuple->family == FAMILY_IPV4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr));
	result.has_addresses = tuple->family < FAMILY_COUNT && addresses_end <= captured;
	if (result.has_addresses) {
		result.source = whole_address(tuple->family, tuple->source);
		result.destination = whole_address(tuple->family, tuple->destination);
	}
	return result;
}

static void take_packet(const struct packet *pkt, enum direction direction, uint64_t now_ns)
{
	start();
	this_state->packet = *pkt;
	this_state->flow = (struct flow){0};
	this_state->clock = (struct cpu_clock){.now_ns = now_ns, .exact = true};
	if (!is_fragment(pkt))
		return;
	fragments_follow(this_state, this_config, direction);
	fragments_admit(this_state, this_config, direction);
}

bool offline_send(const struct packet *pkt, uint64_t now_ns)
{
	struct __sk_buff context = {0};

	take_packet(pkt, OUTBOUND, now_ns);
	tracker_send((struct frame){.context = &context, .hook = HOOK_TC_EGRESS}, this_state,
		     this_config);
	return this_state->flow.hash && flow_read(this_state, this_config, 0) & FLOW_OURS;
}

bool offline_receive(struct packet *pkt, uint64_t now_ns)
{
	struct xdp_md context = {0};
	struct frame frame = {.context = &context, .hook = HOOK_XDP};

	take_packet(pkt, INBOUND, now_ns);
	tracker_receive(frame, this_state, this_config);
	tracker_admit(frame, this_state, this_config);
	*pkt = this_state->packet;
	return this_state->flow.entry & FLOW_ACCEPTED;
}
