"""`set --source --for`: an override that ends, and what the prefix has after it."""

import json
import signal

import pytest

from lab.probe import NEIGHBOUR, SOURCE, STRANGER, TEN
from lab.wait import Stopwatch, wait_for

WIDE = {**TEN, "rate": "1mpps", "burst": 1000}


def timed(weir):
    return {row["prefix"].removesuffix("/32"): row for row in weir.status()["timed_overrides"]}


def override(weir, source=SOURCE):
    return weir.json("explain", source)["rules"][0]["override"]


def set_for(weir, duration, *keys, source=SOURCE):
    return weir.command("set", "r", *keys, "--source", source, "--for", duration)


def test_override_ends_by_itself_and_is_no_step_for_undo(weir, probe):
    weir.start(WIDE)
    watch = Stopwatch()
    set_for(weir, "2s", "rate=0")
    weir.command("ban", STRANGER)
    wait_for(lambda: probe.through(SOURCE), "the override to end")
    assert watch.seconds >= 2
    assert weir.logged("override", "added") and not weir.status()["live_changes"]
    assert weir.logged("expiry by weir", f"override {SOURCE}", "removed")
    weir.command("undo")
    assert probe.through(SOURCE, STRANGER) == [SOURCE, STRANGER]


def test_prefix_goes_back_through_each_earlier_override(weir):
    weir.start({**WIDE, "overrides": {SOURCE: {"rate": "5/s", "burst": 7}}})
    set_for(weir, "1h", "rate=6/s")
    assert timed(weir)[SOURCE]["limit"] == "6/s, burst 7"
    set_for(weir, "500ms", "unlimited")
    wait_for(lambda: override(weir)["rate"] == "6/s", "the earlier timed override")
    assert 3500 < override(weir)["expires_in"] <= 3600
    weir.command("undo", "r", expect=1)
    weir.command("set", "r", "burst=8", "--source", SOURCE)
    assert (override(weir)["rate"], override(weir)["expires_in"]) == ("5/s", None)


def test_member_leaves_its_group_only_for_that_time(weir, probe):
    weir.start({**WIDE, "overrides": {SOURCE: {"rate": "900/s", "group": "g"},
                                      NEIGHBOUR: {"group": "g"}}})
    before = weir.command("show").stdout
    set_for(weir, "1h", "rate=0")
    set_for(weir, "1h", "group=g", source=STRANGER)
    assert probe.through(SOURCE, NEIGHBOUR) == [NEIGHBOUR]
    assert override(weir, NEIGHBOUR)["rate"] == override(weir, STRANGER)["rate"] == "900/s"
    weir.command("unset", "r", "--source", STRANGER)
    weir.command("set", "r", "rate=900/s", "--source", SOURCE)
    assert weir.command("show").stdout == before


def test_saved_show_does_not_make_it_last(weir, probe):
    weir.start(WIDE)
    set_for(weir, "1h", "rate=0")
    text = weir.command("show").stdout
    assert [line[0] for line in text.splitlines() if SOURCE in line] == ["#"]
    assert "overrides" not in weir.shown()["r"]
    assert SOURCE in weir.command("status").stdout
    assert "the override ends in" in weir.command("explain", SOURCE).stdout
    weir.policy_file.write_text(text.replace("burst: 1000", "burst: 999"))
    assert weir.json("reload")["changes"][0] == "rule r: burst 1000 -> 999"
    assert probe.through(SOURCE) == [] and timed(weir)[SOURCE]["expires_in"] <= 3600


@pytest.mark.parametrize("restart", ["restart", "reboot"])
def test_time_runs_on_while_the_controller_is_away(weir, probe, restart):
    weir.start({**WIDE, "overrides": {SOURCE: "500/s"}})
    set_for(weir, "1h", "rate=0", source=NEIGHBOUR)
    set_for(weir, "1s", "rate=0")
    getattr(weir, restart)(signal.SIGKILL)
    wait_for(lambda: override(weir)["rate"] == "500/s", "the lasting override")
    assert probe.through(SOURCE, NEIGHBOUR) == [SOURCE]
    assert 3500 < timed(weir)[NEIGHBOUR]["expires_in"] <= 3600


def test_bad_use_is_refused_and_changes_nothing(weir):
    weir.start(WIDE)
    set_for(weir, "1h", "rate=5/s")
    before = json.dumps(weir.shown()), list(timed(weir))
    for words, cause in [
        ("set r rate=1/s --for 1h", "only with --source"),
        (f"set r rate=1/s --source {STRANGER} --for 0s", "above 0"),
        (f"set r rate=1mbit --source {STRANGER} --for 1h", "one unit"),
        (f"set r rate=1/s group=g --source {STRANGER} --for 1h", "limit of a group"),
        (f"set rr rate=1/s --source {STRANGER} --for 1h", 'did you mean "r"'),
        ("set r per=total", SOURCE),
    ]:
        assert cause in weir.command(*words.split(), expect=1).stderr, words
        assert (json.dumps(weir.shown()), list(timed(weir))) == before, words


def test_new_policy_ends_only_those_that_no_longer_fit(weir):
    weir.start(WIDE)
    set_for(weir, "1h", "rate=5/s")
    set_for(weir, "1h", "unlimited", source=NEIGHBOUR)
    changes = weir.apply({**WIDE, "per": "total"})["changes"]
    assert any(line.startswith(f"timed override {SOURCE}") for line in changes)
    assert list(timed(weir)) == [NEIGHBOUR]
