/*
 * A frame, after three bytes that say how it arrives. The kernel's parser must read it as the model
 * does.
 */
#include "support/fuzz.h"

#include <linux/if_ether.h>
#include <netinet/in.h>
#include <sys/param.h>

#include "support/arrival.h"

#define CHOICE_BYTES 3

#define agree(field) require(got->field == model->field, "the parsers differ")

static struct arrival arrival_of(const uint8_t *data, size_t size)
{
	static const uint16_t bare_types[] = {0, ETH_P_IP, ETH_P_IPV6, ETH_P_ARP};
	struct arrival arrival = {.data = data + CHOICE_BYTES,
				  .length = (uint32_t)size - CHOICE_BYTES,
				  .at_tc = data[0] & 1,
				  .segment_size = data[2]};

	arrival.linear = data[1] ? MIN(data[1] - 1U, arrival.length) : arrival.length;
	arrival.is_generic = !arrival.at_tc && data[0] & 2;
	arrival.has_lifted_tag = arrival.at_tc && data[0] & 2;
	arrival.bare_type = arrival.at_tc ? bare_types[data[0] >> 2 & 3] : 0;
	return arrival;
}

static void compare_headers(const struct packet *got, const struct packet *model)
{
	agree(flags), agree(tuple.family), agree(tuple.proto);
	agree(tuple.source.high), agree(tuple.source.low);
	agree(tuple.destination.high), agree(tuple.destination.low);
	agree(tuple.source_port), agree(tuple.port);
	agree(network_offset), agree(transport_offset), agree(end_offset);
	if (model->flags & (PACKET_FIRST_FRAGMENT | PACKET_LATER_FRAGMENT))
		agree(fragment_proto);
	if (model->flags & PACKET_LATER_FRAGMENT)
		return;
	if (model->flags & PACKET_HAS_PORTS)
		agree(payload_offset);
	if (model->tuple.proto == IPPROTO_TCP)
		agree(tuple.tcp_flags), agree(sequence), agree(acknowledged);
	if (is_icmp(&model->tuple))
		agree(tuple.icmp_type), agree(payload_offset);
}

static void check_kernel(const struct arrival *arrival, enum parsed reading,
			 const struct packet *model)
{
	struct packet packet, *got = &packet;

	require(kernel_parse(arrival, got) == reading, "the parsers differ");
	agree(bytes), agree(segments);
	if (reading != PARSED_IP)
		return;
	compare_headers(got, model);
	agree(hop_limit);
	if (model->tuple.proto == IPPROTO_TCP && !(model->flags & PACKET_LATER_FRAGMENT))
		agree(window);
	if (model->flags & (PACKET_FIRST_FRAGMENT | PACKET_LATER_FRAGMENT))
		agree(fragment_id);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct arrival arrival;

	struct packet model;
	enum parsed reading;

	if (size < CHOICE_BYTES)
		return 0;
	arrival = arrival_of(data, size);
	reading = model_parse(&arrival, &model);
	check_kernel(&arrival, reading, &model);
	return 0;
}
