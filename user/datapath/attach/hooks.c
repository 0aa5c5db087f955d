#include "datapath/attach/hooks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "datapath/attach/inbound.h"
#include "datapath/attach/interfaces.h"
#include "datapath/attach/owner.h"
#include "datapath/pacing/pacing.h"

static const enum attach_mode modes[] = {
	[HOOK_NATIVE] = MODE_NATIVE,
	[HOOK_GENERIC] = MODE_GENERIC,
	[HOOK_INGRESS] = MODE_TC,
};

const char *attachment_mode(const struct attachment *attachment)
{
	return attach_mode_name(modes[attachment->inbound]);
}

/*
 * Pacing queues are made after the egress hook, and removed before it. So a later controller finds
 * every queue by way of the hook's entry.
 */
static void discard(struct hook hook)
{
	if (hook.kind == HOOK_EGRESS && owner_is_here(hook.folder))
		pacing_remove(hook);
	hook_remove(hook);
}

/*
 * A controller that died while it changed the mode may have left both a tc and an XDP hook. The tc
 * hook judges every packet, so the XDP one is not needed.
 */
static bool is_superseded(const struct hooks *hooks, struct hook hook)
{
	return hook_program(hook.kind) == PROGRAM_XDP &&
	       hook_is_live(hook_at(hooks, hook.ifindex, HOOK_INGRESS));
}

static void adopt(struct hooks *hooks, bool claim)
{
	hook_list found = owner_hooks(hooks->folder);
	bool here = owner_is_here(hooks->folder);

	for (size_t i = 0; i < found.count; i++) {
		struct hook hook = found.items[i];
		const struct interface_info *info =
			interface_info_find(hooks->global, hook.ifindex);
		bool live = (!here && hook_is_clsact(hook)) || hook_is_live(hook);
		struct attachment *attachment;

		if (!live || is_superseded(hooks, hook)) {
			if (claim && hook.kind != HOOK_EGRESS)
				hook_remove(hook);
		} else if (hook_kind_is_inbound(hook.kind) &&
			   !hooks_attachment(hooks, hook.ifindex)) {
			attachment = vector_add(&hooks->attached);
			*attachment = (struct attachment){
				.ifindex = hook.ifindex,
				.inbound = hook.kind,
				.clsact = hook_is_clsact(hook_at(hooks, hook.ifindex, HOOK_EGRESS)),
				.adopted = true,
				.pacing = {{.wanted = true}, {.wanted = true}},
			};
			if (info)
				memcpy(attachment->name, info->name, IF_NAMESIZE - 1);
		}
	}
	for (size_t i = 0; claim && i < found.count; i++)
		if (!hooks_attachment(hooks, found.items[i].ifindex))
			discard(found.items[i]);
	for (size_t i = 0; claim && i < INTERFACE_SLOTS; i++)
		if (!hooks->global->interfaces[i].is_copy &&
		    !hooks_attachment(hooks, hooks->global->interfaces[i].ifindex))
			hooks->global->interfaces[i].ifindex = 0;
	free(found.items);
}

int hooks_open(const char *pins, struct global_state *global, bool claim, struct hooks **hooks,
	       struct error *err)
{
	AUTO_FREE char *folder = memory_format("%s/hooks", pins);
	int code = claim ? owner_claim(folder, err) : 0;

	if (code)
		return code;
	*hooks = memory_zeroed(1, sizeof(**hooks));
	memset(&(*hooks)->roots, -1, sizeof((*hooks)->roots));
	(*hooks)->folder = TAKE(folder);
	(*hooks)->global = global;
	adopt(*hooks, claim);
	return claim ? roots_open(&(*hooks)->roots, pins, err) : 0;
}

void hooks_close(struct hooks *hooks)
{
	if (!hooks)
		return;
	roots_close(&hooks->roots);
	free(hooks->attached.items);
	free(hooks->skipped.items);
	strings_free(&hooks->doubts);
	free(hooks->folder);
	free(hooks);
}

static void detach(struct hooks *hooks, struct attachment *attachment)
{
	struct interface_info *info = interface_info_find(hooks->global, attachment->ifindex);

	for (enum hook_kind kind = 0; kind < HOOK_KINDS; kind++)
		discard(hook_at(hooks, attachment->ifindex, kind));
	if (info)
		info->ifindex = 0;
	*attachment = hooks->attached.items[--hooks->attached.count];
}

/* Attaches the egress hook first, so that no reply is judged before its flow could be learnt. */
static int claim_interface(struct hooks *hooks, uint32_t ifindex, struct programs *programs,
			   struct error *err)
{
	AUTO_CLOSE int lock = owner_lock(hooks->folder);
	int code = owner_check_free(hooks->folder, ifindex, err);

	return code ? code : hooks_put(hooks, ifindex, HOOK_EGRESS, programs, err);
}

