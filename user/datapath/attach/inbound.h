/* Which hook judges an interface's inbound packets, and moving between hooks with no gap. */
#pragma once

#include "datapath/attach/hooks.h"

/*
 * Puts the attachment on the best hook that it can have now. It fails only if that is none, or if
 * `is_ordered` and the hook that the policy's mode names is refused. `is_ordered` is for a start or
 * a change, which need not wait for an interface that is up to settle.
 */
int inbound_settle(const struct hooks *hooks, struct attachment *attachment,
		   const struct interface *interface, const struct attach_spec *spec,
		   bool is_ordered, struct error *err);

int inbound_move_to_tc(const struct hooks *hooks, struct attachment *attachment,
		       struct programs *programs, struct error *err);

/* Attaches the root program of this kind, unless it is there. */
int hooks_put(const struct hooks *hooks, uint32_t ifindex, enum hook_kind kind,
	      struct programs *programs, struct error *err);
