#include "datapath/attach/hooks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"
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

static struct hook hook_at(const struct hooks *hooks, uint32_t ifindex, enum hook_kind kind)
{
	return (struct hook){hooks->folder, ifindex, kind};
}

struct attachment *hooks_attachment(const struct hooks *hooks, uint32_t ifindex)
{
	for (size_t i = 0; i < hooks->attached.count; i++)
		if (hooks->attached.items[i].ifindex == ifindex)
			return &hooks->attached.items[i];
	return NULL;
}

/* The outbound hook is there before an interface's queues, and goes after them. */
static void discard(struct hook hook)
{
	if (hook.kind == HOOK_EGRESS && owner_is_here(hook.folder))
		pacing_remove(hook);
	hook_remove(hook);
}

/* A controller that died while it changed the mode may have left tc beside XDP. tc judges all. */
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
		if (!hooks->global->interfaces[i].is_bond_copy &&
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
	free(hooks->folder);
	free(hooks);
}

static int put(const struct hooks *hooks, uint32_t ifindex, enum hook_kind kind,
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

static int move_to_tc(const struct hooks *hooks, struct attachment *attachment,
		      struct programs *programs, struct error *err)
{
	uint32_t ifindex = attachment->ifindex;
	int code =
		convert(hooks, hook_at(hooks, ifindex, HOOK_HANDOVER), HOOK_INGRESS, programs, err);

	if (code || (code = put(hooks, ifindex, HOOK_INGRESS, programs, err)))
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
		code = move_to_tc(hooks, attachment, spec->programs, err);
	/* Verified beforehand, since both hooks judge until the conversion. */
	if (!code && handover)
		code = MIN(programs_get(spec->programs, PROGRAM_HANDOVER, err), 0);
	if (code || (code = put(hooks, ifindex, kind, spec->programs, err)))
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
		return put(hooks, attachment->ifindex, HOOK_HANDOVER, spec->programs, err);
	hook_remove(hook_at(hooks, attachment->ifindex, HOOK_HANDOVER));
	return 0;
}

static int choose_inbound(const struct hooks *hooks, struct attachment *attachment,
			  const struct interface *interface, const struct attach_spec *spec,
			  struct error *err)
{
	enum attach_mode mode = spec->policy->mode;
	int code;

	if (mode == MODE_TC)
		code = move_to_tc(hooks, attachment, spec->programs, err);
	else if (!interface->ethernet)
		code = error_set(err, -EOPNOTSUPP, "it has no Ethernet header, which XDP needs");
	else
		code = move_to_xdp(hooks, attachment,
				   mode == MODE_GENERIC ? HOOK_GENERIC : HOOK_NATIVE, spec, err);
	*attachment->note = '\0';
	if (code && mode == MODE_AUTO) {
		snprintf(attachment->note, sizeof(attachment->note), "%.150s", err->text);
		code = move_to_tc(hooks, attachment, spec->programs, err);
	}
	/* After a failure, no mode is settled. */
	attachment->asked = mode;
	attachment->adopted = code != 0;
	if (!code)
		log_line("%s: limiting at %s%s%s", interface->name,
			 attachment->inbound == HOOK_NATIVE    ? "native XDP"
			 : attachment->inbound == HOOK_GENERIC ? "generic XDP"
							       : "tc ingress",
			 *attachment->note ? ", since " : "", attachment->note);
	return code;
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

static int attach(struct hooks *hooks, const struct interface *interface,
		  const struct attach_spec *spec, struct error *err)
{
	struct attachment *attachment = hooks_attachment(hooks, interface->index);
	bool settled = attachment && !attachment->adopted &&
		       attachment->asked == spec->policy->mode &&
		       hook_is_live(hook_at(hooks, interface->index, attachment->inbound));
	bool fresh = !attachment;
	struct interface_info *info = NULL;
	int code = fresh ? owner_check_free(hooks->folder, interface->index, err) : 0;

	if (code)
		return code;
	if (fresh) {
		hooks->additions++;
		attachment = vector_add(&hooks->attached);
		*attachment =
			(struct attachment){.ifindex = interface->index, .inbound = HOOK_INGRESS};
	}
	memcpy(attachment->name, interface->name, IF_NAMESIZE);
	/* Outbound first, so that no reply is judged before its flow could be learnt. */
	if (!(code = interface_info_update(hooks->global, interface, &info, err)) &&
	    !(code = put(hooks, interface->index, HOOK_EGRESS, spec->programs, err)) && !settled)
		code = choose_inbound(hooks, attachment, interface, spec, err);
	if (!code)
		code = follow_handover(hooks, attachment, spec, err);
	if (info)
		info->ingress = (uint8_t)attachment->inbound;
	interface_info_note_least_mtu(hooks->global);
	attachment->clsact = hook_is_clsact(hook_at(hooks, interface->index, HOOK_EGRESS));
	if (code && fresh)
		detach(hooks, attachment);
	return code;
}

static int choose(const struct policy *policy, interface_list *chosen, skipped_list *skipped,
		  struct error *err)
{
	interface_list present = {0};
	int code = netlink_interfaces(&present, err);

	if (!code)
		interfaces_choose(&policy->interfaces, &present, chosen, skipped);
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
	interface_list chosen = {0};
	skipped_list skipped = {0};
	int code = choose(spec->policy, &chosen, &skipped, err);

	/* An interface that was refusing already, or has just gone, must not block a change. */
	for (size_t i = 0; i < chosen.count && !code; i++) {
		const char *name = chosen.items[i].name;

		code = attach(hooks, &chosen.items[i], spec, err);
		if (code &&
		    (was_skipped(hooks, name, err->text) || has_gone(chosen.items[i].index)))
			code = 0;
		else if (code)
			error_wrap(err, code, "cannot attach to %s (mode: %s)", name,
				   attach_mode_name(spec->policy->mode));
	}
	interface_info_follow_bonds(hooks->global);
	if (!code)
		code = pacing_add(hooks, &chosen, spec, err);
	free(chosen.items);
	free(skipped.items);
	return code;
}

void hooks_follow(struct hooks *hooks, const struct attach_spec *spec)
{
	interface_list chosen = {0};
	skipped_list skipped = {0};
	struct error err;

	if (choose(spec->policy, &chosen, &skipped, &err)) {
		log_line("%s", err.text);
		return;
	}
	for (size_t i = 0; i < chosen.count; i++)
		if (attach(hooks, &chosen.items[i], spec, &err))
			skipped_add(&skipped, chosen.items[i].name, err.text, false);
	for (size_t i = hooks->attached.count; i--;) {
		struct attachment *attachment = &hooks->attached.items[i];
		bool wanted = false;

		for (size_t j = 0; j < chosen.count; j++)
			wanted |= chosen.items[j].index == attachment->ifindex;
		if (!wanted) {
			log_line("%s: detached", attachment->name);
			detach(hooks, attachment);
		}
	}
	for (size_t i = 0; i < skipped.count; i++)
		if (!was_skipped(hooks, skipped.items[i].name, skipped.items[i].reason))
			log_line("%s: skipped: %s", skipped.items[i].name, skipped.items[i].reason);
	free(hooks->skipped.items);
	hooks->skipped = skipped;
	interface_info_follow_bonds(hooks->global);
	pacing_follow(hooks, spec);
	free(chosen.items);
}

void hooks_maintain(struct hooks *hooks, const struct attach_spec *spec)
{
	bool lost = false;

	for (size_t i = 0; i < hooks->attached.count && !lost; i++)
		lost = hooks->attached.items[i].clsact &&
		       !hook_is_live(hook_at(hooks, hooks->attached.items[i].ifindex, HOOK_EGRESS));
	if (lost)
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

unsigned int hooks_programs_wanted(const struct hooks *hooks, const struct policy *policy,
				   uint64_t features)
{
	hook_list all = owner_hooks(hooks->folder);
	unsigned int wanted = programs_in_use(&all);
	bool is_settled = hooks->attached.count && (hooks->attached.items[0].adopted ||
						    hooks->attached.items[0].asked == policy->mode);

	free(all.items);
	if (policy->interfaces.count && !is_settled)
		wanted |= 1u << PROGRAM_EGRESS |
			  1u << (policy->mode == MODE_TC ? PROGRAM_INGRESS : PROGRAM_XDP);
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
	for (size_t i = 0; i < all.count && code >= 0; i++)
		code = hook_replace(all.items[i], hooks->roots.fds[hook_program(all.items[i].kind)],
				    err);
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
