/* Which hook judges an interface's inbound packets, and moving between hooks with no gap. */
#pragma once

#include "datapath/attach/hooks.h"

/*
 * Moves the attachment to the best hook that it can have now. It fails if it can have none.
 *
 * `is_requested` is set for a start or an operator's change. XDP is then tried at once on an
 * interface that is up, and it is an error if the hook that `mode` names is refused.
 */
int inbound_settle(const struct hooks *hooks, struct attachment *attachment,
		   const struct interface *interface, const struct attach_spec *spec,
		   bool is_requested, struct error *err);

int inbound_move_to_tc(const struct hooks *hooks, struct attachment *attachment,
		       struct programs *programs, struct error *err);

/* Attaches the root program of this kind, unless it is there. */
int hooks_put(const struct hooks *hooks, uint32_t ifindex, enum hook_kind kind,
	      struct programs *programs, struct error *err);