static int attach(struct hooks *hooks, const struct interface *interface,
		  const struct attach_spec *spec, bool is_requested, struct error *err)
{
	struct attachment *attachment = hooks_attachment(hooks, interface->index);
	bool fresh = !attachment;
	struct interface_info *info = NULL;
	int code = interface_info_update(hooks->global, interface, &info, err);

	if (!code)
		code = fresh ? claim_interface(hooks, interface->index, spec->programs, err)
			     : hooks_put(hooks, interface->index, HOOK_EGRESS, spec->programs, err);
	if (code && fresh && info)
		info->ifindex = 0;
	if (code)
		return code;
	if (fresh) {
		hooks->additions++;
		attachment = vector_add(&hooks->attached);
		*attachment = (struct attachment){.ifindex = interface->index,
						  .inbound = HOOK_INGRESS,
						  .asked = spec->policy->mode};
	}
	memcpy(attachment->name, interface->name, IF_NAMESIZE);
	code = inbound_settle(hooks, attachment, interface, spec, is_requested, err);
	info->ingress = (uint8_t)attachment->inbound;
	interface_info_note_least_mtu(hooks->global);
	attachment->clsact = hook_is_clsact(hook_at(hooks, interface->index, HOOK_EGRESS));
	attachment->added_qdisc |=
		attachment->clsact &&
		hook_clsact_is_marked(hook_at(hooks, interface->index, HOOK_EGRESS));
	if (code && fresh)
		detach(hooks, attachment);
	return code;
}

static int choose(const struct policy *policy, struct choice *choice, struct error *err)
{
	interface_list present = {0};
	int code = netlink_interfaces(&present, err);

	if (!code)
		*choice = interfaces_choose(&policy->interfaces, &present);
	free(present.items);
	return code;
}

static bool was_skipped(const struct hooks *hooks, const char *name, const char *reason)
{
	for (size_t i = 0; i < hooks->skipped.count; i++)
		if (!strcmp(hooks->skipped.items[i].name, name) &&
		    !strcmp(hooks->skipped.items[i].reason, reason))
			return true;
	return false;
}

static bool has_gone(uint32_t ifindex)
{
	char name[IF_NAMESIZE];

	return !if_indextoname(ifindex, name) && errno == ENXIO;
}

int hooks_add(struct hooks *hooks, const struct attach_spec *spec, struct error *err)
{
	CLEANUP(choice_free) struct choice choice = {0};
	int code = choose(spec->policy, &choice, err);

	/* While a bond has an XDP program, the kernel lets none of its members have one. */
	for (size_t i = 0; i < hooks->attached.count && !code; i++) {
		struct attachment *attachment = &hooks->attached.items[i];

		if (attachment->adopted && !interfaces_find(&choice.chosen, attachment->ifindex))
			inbound_move_to_tc(hooks, attachment, spec->programs, err);
	}
	/* An interface that was refusing already, or has just gone, must not block a change. */
	for (size_t i = 0; i < choice.chosen.count && !code; i++) {
		const struct interface *interface = &choice.chosen.items[i];

		code = attach(hooks, interface, spec, true, err);
		if (code &&
		    (was_skipped(hooks, interface->name, err->text) || has_gone(interface->index)))
			code = 0;
		else if (code)
			error_wrap(err, code, "cannot attach to %s (mode: %s)", interface->name,
				   attach_mode_name(spec->policy->mode));
	}
	interface_info_follow_groups(hooks->global);
	return code ? code : pacing_add(hooks, &choice.chosen, spec, err);
}

/* Logs newly skipped interfaces and new degraded reasons, and moves both lists into `hooks`. */
static void note_choice(struct hooks *hooks, struct choice *choice)
{
	const skipped_list skipped = choice->skipped;
	const string_list doubts = choice->doubts;

	for (size_t i = 0; i < skipped.count; i++)
		if (!was_skipped(hooks, skipped.items[i].name, skipped.items[i].reason))
			log_line("%s: skipped: %s", skipped.items[i].name, skipped.items[i].reason);
	for (size_t i = 0; i < doubts.count; i++)
		if (!strings_have(&hooks->doubts, doubts.items[i]))
			log_line("degraded: %s", doubts.items[i]);
	choice->skipped = hooks->skipped;
	choice->doubts = hooks->doubts;
	hooks->skipped = skipped;
	hooks->doubts = doubts;
}

void hooks_follow(struct hooks *hooks, const struct attach_spec *spec)
{
	CLEANUP(choice_free) struct choice choice = {0};
	struct error err;

	if (choose(spec->policy, &choice, &err)) {
		log_line("%s", err.text);
		return;
	}
	for (size_t i = 0; i < choice.chosen.count; i++)
		if (attach(hooks, &choice.chosen.items[i], spec, false, &err))
			skipped_add(&choice.skipped, choice.chosen.items[i].name, err.text);
	for (size_t i = hooks->attached.count; i--;) {
		struct attachment *attachment = &hooks->attached.items[i];

		if (!interfaces_find(&choice.chosen, attachment->ifindex)) {
			log_line("%s: detached", attachment->name);
			detach(hooks, attachment);
		}
	}
	note_choice(hooks, &choice);
	interface_info_follow_groups(hooks->global);
	pacing_follow(hooks, spec);
}

