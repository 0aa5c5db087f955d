/* weir replay: what a policy would do to a capture. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/progress.h"
#include "capture/capture.h"
#include "cli/cmd/inputs.h"
#include "cli/command.h"
#include "cli/output/print.h"
#include "daemon/control/report.h"
#include "datapath/challenge/proofs.h"
#include "datapath/inspect/events.h"
#include "datapath/simulator.h"
#include "policy/match.h"

struct replay {
	const struct invocation *call;
	struct policy policy;
	struct capture *capture;
	struct simulator *simulator;
	struct adaptive *adaptive;
	uint64_t tick_due_ns;
	json_t *signatures; /* all that were found */

	uint64_t packets;
	uint64_t dropped;
	uint64_t start_ns;
	uint64_t elapsed_ns;
	VECTOR(bool) passes; /* kept only for --verdicts with --json */
	json_t *effects;     /* likewise */
};

static void replay_close(struct replay *replay)
{
	free(replay->passes.items);
	json_decref(replay->effects);
	json_decref(replay->signatures);
	adaptive_close(replay->adaptive);
	simulator_close(replay->simulator);
	capture_close(&replay->capture);
	policy_free(&replay->policy);
}

static void on_found(void *context, const char *rule, const json_t *signature, uint64_t now_ns)
{
	struct replay *replay = context;
	json_t *found = json_pack("{ss sI}", "rule", rule, "found_ns",
				  (json_int_t)(now_ns - replay->start_ns));

	json_object_update(found, (json_t *)signature);
	json_array_append_new(replay->signatures, found);
}

/* What the controller would do by now, on the capture's clock. */
static void detect(struct replay *replay, uint64_t now_ns)
{
	if (!adaptive_has_rules(replay->adaptive) || now_ns < replay->tick_due_ns)
		return;
	events_read(simulator_datapath(replay->simulator), NULL, NULL, NULL);
	adaptive_tick(replay->adaptive, now_ns);
	replay->tick_due_ns = now_ns + ADAPTIVE_TICK_NS;
}

static int replay_open(struct replay *replay, struct error *err)
{
	CLEANUP(runtime_entries_free) struct runtime_entries entries = {0};
	int code = read_policy(replay->call, replay->call->config, &replay->policy, err);

	if (code < 0)
		return code;
	code = read_lists(&replay->policy, &entries.lists, err);
	if (code < 0)
		return code;
	code = capture_open(replay->call->arguments[0], &replay->capture, err);
	if (code < 0)
		return code;
	code = simulator_open(&replay->policy, &entries, &replay->simulator, err);
	if (code < 0)
		return code;
	replay->adaptive = adaptive_open(simulator_datapath(replay->simulator), &(baseline_list){0},
					 on_found, replay);
	return 0;
}

static bool prints_lines(const struct invocation *call)
{
	return call->verdicts && !call->json;
}

static const char *verdict_name(bool passed)
{
	return passed ? "pass" : "drop";
}

static void print_seconds(const char *lead, uint64_t time_ns)
{
	printf("%s%" PRIu64 ".%09" PRIu64, lead, (uint64_t)(time_ns / NS_PER_SECOND),
	       (uint64_t)(time_ns % NS_PER_SECOND));
}

static void print_effects(struct effects effects)
{
	if (effects.paced)
		print_seconds(" delay=", effects.delay_ns);
	if (effects.mark_mask)
		printf(" mark=0x%x", effects.mark);
	if (effects.rejected)
		printf(" reject");
	if (effects.challenge)
		printf(" challenge=%s", proof_name(effects.challenge));
}

static void keep_effects(struct replay *replay, uint64_t number, struct effects effects)
{
	if (effects.paced || effects.mark_mask || effects.rejected || effects.challenge)
		json_array_append_new(
			replay->effects,
			json_pack("{sI sI sI sb ss?}", "packet", (json_int_t)number, "delay_ns",
				  (json_int_t)effects.delay_ns, "mark", (json_int_t)effects.mark,
				  "reject", effects.rejected != 0, "challenge",
				  effects.challenge ? proof_name(effects.challenge) : NULL));
}

static int judge_packet(struct replay *replay, const struct capture_packet *packet,
			struct error *err)
{
	struct parsed_frame parsed = capture_parse(replay->capture, packet, UINT32_MAX);
	bool outbound =
		parsed.has_addresses && prefixes_covering(&replay->call->hosts, &parsed.source);
	struct simulated_frame frame = {
		.data = packet->frame,
		.captured = packet->captured,
		.length = packet->length,
		.utc_ns = packet->time_ns,
		.direction = outbound ? OUTBOUND : INBOUND,
	};
	bool passed;
	int code = simulator_judge(replay->simulator, &frame, &passed, err);

	if (code < 0)
		return error_wrap(err, code, "packet %" PRIu64, packet->number);

