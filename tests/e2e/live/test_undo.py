"""Taking a change back: by `undo`, or by itself when `confirm` does not come."""

import signal
import time

import pytest

from lab.probe import NEIGHBOUR, SOURCE, STRANGER, TEN
from lab.wait import Stopwatch, wait_for

WIDE = {**TEN, "rate": "1mpps", "burst": 1000}


def test_undo_takes_back_each_kind_of_change(weir, probe, tmp_path):
    shut = tmp_path / "shut.yaml"
    shut.write_text("interfaces: eth0\nrules: [{name: shut, proto: udp, rate: 0}]\n")
    weir.start({**TEN, "burst": 1000}, deny=STRANGER)
    before = weir.command("show").stdout
    for change, through in [
        (["set", "r", "rate=0", "burst="], []),
        (["set", "r", "rate=0", "--source", SOURCE], []),
        (["add", "shut", "proto=udp", "rate=0"], []),
        (["unset", "r"], [SOURCE]),
        (["apply", shut], []),
        (["ban", SOURCE], []),
        (["allow", STRANGER], [SOURCE, STRANGER]),
        (["pause", "--for", "1h"], [SOURCE, STRANGER]),
    ]:
        weir.command(*change)
        assert probe.through(SOURCE, STRANGER) == through, change
        assert weir.json("undo")["changes"], change
        assert probe.through(SOURCE, STRANGER) == [SOURCE], change
        assert weir.command("show").stdout == before, change


def test_undo_takes_back_only_the_last_change_even_after_a_restart(weir, probe):
    weir.start(TEN)
    weir.command("set", "r", "burst=20")
    weir.command("set", "r", "burst=30")
    weir.restart()
    weir.command("undo")
    assert probe.passed() == 20


@pytest.mark.parametrize("change", [["add", "shut", "proto=udp", "rate=0"], ["ban", SOURCE]],
                         ids=["add", "ban"])
def test_unconfirmed_change_goes_back(weir, probe, change):
    weir.start(WIDE)
    watch = Stopwatch()
    left_s = weir.json(*change, "--confirm", "1s")["confirm_in"]
    assert 1 - watch.seconds <= left_s <= 1
    wait_for(lambda: probe.through(SOURCE), "the change to go back")
    assert watch.seconds >= 1
    assert weir.status()["confirm_in"] is None


def test_confirmed_change_stays(weir, probe):
    weir.start(WIDE)
    weir.command("ban", SOURCE, "--confirm", "1h")
    assert 3500 < weir.status()["confirm_in"] <= 3600
    weir.restart()
    assert 3500 < weir.status()["confirm_in"] <= 3600
    weir.command("confirm")
    assert weir.status()["confirm_in"] is None

    weir.command("ban", NEIGHBOUR, "--confirm", "1s")
    wait_for(lambda: probe.through(NEIGHBOUR), "the second change to go back")
    assert probe.through(SOURCE) == []


def test_unconfirmed_change_goes_back_though_the_controller_restarted(weir, probe):
    weir.start(WIDE)
    watch = Stopwatch()
    weir.command("add", "shut", "proto=udp", "rate=0", "--confirm", "2s")
    weir.restart(signal.SIGUSR2)
    wait_for(lambda: probe.through(SOURCE), "the change to go back")
    assert watch.seconds >= 2
    assert list(weir.shown()) == ["r"]


def test_change_whose_time_ran_out_while_the_host_was_off_does_not_come_back(weir, probe):
    weir.start(WIDE)
    weir.command("add", "shut", "proto=udp", "rate=0", "--confirm", "1s")
    watch = Stopwatch()
    weir.power_off()
    time.sleep(max(0, 1.1 - watch.seconds))
    weir.run("-c", weir.policy_file)
    assert probe.through(SOURCE) == [SOURCE]
