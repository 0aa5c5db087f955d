"""The controller goes on, and tells the truth, when its host or its clients go wrong."""

import contextlib
import ipaddress
import os
import random
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab.footprint import Footprint
from lab.probe import NEIGHBOUR, PORT, SOURCE, SOURCE6, STRANGER, TEN
from lab.wait import wait_for

UNRULED = PORT + 9


def addresses(first, count):
    """Every other address, so that no two make one range."""
    return [str(ipaddress.ip_address(first) + 2 * number) for number in range(count)]


def process_field(weir, name):
    lines = Path(f"/proc/{weir.process.pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))


def test_log_that_nobody_reads_is_dropped_and_stalls_nothing(lab, weir, probe):
    policy = weir.write_policy(TEN, {**TEN, "name": "strict", "port": PORT + 1, "burst": 1,
                                     "ban_after": "1/min"})
    weir.process = subprocess.Popen(weir.argv("run", "-c", policy), stdin=subprocess.DEVNULL,
                                    stderr=subprocess.PIPE)
    log = lab.enter_context(weir.process.stderr)
    wait_for(lambda: weir.command("status", expect=None).returncode == 0, "it to answer", 30)
    for block in range(50):
        weir.command("ban", *addresses(f"10.64.{block}.0", 100), "--by", "x", "--reason", "x" * 250)
    dropped = weir.status()["controller"]["log_dropped"]
    assert dropped > 0

    probe.passed(STRANGER, port=PORT + 1)
    wait_for(lambda: weir.status()["controller"]["log_dropped"] > dropped, "the ban's line")
    weir.command("set", "r", "burst=30", "--confirm", "1s")
    wait_for(lambda: weir.shown()["r"]["burst"] == 10, "the change to go back")
    assert probe.passed() == 10

    os.set_blocking(log.fileno(), False)
    text = bytearray()
    wait_for(lambda: text.extend(log.read() or b"") or b"lines were dropped" in text,
             "the log to tell of its gap", 30)


@pytest.mark.parametrize("hook", ["tcx", "clsact"])
@pytest.mark.parametrize("attach", ["native", "tc"])
def test_removed_pins_are_put_back(link, weir, probe, attach, hook):
    if hook == "clsact":
        weir.environment["WEIR_TC_HOOK"] = hook
    weir.start(TEN, {"name": "out", "direction": "out", "port": 9, "rate": "1/s"}, mode=attach)
    weir.command("ban", STRANGER)
    assert probe.passed() == 10
    before = Footprint(weir)

    def is_mended():
        return sorted(weir.pins.rglob("*")) == before.pins and not probe.passed()

    # No command is run meanwhile, since `status` would mend them itself.
    for _ in range(2):
        subprocess.run(["rm", "-r", weir.pins], capture_output=True, timeout=60)
        wait_for(is_mended, "the pins and the limits to be back")
    assert weir.status()["degraded"] == []

    weir.stop(signal.SIGKILL)
    assert [probe.passed(each) for each in (SOURCE, STRANGER, NEIGHBOUR)] == [0, 0, 10]
    weir.run("-c", weir.policy_file)
    assert weir.logged("took over")
    assert [probe.passed(each) for each in (SOURCE, STRANGER, SOURCE6)] == [0, 0, 10]
    wait_for(lambda: Footprint(weir).counts == before.counts, "no more objects than before")
    weir.command("detach")
    wait_for(lambda: probe.passed() == 50, "the limits to end")
    assert "clsact" not in link.server.run("tc qdisc show dev eth0")


def test_policy_for_a_mistyped_interface_needs_force(weir, probe):
    weir.start(TEN)
    mistyped = weir.write_policy(TEN, interfaces=["eht0"])
    for words in ["apply", mistyped], ["reload"]:
        error = weir.command(*words, expect=1).stderr
        assert "eht0" in error and "eth0" in error and "--force" in error
    assert probe.passed() == 10

    weir.command("apply", mistyped, "--force")
    assert "eht0" in " ".join(weir.status()["degraded"])
    wait_for(lambda: probe.passed() == 50, "the limits to end")


def test_missing_interface_is_degraded_until_it_comes(lab, link, weir):
    weir.start(TEN, interfaces=["eth0", "eth1", "wg*"])
    [reason] = weir.status()["degraded"]
    assert "eth1" in reason
    lab.link(server=link.server, number=1)
    wait_for(lambda: not weir.status()["degraded"], "the interface to be found")
    link.server.ip("link delete eth1")
    wait_for(lambda: weir.status()["degraded"] == [reason], "the interface to be missed")


@pytest.mark.parametrize("keys", [
    {"action": "drop", "ban_after": "5/min", "ban_for": "1h", "ban_scope": "all"},
    {"action": "mark", "mark": 7},
], ids=["ban", "mark"])
def test_dry_run_loses_no_key(weir, keys):
    weir.start({**TEN, **keys})
    before = weir.shown()
    weir.command("set", "r", "action=count")
    weir.restart()
    weir.command("set", "r", f"action={keys['action']}")
    assert weir.shown() == before


@pytest.mark.parametrize("scope", ["rule", "all"])
def test_dry_run_drops_nothing_and_bans_nobody(weir, probe, scope):
    weir.start({**TEN, "ban_after": "5/min", "ban_scope": scope})
    assert probe.passed(STRANGER) == 10 and STRANGER in weir.banned()
    weir.command("set", "r", "action=count")
    for source in SOURCE, STRANGER:
        assert (probe.passed(source), probe.passed(source, port=UNRULED)) == (50, 50)
    assert SOURCE not in weir.banned()

    weir.command("set", "r", "action=drop")
    assert probe.passed(NEIGHBOUR) == 10 and NEIGHBOUR in weir.banned()
    assert probe.passed(NEIGHBOUR, port=UNRULED) == {"rule": 50, "all": 0}[scope]


def test_cures_act_on_a_full_disk_and_are_stored_later(lab, weir, probe):
    weir.state.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", weir.state], check=True)
    lab.callback(subprocess.run, ["umount", "--lazy", weir.state], check=True)
    shut = {"name": "shut", "proto": "udp", "port": PORT + 1, "rate": 0}
    weir.start(TEN, shut)
    weir.command("ban", SOURCE)
    filler = weir.state / "filler"
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(1 << 20))

    for words in (["pause", "shut", "--for", "1h"], ["unban", SOURCE], ["allow", NEIGHBOUR],
                  ["ban", STRANGER], ["set", "r", "burst=20"]):
        done = weir.command(*words)
        assert "not stored" in done.stdout + done.stderr, words
    assert "No space" in weir.json("allow", SOURCE6)["not_stored"]
    assert "No space" in " ".join(weir.status()["degraded"])

    def assert_cured():
        assert [probe.passed(each) for each in (SOURCE, NEIGHBOUR, STRANGER)] == [20, 50, 0]
        assert probe.passed(port=PORT + 1) == 50

    other = lab.folder / "other.yaml"
    other.write_text(weir.policy_file.read_text().replace('"burst": 10', '"burst": 40'))
    error = weir.command("apply", other, expect=1).stderr
    assert "No space" in error and "nothing was changed" in error
    assert_cured()

    filler.unlink()
    wait_for(lambda: not weir.status()["degraded"], "the state to be stored", 30)
    weir.reboot()
    assert_cured()


