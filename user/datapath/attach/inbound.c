#include "datapath/attach/inbound.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "datapath/attach/driver.h"

/* Whoever has brought an interface up may still be setting its MTU, queues and offloads. */
#define SETTLING_NS (5 * NS_PER_SECOND)

#define WAITING_NOTE "XDP waits until it has been up for 5 s"

#define FIRST_RETRY_NS	 (2 * NS_PER_SECOND)
#define LONGEST_RETRY_NS (60 * NS_PER_SECOND)

int hooks_put(const struct hooks *hooks, uint32_t ifindex, enum hook_kind kind,
	      struct programs *programs, struct error *err)
{
	struct hook hook = hook_at(hooks, ifindex, kind);
	int fd;

	if (hook_is_live(hook))
		return 0;
	fd = roots_point(&hooks->roots, hook_program(kind), programs, err);
	return fd < 0 ? fd : hook_attach(hook, fd, err);
}

/* Turns one hook at tc ingress into the other, if it is there. */
static int convert(const struct hooks *hooks, struct hook hook, enum hook_kind kind,
		   struct programs *programs, struct error *err)
{
	int fd;

	if (!hook_is_live(hook))
		return 0;
	fd = roots_point(&hooks->roots, hook_program(kind), programs, err);
	return fd < 0 ? fd : hook_convert(hook, kind, fd, err);
}

int inbound_move_to_tc(const struct hooks *hooks, struct attachment *attachment,
		       struct programs *programs, struct error *err)
{
	uint32_t ifindex = attachment->ifindex;
	int code =
		convert(hooks, hook_at(hooks, ifindex, HOOK_HANDOVER), HOOK_INGRESS, programs, err);

	if (code || (code = hooks_put(hooks, ifindex, HOOK_INGRESS, programs, err)))
		return code;
	if (attachment->inbound != HOOK_INGRESS)
		hook_remove(hook_at(hooks, ifindex, attachment->inbound));
	attachment->inbound = HOOK_INGRESS;
	return 0;
}

/* The new hook comes before the old one goes. The two kinds of XDP exclude each other. */
static int move_to_xdp(const struct hooks *hooks, struct attachment *attachment,
		       enum hook_kind kind, const struct attach_spec *spec, struct error *err)
{
	uint32_t ifindex = attachment->ifindex;
	struct hook tc = hook_at(hooks, ifindex, HOOK_INGRESS);
	bool handover = spec->features & FEATURES_BEHIND_XDP;
	int code = 0;

	if (attachment->inbound != kind && (handover || attachment->inbound != HOOK_INGRESS))
		code = inbound_move_to_tc(hooks, attachment, spec->programs, err);
	/* Load the handover program first: until the conversion, both hooks judge each packet. */
	if (!code && handover)
		code = MIN(programs_get(spec->programs, PROGRAM_HANDOVER, err), 0);
	if (code || (code = hooks_put(hooks, ifindex, kind, spec->programs, err)))
		return code;
	attachment->inbound = kind;
	if (handover)
		return convert(hooks, tc, HOOK_HANDOVER, spec->programs, err);
	hook_remove(tc);
	return 0;
}

static int follow_handover(const struct hooks *hooks, const struct attachment *attachment,
			   const struct attach_spec *spec, struct error *err)
{
	if (attachment->inbound != HOOK_INGRESS && spec->features & FEATURES_BEHIND_XDP)
		return hooks_put(hooks, attachment->ifindex, HOOK_HANDOVER, spec->programs, err);
	hook_remove(hook_at(hooks, attachment->ifindex, HOOK_HANDOVER));
	return 0;
}

/* Why the interface must stay at tc, up or down. "" for `mode: tc`; NULL if it may have XDP. */
static const char *why_tc(const struct interface *interface, enum attach_mode mode)
{
	if (mode != MODE_AUTO)
		return mode == MODE_TC ? "" : NULL;
	if (!interface->ethernet)
		return "it has no Ethernet header, which XDP needs";
	return driver_xdp_drawback(interface,
				   *interface->kind ? 0 : driver_xdp_features(interface->index));
}

static void set_note(struct attachment *attachment, const char *text, bool is_refused)
{
	snprintf(attachment->note, sizeof(attachment->note), "%.*s",
		 (int)sizeof(attachment->note) - 1, text);
	attachment->is_refused = is_refused;
}

