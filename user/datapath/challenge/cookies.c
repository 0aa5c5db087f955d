#include "datapath/challenge/cookies.h"

#include <errno.h>
#include <sys/random.h>

#include "datapath/challenge/listeners.h"
#include "datapath/private.h"
#include "datapath/programs/kfuncs.h"

/* False too if the kernel has no such setting. */
static bool is_off(const char *path)
{
	AUTO_FCLOSE FILE *file = fopen(path, "re");

	return file && fgetc(file) == '0';
}

static enum cookie_obstacle find_obstacle(struct datapath *datapath)
{
	if (!kfuncs_can_assign_request())
		return OBSTACLE_KERNEL;
	if (is_off("/proc/sys/net/ipv4/tcp_syncookies"))
		return OBSTACLE_SYNCOOKIES_OFF;
	if (is_off("/proc/sys/net/netfilter/nf_conntrack_tcp_loose"))
		return OBSTACLE_STRICT_CONNTRACK;
	return firewall_obstacle(&datapath->firewall);
}

/* No cookie is made or checked with the secret of the epoch after the next. */
static int draw_secrets(struct datapath *datapath, struct error *err)
{
	struct challenge_state *state = &datapath->maps.global->challenge;
	uint64_t epoch = datapath_now_ns(datapath) >> COOKIE_EPOCH_SHIFT;

	for (size_t i = 0; i < COOKIE_SECRETS; i++) {
		bool is_due = i == (epoch + 2) % COOKIE_SECRETS && epoch != datapath->cookie_epoch;

		if ((is_due || !*state->secrets[i]) &&
		    getrandom(state->secrets[i], sizeof(state->secrets[i]), 0) < 0)
			return error_system(err, -errno, "cannot draw a secret for cookies");
	}
	datapath->cookie_epoch = epoch;
	return 0;
}

int cookies_maintain(struct datapath *datapath, struct error *err)
{
	struct challenge_state *state = &datapath->maps.global->challenge;
	enum cookie_obstacle obstacle;
	int code;

	/* A capture's clients cannot answer cookies. */
	if (datapath->replay)
		return 0;
	if ((code = draw_secrets(datapath, err)))
		return code;
	state->offers_sack = !is_off("/proc/sys/net/ipv4/tcp_sack");
	state->offers_scaling = !is_off("/proc/sys/net/ipv4/tcp_window_scaling");
	listeners_note_mptcp(state);
	listeners_note_addresses(state);
	obstacle = find_obstacle(datapath);
	state->most_mss = datapath->firewall.clamped_mss ?: UINT16_MAX;
	__atomic_store_n(&state->obstacle, obstacle, __ATOMIC_RELEASE);
	return 0;
}
