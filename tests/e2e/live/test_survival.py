"""Crashes, reboots, upgrades and bad disks open no gap and lose no change."""

import contextlib
import itertools
import json
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.footprint import Footprint
from lab.probe import NEIGHBOUR, PORT, SOURCE, SOURCE6, STRANGER, TEN
from lab.wait import Stopwatch, wait_for

FLOODED = {"proto": "udp", "port": 9, "rate": "1/hour", "burst": 10}


def test_next_run_takes_over_with_no_gap(lab, link, weir, mode):
    weir.start(FLOODED, mode=mode)
    before = Footprint(weir)
    with lab.flooding(link) as flood:
        for signal_number in signal.SIGKILL, signal.SIGUSR2:
            weir.restart(signal_number)
    assert weir.judged(flood.sent) == (10, flood.sent - 10)
    assert link.server.unheard_datagrams() == 10
    assert len(link.server.tc_filters("eth0", "ingress")) == (mode == "clsact")
    wait_for(lambda: Footprint(weir).counts == before.counts, "no more objects than before")


def test_interfaces_that_come_and_go_fail_no_change(link, weir):
    def churn():
        for _ in range(8):
            link.server.ip(*(f"link add x{n} group 7 type veth peer y{n}" for n in range(10)),
                           "link delete group 7")

    weir.start(TEN, interfaces=["eth0", "x*"])
    with ThreadPoolExecutor(1) as pool:
        churning, bursts = pool.submit(churn), itertools.count(1)
        while not churning.done():
            weir.command("set", "r", f"burst={next(bursts)}")
        churning.result()


def keep_changing(weir, stopping):
    """Returns the addresses whose ban, and those whose override, was acknowledged."""
    def acknowledged(*words):
        return weir.command(*words, expect=None).returncode == 0

    bans, overrides = set(), set()
    for number in itertools.takewhile(lambda _: not stopping.is_set(), itertools.count()):
        address = f"10.{8 + number % 3}.{number >> 8}.{number & 255}"
        if number % 3 == 0 and acknowledged("ban", address):
            bans.add(address)
        elif number % 3 == 1 and acknowledged("set", "r", "burst=1", "--source", address):
            overrides.add(address)
        elif number % 3 == 2:
            acknowledged("set", "flooded", f"max-sources={1024 << number % 4}")
    return bans, overrides


def test_fifty_kills_under_flood_and_during_changes(lab, link, weir, probe):
    rate, burst = 100, 500
    chance, stopping, watch = random.Random(3), threading.Event(), Stopwatch()
    weir.start(TEN, {**FLOODED, "name": "flooded", "rate": f"{rate}/s", "burst": burst})
    start_s = watch.seconds
    weir.command("ban", STRANGER)
    weir.command("set", "r", "burst=1", "--source", NEIGHBOUR)
    weir.restart()
    before = Footprint(weir)

    watch = Stopwatch()
    with lab.flooding(link) as flood, ThreadPoolExecutor(1) as pool:
        changes = pool.submit(keep_changing, weir, stopping)
        try:
            for kill in range(50):
                assert weir.stop(signal.SIGKILL) == -signal.SIGKILL
                if kill % 3:
                    weir.run("-c", weir.policy_file)
                    time.sleep(chance.uniform(0, 0.06))
                else:
                    weir.spawn("-c", weir.policy_file)
                    time.sleep(chance.uniform(0, start_s))
        finally:
            stopping.set()
        bans, overrides = changes.result()
        weir.restart()

    passed, limited = weir.judged(flood.sent, "flooded")
    assert passed + limited == flood.sent
    assert link.server.unheard_datagrams() == passed <= burst + rate * watch.seconds
    assert bans and overrides and weir.status()["degraded"] == []
    assert sorted(probe.through(*bans, *overrides, *overrides)) == sorted(overrides)

    wait_for(lambda: Footprint(weir).counts == before.counts, "no more objects than before")
    after = Footprint(weir)
    weir.command("detach")
    assert not weir.pins.exists()
    wait_for(lambda: not before.remains() + after.remains(), "every object to be freed")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["crash", "shutdown"])
def test_live_changes_and_bans_come_back_after_a_reboot(weir, probe, ending):
    strict = {**TEN, "name": "strict", "port": PORT + 1, "ban_after": "5/min", "ban_scope": "all"}
    weir.start(TEN, strict)
    weir.command("set", "r", "burst=20")
    weir.command("ban", STRANGER, "--for", "1h")
    weir.command("allow", SOURCE6)
    changes = weir.status()["live_changes"]
    probe.passed(NEIGHBOUR, port=PORT + 1)
    if ending == signal.SIGKILL:
        wait_for((weir.state / "earned-bans").exists, "the earned ban to be stored")

    weir.reboot(ending)
    assert [probe.passed(each) for each in (SOURCE, STRANGER, NEIGHBOUR, SOURCE6)] == [20, 0, 0, 50]
    bans = weir.banned()
    assert 3500 < bans[STRANGER]["expires_in"] <= 3600
    assert 500 < bans[NEIGHBOUR]["expires_in"] <= 600
    assert weir.status()["live_changes"] == changes != []