static int try_xdp(const struct hooks *hooks, struct attachment *attachment,
		   const struct interface *interface, const struct attach_spec *spec,
		   struct error *err)
{
	enum hook_kind kind = spec->policy->mode == MODE_GENERIC ? HOOK_GENERIC : HOOK_NATIVE;
	int code = interface->ethernet ? move_to_xdp(hooks, attachment, kind, spec, err)
				       : error_set(err, -EOPNOTSUPP,
						   "it has no Ethernet header, which XDP needs");

	set_note(attachment, code ? err->text : "", code && spec->policy->mode != MODE_AUTO);
	attachment->retry_ns =
		code ? MIN(MAX(2 * attachment->retry_ns, FIRST_RETRY_NS), LONGEST_RETRY_NS) : 0;
	/*
	 * No retry if another XDP program is attached. weir might take the hook while that program
	 * restarts, and so lock it out.
	 */
	attachment->xdp_due_ns = !code || code == -EBUSY || code == -EEXIST
					 ? FOREVER_NS
					 : boot_ns() + attachment->retry_ns;
	return code;
}

/* Notes when XDP is to be tried. A driver gets it only while its interface is up. */
static void follow_state(struct attachment *attachment, const struct interface *interface,
			 enum attach_mode mode, bool is_requested)
{
	bool is_up = interface->up || mode == MODE_GENERIC;

	if (attachment->adopted || attachment->asked != mode)
		attachment->xdp_due_ns = 0;
	else if (is_up && !attachment->was_up)
		attachment->xdp_due_ns =
			mode == MODE_GENERIC || is_requested ? 0 : boot_ns() + SETTLING_NS;
	attachment->was_up = is_up;
}

static int choose_hook(const struct hooks *hooks, struct attachment *attachment,
		       const struct interface *interface, const struct attach_spec *spec,
		       bool is_strict, struct error *err)
{
	const char *why = why_tc(interface, spec->policy->mode);
	int code = 0;

	/*
	 * Trying XDP on an interface that is down disturbs no traffic, and shows at once whether
	 * the policy's mode is possible.
	 */
	if (!why && (attachment->was_up ? attachment->xdp_due_ns <= boot_ns() : is_strict))
		code = try_xdp(hooks, attachment, interface, spec, err);
	if (code && is_strict)
		return code;
	if (why || !attachment->was_up) {
		set_note(attachment, why ?: WAITING_NOTE, false);
		attachment->xdp_due_ns = FOREVER_NS;
	} else if (!code && attachment->inbound != HOOK_INGRESS) {
		return 0;
	} else if (!*attachment->note) {
		set_note(attachment, WAITING_NOTE, false);
	}
	return inbound_move_to_tc(hooks, attachment, spec->programs, err);
}

int inbound_settle(const struct hooks *hooks, struct attachment *attachment,
		   const struct interface *interface, const struct attach_spec *spec,
		   bool is_requested, struct error *err)
{
	static const char *const names[] = {[HOOK_NATIVE] = "native XDP",
					    [HOOK_GENERIC] = "generic XDP",
					    [HOOK_INGRESS] = "tc ingress"};
	const struct attachment before = *attachment;
	enum attach_mode mode = spec->policy->mode;
	bool is_live = hook_is_live(hook_at(hooks, interface->index, attachment->inbound));
	bool is_strict = is_requested && mode != MODE_AUTO && !before.adopted &&
			 (!is_live || before.asked != mode);
	int code;

	follow_state(attachment, interface, mode, is_requested);
	if (!is_live && attachment->inbound != HOOK_INGRESS)
		attachment->xdp_due_ns = 0;
	attachment->asked = mode;
	attachment->adopted = false;
	if ((code = choose_hook(hooks, attachment, interface, spec, is_strict, err)))
		return code;
	if (!is_live || before.adopted || before.inbound != attachment->inbound ||
	    strcmp(before.note, attachment->note) != 0)
		log_line("%s: limiting at %s%s%s", interface->name, names[attachment->inbound],
			 *attachment->note ? ", since " : "", attachment->note);
	return follow_handover(hooks, attachment, spec, err);
}