def test_200_commands_at_once_succeed_with_99000_bans(weir, probe):
    weir.start(TEN)
    for number in range(3):
        weir.command("ban", *addresses(f"10.{64 + 2 * number}.0.0", 33_000))
    new = addresses("10.80.0.0", 100)
    commands = [words for number, address in enumerate(new) for words in (
        ["ban", address], ["status"] if number % 2 else ["set", "r", f"burst={number + 1}"])]
    with ThreadPoolExecutor(len(commands)) as pool:
        list(pool.map(lambda words: weir.command(*words), commands))
    assert weir.status()["bans"] == 99_100
    assert probe.through(*new, SOURCE) == [SOURCE]


def test_many_bans_hold_and_end_while_other_things_change(lab, weir, probe):
    many = addresses("10.64.0.0", 1000)
    (lab.folder / "drop.netset").write_text(f"{STRANGER}\n")
    weir.start(TEN)
    weir.command("ban", *many)
    weir.command("allow", SOURCE6)
    for step in (lambda: weir.command("set", "r", "burst=20"),
                 lambda: weir.apply(TEN, deny_files="drop.netset"),
                 weir.reboot, weir.restart,
                 lambda: weir.command("set", "r", "burst=30")):
        step()
        assert probe.through(many[0], many[-1], SOURCE, port=UNRULED) == [SOURCE]
        assert probe.passed(SOURCE6) == 50
    assert not probe.through(STRANGER)

    weir.command("ban", SOURCE, "--for", "2s")
    weir.command("set", "r", "burst=40")
    weir.stop(signal.SIGKILL)
    wait_for(lambda: probe.through(many[0], SOURCE) == [SOURCE], "the kernel to end the ban")


