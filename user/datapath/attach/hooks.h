/* Keeps weir attached to the interfaces that a policy names, as they come and go. */
#pragma once

#include "datapath/attach/choose.h"
#include "datapath/attach/hook.h"
#include "datapath/programs/roots.h"

/* The state of pacing in one direction of an interface; see pacing.h. */
struct pacing {
	bool wanted;	     /* now or earlier, so there may be a queue to remove */
	bool has_own_filter; /* the ifb filter runs this controller's program */
	char problem[256];   /* why packets are not held back, or "" */
	uint64_t retry_ns;
};

/* An interface that weir is attached to. It has one inbound hook and one outbound hook. */
struct attachment {
	uint32_t ifindex;
	char name[IF_NAMESIZE];
	enum hook_kind inbound;
	enum attach_mode asked; /* what the policy said when `inbound` was chosen */
	bool clsact;
	bool added_qdisc; /* for its clsact filters; kept here in case the pins are removed */
	bool adopted;	  /* from an earlier controller */
	bool was_up;
	bool is_refused;     /* the driver refused the hook that `mode` names */
	uint64_t xdp_due_ns; /* when XDP is next to be tried */
	uint64_t retry_ns;   /* the wait after its last refusal */
	char note[200];	     /* why it is at tc, unless the policy says so */
	struct pacing pacing[OUTBOUND + 1];
};

struct hooks {
	char *folder;
	struct global_state *global;
	struct roots roots; /* only with `claim` */
	VECTOR(struct attachment) attached;
	skipped_list skipped;
	string_list doubts;	/* as in struct choice */
	unsigned int additions; /* grows with each interface that is newly attached to */
};

/* What the hooks are to run, and the policy that says where. */
struct attach_spec {
	const struct policy *policy;
	struct programs *programs;
	uint64_t features; /* of every configuration that is in force, or about to be */
};

static inline struct hook hook_at(const struct hooks *hooks, uint32_t ifindex, enum hook_kind kind)
{
	return (struct hook){hooks->folder, ifindex, kind};
}

/* Finds what an earlier controller left attached. With `claim`, they become this one's. */
int hooks_open(const char *pins, struct global_state *global, bool claim, struct hooks **hooks,
	       struct error *err);

/* Frees the struct, and leaves every hook attached. Takes NULL too. */
void hooks_close(struct hooks *hooks);

/* Attaches to those of the policy's interfaces that are there. Fails if any of them refuses. */
int hooks_add(struct hooks *hooks, const struct attach_spec *spec, struct error *err);

/* Attaches where it can, detaches from all others, and logs what changed. */
void hooks_follow(struct hooks *hooks, const struct attach_spec *spec);

/* Puts back the pins, links and filters that somebody has removed. */
int hooks_mend(struct hooks *hooks, const char *pins, const struct attach_spec *spec,
	       struct error *err);

/* Moves to XDP where that is due, and puts back the pacing queues that somebody has removed. */
void hooks_maintain(struct hooks *hooks, const struct attach_spec *spec);

/* The programs that the policy will need, going by what is attached: bits by enum program_id. */
unsigned int hooks_programs_wanted(const struct hooks *hooks, const struct policy *policy,
				   uint64_t features);

/* Makes all hooks run these programs. Only a hook of another release gets a new root program. */
int hooks_replace(struct hooks *hooks, struct programs *programs, struct error *err);

void hooks_remove_all(const char *pins);

/* NULL if weir is not attached to it. */
static inline struct attachment *hooks_attachment(const struct hooks *hooks, uint32_t ifindex)
{
	for (size_t i = 0; i < hooks->attached.count; i++)
		if (hooks->attached.items[i].ifindex == ifindex)
			return &hooks->attached.items[i];
	return NULL;
}

/* "native", "generic" or "tc". */
const char *attachment_mode(const struct attachment *attachment);
