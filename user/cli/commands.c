#include "cli/commands.h"

#define TAKES(option) (1u << OPTION_##option)
#define ANY	      SIZE_MAX

const struct option_kind option_kinds[OPTION_COUNT] = {
	[OPTION_INSTANCE] = {"instance", 0, "NAME", "which copy of weir on this machine (default)"},
	[OPTION_JSON] = {"json", 0, NULL, "report as JSON"},
	[OPTION_HELP] = {"help", 'h', NULL, "show help, for one command too"},
	[OPTION_VERSION] = {"version", 0, NULL, "show the version"},
	[OPTION_CONFIG] = {"config", 'c', "FILE", "the policy file"},
	[OPTION_HOST] = {"host", 0, "ADDRESS", "packets from here are outbound; may be repeated"},
	[OPTION_VERDICTS] = {"verdicts", 0, NULL, "print only pass or drop for each packet"},
};

const struct command commands[] = {
	{"run", "[-c FILE] | IFACE KEY=VALUE...",
	 "enforce a policy (default /etc/weir/weir.yaml), or try one rule", command_run, 0, ANY,
	 TAKES(CONFIG), true},
	{"check", "FILE", "validate a policy; needs no privilege", command_check, 0, 1,
	 TAKES(CONFIG), false},
	{"status", "", "show interfaces, rules and counters", command_status, 0, 0, 0, false},
	{"show", "", "print the policy in force, as a policy file", command_show, 0, 0, 0, false},
	{"replay", "-c FILE CAPTURE", "run a capture through the BPF program, offline",
	 command_replay, 1, 1, TAKES(CONFIG) | TAKES(HOST) | TAKES(VERDICTS), false},
	{"detach", "", "take all of weir out of the kernel, and end the controller", command_detach,
	 0, 0, 0, false},
	{0},
};
