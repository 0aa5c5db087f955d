"""How long each command takes, from the start of its process to its end."""

import ipaddress
import signal
import statistics
from pathlib import Path

from figures import Compared
from lab.flood import SPOOFED
from lab.wait import Stopwatch, wait_for
from live_operation import UNPACED, start, timed, write_list

ADDRESS = "10.1.0.7"
ROUNDS = 5

# Each round ends with the state that it began with.
ROUND = {
    "status": ["status"],
    "show": ["show"],
    "bans": ["bans"],
    "explain": ["explain", ADDRESS],
    "check": ["check", "{policy}"],
    "set": ["set", "r0", "rate=2000/s"],
    "undo": ["undo"],
    "add": ["add", "new", "proto=udp", "port=9", "rate=10/s"],
    "unset": ["unset", "new"],
    "ban": ["ban", ADDRESS],
    "unban": ["unban", ADDRESS],
    "allow": ["allow", ADDRESS],
    "unallow": ["unallow", ADDRESS],
    "pause": ["pause", "--for", "1m"],
    "resume": ["resume"],
    "apply": ["apply", "{other}"],
    "reload": ["reload"],
}


def addresses(first, count):
    return [str(ipaddress.ip_address(first) + 2 * number) for number in range(count)]


def rules(count, overrides):
    return [{"name": f"r{number}", "proto": "udp", "port": 1000 + number, "rate": "1000/s",
             "overrides": dict.fromkeys(addresses(f"10.{64 + number}.0.0", overrides), "50/s")}
            for number in range(count)]


def start_sized(lab, times):
    """The usual size is 8 rules of 20 overrides, a list of 20,000 entries and 1,000 bans."""
    write_list(lab.folder / f"{times}.netset", 20_000 * times)
    link, weir = start(lab, *rules(8 * times, 20), deny_files=f"{times}.netset")
    weir.command("ban", *addresses("10.32.0.0", 1000 * times))
    return link, weir


def restart(weir):
    """The log is watched, since asking for the status again and again would take a core."""
    weir.stop(signal.SIGUSR2)
    watch = Stopwatch()
    weir.spawn("-c", weir.policy_file)
    with open(weir.log_file) as log:
        log.seek(0, 2)
        wait_for(lambda: "took over" in log.read(), "the controller to take over", timeout_s=60)
    return watch.seconds


def median_ms(lab, weir):
    """By command."""
    other = lab.folder / "other.yaml"
    other.write_text(weir.policy_file.read_text().replace("1000/s", "3000/s", 1))
    seconds = {name: [] for name in ROUND}
    for _ in range(ROUNDS):
        for name, words in ROUND.items():
            words = [word.format(policy=weir.policy_file, other=other) for word in words]
            seconds[name].append(timed(weir.command, *words))
    seconds["restart"] = [restart(weir) for _ in range(3)]
    return {name: 1000 * statistics.median(each) for name, each in seconds.items()}


def each_command(lab):
    usual, large = (median_ms(lab, start_sized(lab, times)[1]) for times in (1, 10))
    for name in usual:
        yield name, Compared({"usual": usual[name], "ten times": large[name]}, "ms", ",.1f")


def set_under_flood(lab):
    times = {}
    for name, size in ("usual", 1), ("ten times", 10):
        link, weir = start_sized(lab, size)
        with lab.flooding(link, rate=UNPACED, port=1000, **SPOOFED):
            times[name] = [1000 * timed(weir.command, "set", "r0", f"rate={1001 + number}/s")
                           for number in range(100)]
    for what, pick in ("median", statistics.median), ("worst of 100", max):
        yield what, Compared({name: pick(each) for name, each in times.items()}, "ms", ",.1f")


def controller_seconds(weir):
    return int(Path(f"/proc/{weir.process.pid}/schedstat").read_text().split()[0]) / 1e9


def many_overrides(lab):
    """The controller's CPU time is given too, since other work on the machine moves it less."""
    def figure(seconds, cpu_before):
        return Compared({"in all": 1000 * seconds,
                         "controller's CPU": 1000 * (controller_seconds(weir) - cpu_before)}, "ms")

    _, weir = start(lab, {"name": "plain", "port": 9, "rate": "1000/s"}, *rules(12, 30_000))
    for what, words in {
        "set of another rule": ["set", "plain", "rate=2000/s"],
        "set of one of them": ["set", "r0", "rate=2000/s"],
        "set of one override": ["set", "r0", "rate=5/s", "--source", "10.64.0.0"],
        "ban": ["ban", ADDRESS],
        "status": ["status"],
        "show": ["show"],
        "reload": ["reload"],
    }.items():
        cpu_before = controller_seconds(weir)
        yield what, figure(timed(weir.command, *words), cpu_before)
    yield "restart", figure(restart(weir), 0)


ROWS = {
    "commands, each": each_command,
    "commands, set under flood": set_under_flood,
    "commands, 12 x 30,000 overrides": many_overrides,
}
