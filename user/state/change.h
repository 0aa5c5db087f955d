/*
 * A change: a JSON request, checked, and what it makes of a state. Needs no kernel, file or clock.
 *
 *   {"command": "set", "rule": "ssh", "arguments": ["rate=5/min"], "confirm": "60s"}
 *
 * change_read.c has the fields of each command.
 */
#pragma once

#include "policy/edit.h"
#include "state/ssh_session.h"
#include "state/state.h"

#define CHANGE_MAX_NS (3660 * NS_PER_DAY) /* of --for and --confirm */

enum change_kind {
	CHANGE_ADD = EDIT_ADD,
	CHANGE_SET = EDIT_SET,
	CHANGE_UNSET = EDIT_UNSET,
	CHANGE_APPLY,
	CHANGE_BAN,
	CHANGE_UNBAN,
	CHANGE_ALLOW,
	CHANGE_UNALLOW,
	CHANGE_PAUSE,
	CHANGE_RESUME,
	CHANGE_UNDO,
	CHANGE_CONFIRM,
	CHANGE_RELOAD,
	CHANGE_REVERT, /* comes only from the controller itself */
	CHANGE_EXPIRE, /* likewise: timed overrides have ended */
};

struct change {
	json_t *request; /* held, for the strings below */
	enum change_kind kind;
	const char *rule;
	string_list arguments;
	const char *folder;
	prefix_list source;   /* one at most */
	prefix_list prefixes; /* as prefixes_sort() leaves them */
	prefix_list within;   /* an `unban` also lifts all that lie in these */
	bool is_sweeping;     /* those have been turned into `prefixes` */
	const char *by;	      /* whose ban it is, or NULL */
	char *reason;
	struct ssh_session session; /* the caller's */
	uint64_t for_ns;	    /* 0 is for ever */
	uint64_t confirm_ns;
	bool force;
	bool fleet;
	bool if_there;
	bool only_timed; /* the fleet's removal of a timed override, which leaves the lasting one */

	/* For `apply` and a reload. */
	const char *path;
	const char *text; /* NULL to read the path */
	size_t text_bytes;
	const char *base; /* where the text's relative paths start; NULL for the path's folder */
	bool dry_run;
	bool is_own_file;	   /* the one that the controller was started with */
	struct snapshot *snapshot; /* what the text says; the loader fills in this and `lists` */
	list_set lists;		   /* loaded */
};

/*
 * Parses a request. -ENOENT, with `err` untouched, if the command is not a change. Call
 * change_free() even after an error.
 */
int change_read(const json_t *request, struct change *change, struct error *err);
void change_free(struct change *change);

/* The name of the change's command, also for a change that the controller makes itself. */
const char *change_name(const struct change *change);

/* Whether it takes something away. */
bool change_is_removal(const struct change *change);

/*
 * Applies any number of changes to a state, in one batch. Set `state` and `overwrites` to start.
 * The policy and the runtime entries are copied when a change first needs them.
 */
struct editor {
	struct state *state;
	bool overwrites; /* as in policy/overwrite.h */
	bool has_policy;
	bool has_entries;
	struct policy policy; /* the lasting one */
	timed_override_list timed;
	struct runtime_entries entries;
};

/* The lasting policy, its timed overrides and the runtime entries, with the changes so far. */
const struct policy *editor_policy(const struct editor *editor);
const timed_override_list *editor_timed(const struct editor *editor);
const struct runtime_entries *editor_entries(const struct editor *editor);

/*
 * For the kinds before CHANGE_UNDO, except CHANGE_APPLY. What has a --for ends at `until_ns`.
 * After an error the editor is as it was.
 */
int editor_apply(struct editor *editor, const struct change *change, uint64_t until_ns,
		 struct error *err);

/* Puts the result in the state. Call editor_free() even after an error. */
int editor_finish(struct editor *editor, uint64_t now_ns, struct error *err);
void editor_free(struct editor *editor);

/* One change, of the kinds before CHANGE_UNDO. After an error the state is as it was. */
int change_apply(const struct change *change, struct state *state, uint64_t now_ns,
		 struct error *err);

/*
 * Refuses a change that would do nothing useful in `state`, such as an `unallow` of a prefix that
 * is not allowed. change_apply() would accept it.
 */
int change_check(const struct change *change, const struct state *state, uint64_t now_ns,
		 struct error *err);