def test_applied_policy_lasts_until_the_file_itself_changes(weir, probe, tmp_path):
    other = weir.write_policy({**TEN, "burst": 20}).rename(tmp_path / "other.yaml")
    weir.start(TEN)
    weir.command("apply", other)
    weir.command("ban", STRANGER)
    other.unlink()
    weir.reboot()
    assert probe.passed() == 20

    weir.write_policy({**TEN, "burst": 30})
    weir.restart()
    assert (probe.passed(), probe.passed(STRANGER)) == (10, 0)


@pytest.mark.parametrize("broken", ["policy", "list"])
def test_bad_file_at_boot_gives_the_last_good_copy(weir, probe, tmp_path, broken):
    drop = tmp_path / "drop.netset"
    drop.write_text(f"{STRANGER}\n")
    weir.start(TEN, deny_files=drop.name)
    path = {"policy": weir.policy_file, "list": drop}[broken]
    good = path.read_text()
    path.write_text("<html>\n<p>: [\n")
    weir.reboot()
    assert (probe.passed(), probe.passed(STRANGER)) == (10, 0)
    assert path.name in " ".join(weir.status()["degraded"])

    path.write_text(good)
    weir.hang_up(lambda: not weir.status()["degraded"], "the mended file to be read")


def test_release_with_another_map_layout_takes_over_on_the_same_link(lab, link, weir, probe):
    weir.start({**TEN, "ban_after": "45/min"}, {"name": "shut", "port": 9, "rate": 0})
    weir.command("ban", STRANGER)
    assert probe.passed(NEIGHBOUR, 60) == 10
    before = Footprint(weir)
    with lab.flooding(link):
        weir.stop(signal.SIGUSR2)
        [maps] = weir.pins.glob("maps_*")
        maps.rename(weir.pins / "maps_0")
        weir.run("-c", weir.policy_file)
    assert link.server.unheard_datagrams() == 0
    assert [probe.passed(each) for each in (SOURCE, STRANGER, NEIGHBOUR)] == [10, 0, 0]
    after = Footprint(weir)
    assert (after.links, after.counts) == (before.links, before.counts)
    wait_for(lambda: {kind for kind, _ in set(before.remains()) - after.roots} == {"link"},
             "the old maps to be freed")


@pytest.fixture
def wider(tmp_path):
    path = tmp_path / "wider.yaml"
    path.write_text("{interfaces: eth0, rules: [{name: r, rate: 1/day, burst: 30}]}")
    return path


def test_file_that_a_full_disk_cannot_store_is_refused(lab, weir, probe, wider):
    weir.state.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", weir.state], check=True)
    lab.callback(subprocess.run, ["umount", "--lazy", weir.state], check=True)
    weir.start(TEN)
    weir.command("set", "r", "burst=20")
    filler = weir.state / "filler"
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(1 << 20))

    assert "No space" in weir.command("apply", wider, expect=1).stderr
    assert probe.passed() == 20
    weir.reboot()
    assert probe.passed() == 20

    filler.unlink(missing_ok=True)
    weir.command("set", "r", "burst=30")
    assert probe.passed() == 10


def test_file_refused_for_a_folder_that_cannot_sync_stays_refused(weir, probe, wider):
    weir.start(TEN)
    with subprocess.Popen(["strace", "-p", str(weir.process.pid), "-P", weir.state,
                           "-e", "trace=fsync", "-e", "inject=fsync:error=EIO"],
                          stderr=subprocess.PIPE, text=True) as tracer:
        try:
            assert "attached" in tracer.stderr.readline()
            assert "nothing was changed" in weir.command("apply", wider, expect=1).stderr
        finally:
            tracer.terminate()
    weir.reboot()
    assert probe.passed() == 10


DAMAGE = {
    "cut_short": lambda text: text[:len(text) // 2],
    "zeroes": lambda text: "\0" * len(text),
    "other_shape": lambda text: json.dumps({key: 1 for key in json.loads(text)}),
    "later_version": lambda text: json.dumps({**json.loads(text), "version": 999}),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_state_is_named_and_the_file_is_enforced(weir, probe, damage):
    weir.start(TEN)
    weir.command("set", "r", "burst=20")
    weir.power_off()
    state = weir.state / "state.json"
    state.write_text(DAMAGE[damage](state.read_text()))
    weir.run("-c", weir.policy_file)
    assert "state.json" in " ".join(weir.status()["degraded"]) and weir.logged("state.json")
    assert probe.passed() == 10