	if (replay->packets++ == 0)
		replay->start_ns = packet->time_ns;
	replay->elapsed_ns = packet->time_ns - replay->start_ns;
	replay->dropped += !passed;
	detect(replay, packet->time_ns);

	if (prints_lines(replay->call)) {
		printf("%s %" PRIu64, verdict_name(passed), packet->number);
		print_seconds(" ", replay->elapsed_ns);
		printf(" %s %s", outbound ? "out" : "in",
		       parsed.has_addresses ? prefix_format(&parsed.source).text : "-");
		print_effects(simulator_effects(replay->simulator));
		putchar('\n');
	} else if (replay->call->verdicts) {
		*vector_add(&replay->passes) = passed;
		keep_effects(replay, packet->number, simulator_effects(replay->simulator));
	}
	return 0;
}

static bool needs_ports(const struct policy *policy)
{
	for (size_t i = 0; i < policy->rules.count; i++)
		if (rule_needs_first_fragment(&policy->rules.items[i]) ||
		    policy->rules.items[i].syn)
			return true;
	return false;
}

static int judge_capture(struct replay *replay, struct error *err)
{
	CLEANUP(progress_finish) struct progress progress = {};
	struct capture_packet packet;
	int code;

	/* Verdicts may reach the same terminal, through a pager or grep too. */
	if (!prints_lines(replay->call))
		progress = progress_start("packets");

	while ((code = capture_read(replay->capture, &packet, err)) > 0) {
		code = judge_packet(replay, &packet, err);
		if (code < 0)
			return code;
		if (ferror(stdout))
			return error_system(err, -errno, "cannot write the verdicts");
		if (progress_due(&progress))
			progress_draw(&progress, packet.number, capture_fraction(replay->capture));
	}
	return code ? code
		    : capture_check_snap_length(replay->capture, needs_ports(&replay->policy), err);
}

static json_t *report_totals(const struct replay *replay)
{
	return json_pack("{sI sI sI sI}", "packets", (json_int_t)replay->packets, "passed",
			 (json_int_t)(replay->packets - replay->dropped), "dropped",
			 (json_int_t)replay->dropped, "duration_ns",
			 (json_int_t)replay->elapsed_ns);
}

static json_t *report_verdicts(const struct replay *replay)
{
	json_auto_t *pass = json_string(verdict_name(true));
	json_auto_t *drop = json_string(verdict_name(false));
	json_t *verdicts = json_array();

	for (size_t i = 0; i < replay->passes.count; i++)
		json_array_append(verdicts, replay->passes.items[i] ? pass : drop);
	return verdicts;
}

static void print_totals(const struct replay *replay)
{
	printf("%" PRIu64 " packet%s in %.3f s: %" PRIu64 " passed, %" PRIu64 " dropped",
	       replay->packets, replay->packets == 1 ? "" : "s", seconds_of(replay->elapsed_ns),
	       replay->packets - replay->dropped, replay->dropped);
	if (replay->dropped > 0)
		printf(" (%.1f%%)", 100 * (double)replay->dropped / (double)replay->packets);
	if (replay->dropped > 0 && !replay->call->hosts.count)
		printf("\nEvery packet was taken as inbound; give --host if some are the host's "
		       "own.");
	printf("\n\n");
}

static void print_signatures(const json_t *signatures)
{
	const json_t *found;
	size_t i;

	json_array_foreach(signatures, i, found)
		printf("%sat %.2f s, rule %s found a flood: %s\n    %s\n", i ? "" : "\n",
		       seconds_of(number_at(found, "found_ns")), text_at(found, "rule"),
		       text_at(found, "words"), text_at(found, "keys"));
}

static void print_summary(const struct replay *replay)
{
	json_auto_t *report = report_counters(simulator_datapath(replay->simulator));

	if (!replay->call->json) {
		print_totals(replay);
		print_counters(report);
		print_signatures(replay->signatures);
		return;
	}
	json_object_set_new(report, "totals", report_totals(replay));
	json_object_set(report, "signatures", replay->signatures);
	if (replay->call->verdicts) {
		json_object_set_new(report, "verdicts", report_verdicts(replay));
		json_object_set(report, "effects", replay->effects);
	}
	print_json(report);
}

int command_replay(const struct invocation *call, struct error *err)
{
	CLEANUP(replay_close)
	struct replay replay = {.call = call, .effects = json_array(), .signatures = json_array()};
	int code;

	if (!call->config)
		return error_set(
			err, ERROR_USAGE,
			"replay needs a policy and one capture: weir replay -c FILE CAPTURE");

	code = replay_open(&replay, err);
	if (code < 0)
		return code;
	code = judge_capture(&replay, err);
	if (code < 0)
		return code;
	if (!prints_lines(call))
		print_summary(&replay);
	return 0;
}
