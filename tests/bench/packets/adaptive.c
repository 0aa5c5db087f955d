#include "adaptive.h"

#include "datapath/maps/signatures.h"

/* As for reflected UDP, each goes by the headers, the payload and the destination. */
void adaptive_fill(struct bpf_object *rivals, struct datapath *datapath)
{
	struct signature signatures[SIGNATURES_A_RULE];
	struct prefix host;
	struct error err;

	if (prefix_parse(HOST_IPV4, &host, &err))
		harness_die(err.text);
	for (size_t i = 0; i < SIGNATURES_A_RULE; i++)
		signatures[i] = (struct signature){
			.value = {.proto = (uint8_t)(PROTO_UDP + SIGNATURES_A_RULE - 1 - i),
				  .destination = host.address.high},
			.mask = {.proto = UINT8_MAX,
				 .destination = UINT64_MAX,
				 .lead = {UINT8_MAX}},
		};
	signatures_set(datapath, 0, signatures, SIGNATURES_A_RULE);
}
