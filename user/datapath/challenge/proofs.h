/* Which proof the challenges ask for at each port, and why. */
#pragma once

#include "datapath/datapath.h"

struct port_proof {
	struct prefix address;
	uint16_t port; /* 0 in the row for all of a protocol's other ports, which has no address */
	bool is_udp;
	enum challenge proof;
	const char *why;
};

typedef VECTOR(struct port_proof) port_proof_list;

/* TCP's and then UDP's, by port. Empty without a challenge rule. The caller frees `items`. */
port_proof_list proofs_list(const struct datapath *datapath);

/* "cookie", "retransmission", "truncation" or "none". */
const char *proof_name(enum challenge proof);