def test_stopped_controller_is_named_and_the_kernel_is_shown(weir, probe):
    weir.start(TEN)
    weir.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: process_field(weir, "State") == "T", "the controller to stop")
    assert probe.passed() == 10
    done = weir.command("status", expect=1)
    assert f"kill -CONT {weir.process.pid}" in done.stderr and "eth0" in done.stdout
    assert weir.json("status", expect=1)["rules"][0]["limited"]["packets"] == 40
    assert "stopped" in weir.command("ban", NEIGHBOUR, expect=1).stderr

    weir.process.send_signal(signal.SIGCONT)
    assert weir.status()["degraded"] == [] and not weir.banned()


@pytest.mark.unsanitized("the address space cannot be limited")
def test_list_is_loaded_or_refused_however_little_memory_there_is(lab, weir, probe, family):
    chance = random.Random(family)
    first, bits = {4: (32 << 24, 29), 6: (0x2a << 120, 120)}[family]
    entries = [str(ipaddress.ip_address(first + chance.getrandbits(bits))) for _ in range(270_000)]
    (lab.folder / "drop.netset").write_text("\n".join(entries) + "\n")
    weir.start(TEN)
    policy = weir.write_policy(TEN, deny_files="drop.netset")
    used = int(process_field(weir, "VmSize")) << 10

    # Had weir underestimated the list, it would end at one of these steps.
    for room in range(10 << 20, 200 << 20, 3 << 20):
        resource.prlimit(weir.process.pid, resource.RLIMIT_AS,
                         (used + room, resource.RLIM_INFINITY))
        done = weir.command("apply", policy, expect=None)
        if done.returncode == 0:
            break
        assert "more memory" in done.stderr, room
        assert probe.through(entries[0], port=UNRULED) == [entries[0]]
    assert room > 10 << 20 and done.returncode == 0
    assert probe.through(entries[0], SOURCE, port=UNRULED) == [SOURCE]


@pytest.mark.parametrize("count", [20, 255, 256, 3000])
def test_overrides_keep_their_buckets_while_other_things_change(weir, probe, count):
    sources = addresses("10.64.0.0", count - 1) + [SOURCE6]
    overrides = {source: {"rate": "1/hour", "burst": 20} for source in sources}
    weir.start({**TEN, "name": "first", "port": PORT + 2},
               {**TEN, "overrides": overrides},
               {**TEN, "name": "other", "port": PORT + 1, "overrides": overrides})
    assert probe.passed(SOURCE6) == 20
    steps = [
        lambda: weir.command("set", "other", "burst=5"),
        lambda: weir.command("set", "other", "burst=7", "--source", sources[0]),
        lambda: weir.command("unset", "first"),
        weir.restart,
        lambda: weir.command("ban", STRANGER),
        lambda: weir.command("set", "r", "max-sources=4096"),
        lambda: weir.command("set", "r", "burst=3", "--source", NEIGHBOUR),
        lambda: weir.command("undo"),
        lambda: weir.command("set", "r", "burst=12"),
        weir.restart,
    ]
    for source, step in zip(sources, steps):
        assert probe.passed(source, 15) == 15
        step()
        assert (probe.passed(source), probe.passed(SOURCE6)) == (5, 0), source
    assert [probe.passed(each, port=PORT + 1) for each in (*sources[:2], SOURCE)] == [7, 20, 5]
    assert len(weir.shown()["r"]["overrides"]) == count
    assert "1/hour" in weir.command("explain", sources[-2], "--port", f"udp/{PORT}").stdout

    weir.reboot()
    assert (probe.passed(sources[0]), probe.passed(sources[0], port=PORT + 1)) == (20, 7)
