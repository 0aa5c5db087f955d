#include "state/rule_edit.h"

#include "policy/override.h"
#include "policy/overwrite.h"
#include "state/change.h"

static bool is_only_timed(const struct policy *lasting, const timed_override_list *timed,
			  const struct edit *edit)
{
	return edit->source && timed_override_end(timed, edit->rule, edit->source) &&
	       !override_find(policy_find_rule(lasting, edit->rule), edit->source);
}

static int edit_lasting(struct policy *lasting, const timed_override_list *timed,
			enum change_kind kind, const struct edit *edit, struct error *err)
{
	if (kind == CHANGE_ADD)
		return policy_add(lasting, edit, err);
	if (kind == CHANGE_SET)
		return policy_set(lasting, edit, err);
	return is_only_timed(lasting, timed, edit) ? 0 : policy_unset(lasting, edit, err);
}

int rule_edit(struct policy *lasting, timed_override_list *timed, const struct change *change,
	      bool overwrites, uint64_t until_ns, struct error *err)
{
	struct edit edit = {change->rule, &change->arguments, change->folder, change->source.items,
			    change->if_there};
	int code;

	if (change->for_ns && !until_ns)
		return 0;
	if (change->for_ns)
		return timed_overrides_add(timed, lasting, &edit, !overwrites, until_ns, err);
	if (change->only_timed) {
		timed_overrides_replace(timed, edit.rule, edit.source, NULL);
		return 0;
	}
	/* In the fleet, a timed override is ended by a change of its own. */
	if (overwrites)
		return policy_overwrite(lasting, (enum edit_kind)change->kind, &edit, err);
	if ((code = edit_lasting(lasting, timed, change->kind, &edit, err)))
		return code;
	/* Timed overrides would hide what has just been said about their prefixes. */
	if (edit.source || arguments_have(edit.arguments, keys_find(&rule_keys, "overrides")))
		timed_overrides_replace(timed, edit.rule, edit.source, NULL);
	return 0;
}