static bool is_missing_a_hook(const struct hooks *hooks, const struct attachment *attachment,
			      const struct attach_spec *spec)
{
	uint32_t ifindex = attachment->ifindex;

	return !hook_is_live(hook_at(hooks, ifindex, HOOK_EGRESS)) ||
	       !hook_is_live(hook_at(hooks, ifindex, attachment->inbound)) ||
	       (attachment->inbound != HOOK_INGRESS && spec->features & FEATURES_BEHIND_XDP &&
		!hook_is_live(hook_at(hooks, ifindex, HOOK_HANDOVER)));
}

int hooks_mend(struct hooks *hooks, const char *pins, const struct attach_spec *spec,
	       struct error *err)
{
	bool is_due = false;
	int code;

	if ((code = owner_mark(hooks->folder, err)) ||
	    (code = roots_pin_all(&hooks->roots, pins, err)))
		return code;
	for (size_t i = 0; i < hooks->attached.count; i++) {
		const struct attachment *attachment = &hooks->attached.items[i];

		if (attachment->added_qdisc)
			hook_mark_clsact(hook_at(hooks, attachment->ifindex, HOOK_EGRESS));
		is_due |= is_missing_a_hook(hooks, attachment, spec);
	}
	if (!is_due)
		return 0;
	hooks_follow(hooks, spec);
	for (size_t i = 0; i < hooks->attached.count; i++)
		if (is_missing_a_hook(hooks, &hooks->attached.items[i], spec))
			return error_set(err, -EIO, "weir was taken off %s, and cannot get back on",
					 hooks->attached.items[i].name);
	return 0;
}

void hooks_maintain(struct hooks *hooks, const struct attach_spec *spec)
{
	bool is_due = false;

	for (size_t i = 0; i < hooks->attached.count && !is_due; i++)
		is_due = hooks->attached.items[i].xdp_due_ns <= boot_ns();
	if (is_due)
		hooks_follow(hooks, spec);
	else if (spec->features & FEATURE_PACING)
		pacing_follow(hooks, spec);
}

static unsigned int programs_in_use(const hook_list *all)
{
	unsigned int used = 0;

	for (size_t i = 0; i < all->count; i++)
		used |= 1u << hook_program(all->items[i].kind);
	return used;
}

/* Whether `mode: auto` may still move an interface to XDP. True before any is attached. */
static bool may_get_xdp(const struct hooks *hooks)
{
	for (size_t i = 0; i < hooks->attached.count; i++)
		if (!hooks->attached.items[i].was_up ||
		    hooks->attached.items[i].xdp_due_ns != FOREVER_NS)
			return true;
	return !hooks->attached.count;
}

unsigned int hooks_programs_wanted(const struct hooks *hooks, const struct policy *policy,
				   uint64_t features)
{
	hook_list all = owner_hooks(hooks->folder);
	unsigned int wanted = programs_in_use(&all);

	free(all.items);
	/* An interface that appears is limited at tc, with no wait for the verifier. */
	if (policy->interfaces.count)
		wanted |= 1u << PROGRAM_EGRESS | 1u << PROGRAM_INGRESS;
	if (policy->interfaces.count && policy->mode != MODE_TC &&
	    (policy->mode != MODE_AUTO || may_get_xdp(hooks)))
		wanted |= 1u << PROGRAM_XDP;
	if (wanted & 1u << PROGRAM_XDP && features & FEATURES_BEHIND_XDP)
		wanted |= 1u << PROGRAM_HANDOVER;
	return wanted;
}

int hooks_replace(struct hooks *hooks, struct programs *programs, struct error *err)
{
	hook_list all = owner_hooks(hooks->folder);
	unsigned int used = programs_in_use(&all);
	/* All are loaded before any is swapped. */
	int code = programs_load(programs, used, err);

	for (enum program_id id = 0; id < HOOK_PROGRAMS && code >= 0; id++) {
		if (used >> id & 1)
			code = roots_point(&hooks->roots, id, programs, err);
		else
			roots_clear(&hooks->roots, id);
	}
	for (size_t i = 0; i < all.count && code >= 0; i++) {
		struct hook hook = all.items[i];
		struct attachment *attachment = hooks_attachment(hooks, hook.ifindex);

		code = hook_replace(hook, hooks->roots.fds[hook_program(hook.kind)], err);
		/* A driver may refuse any other program since its MTU has risen. */
		if (code && hook.kind == HOOK_NATIVE && attachment)
			code = inbound_move_to_tc(hooks, attachment, programs, err);
	}
	free(all.items);
	return MIN(code, 0);
}

void hooks_remove_all(const char *pins)
{
	AUTO_FREE char *folder = memory_format("%s/hooks", pins);
	hook_list all = owner_hooks(folder);
	bool here = owner_is_here(folder), left = false;

	for (size_t i = 0; i < all.count; i++) {
		if (here || !hook_is_clsact(all.items[i]))
			discard(all.items[i]);
		else
			left = true;
	}
	free(all.items);
	if (left)
		log_line("this instance had tc filters in another network namespace; if that still "
			 "exists, remove them there with `tc filter del`");
}
