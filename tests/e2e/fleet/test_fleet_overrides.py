"""Timed overrides with --fleet, and a local `undo RULE` beside the fleet's changes."""

import pytest

from lab.probe import SOURCE, TEN
from lab.wait import wait_for

RULE = {**TEN, "scope": "host"}


@pytest.fixture
def fleet(make_fleet):
    """Three hosts, of which the first two run."""
    made = make_fleet(3)
    made.start(RULE, only=made[:2])
    return made


def override(member):
    """(rate, whether it is timed) of the override in force, or None."""
    found = member.weir.json("explain", SOURCE)["rules"][0]["override"]
    return found and (found["rate"], found["expires_in"] is not None)


def all_have(members, wanted):
    for member in members:
        wait_for(lambda: override(member) == wanted, f"{member.name} to have {wanted}")
        assert not member.degraded


def send(member, words):
    member.weir.command(*words.split(), "--source", SOURCE, "--fleet")


def test_all_hosts_go_back_to_the_earlier_override(fleet):
    a, b, late = fleet
    send(a, "set r rate=5/s")
    send(a, "set r rate=6/s --for 1h")
    fleet.start(RULE, only=[late])
    all_have(fleet, ("6/s", True))
    send(b, "set r rate=7/s --for 1s")
    all_have(fleet, ("6/s", True))
    b.weir.command("apply", b.write_policy({**RULE, "burst": 11}))
    assert override(b) == ("6/s", True)
    send(a, "set r rate=8/s --for 2h --confirm 1h")
    all_have(fleet, ("8/s", True))
    b.weir.command("undo", "--fleet")
    all_have(fleet, ("6/s", True))
    assert all(member.weir.shown()["r"]["overrides"] == a.weir.shown()["r"]["overrides"]
               for member in fleet)


def test_it_ends_on_every_host_without_redis(fleet, redis):
    send(fleet[0], "set r rate=5/s")
    send(fleet[0], "set r rate=6/s --for 3s")
    wait_for(lambda: fleet[1].weir.logged("timed"), "the other host to get it")
    redis.kill()
    for member in fleet[:2]:
        wait_for(lambda: override(member) == ("5/s", False), "the lasting override")


@pytest.mark.parametrize("ending, left", [
    (f"unset r --source {SOURCE}", None),
    (f"set r rate=9/s --source {SOURCE}", ("9/s", False)),
    ("undo r", None),
], ids=["unset", "set", "undo"])
def test_later_change_ends_it_for_a_new_host_too(fleet, ending, left):
    send(fleet[0], "set r rate=6/s --for 1h")
    all_have(fleet[:2], ("6/s", True))
    fleet[1].weir.command(*ending.split(), "--fleet")
    fleet.start(RULE, only=fleet[2:])
    wait_for(lambda: fleet[2].report["standing"]["changes"], "the new host to catch up")
    all_have(fleet, left)


def test_local_undo_of_a_rule_keeps_what_the_fleet_changed_since(fleet):
    a, b, _ = fleet
    b.weir.command("set", "r", "burst=20")
    a.weir.command("set", "r", "rate=2/hour", "--fleet")
    send(a, "set r rate=6/s --for 1h")
    all_have([b], ("6/s", True))
    assert b.weir.json("undo", "r")["changes"][0] == "rule r: burst 20 -> 10"
    assert b.weir.shown() == a.weir.shown() and override(b) == ("6/s", True)
    assert "--fleet withdraws" in a.weir.command("undo", "r", expect=1).stderr
