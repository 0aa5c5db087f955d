"""The fleet's bans: names, great numbers, removals that make room, and bans that rules give."""

import signal
import time

import pytest

from lab.ban_socket import addresses
from lab.probe import NEIGHBOUR, PORT, SOURCE, STRANGER, TEN, Probe
from lab.wait import wait_for

RULE = {**TEN, "burst": 1000, "scope": "host"}
KEYS = [f"{{weir}}:standing:1:{name}" for name in ("head", "texts", "order", "ends", "spare")]
ROOM = 200_000


@pytest.fixture
def fleet(make_fleet):
    """Three hosts, of which the first two run."""
    made = make_fleet(3)
    made.launch(RULE, only=made[:2])
    for member in made[:2]:
        wait_for(lambda: not member.degraded, f"{member.name} to reach Redis")
    return made


def owners(member):
    return [(ban["prefix"], ban["by"]) for ban in member.weir.json("bans")["bans"]]


def reaches(member, *wanted):
    wait_for(lambda: owners(member) == list(wanted), f"{member.name} to have {wanted}")


def fill(redis, count):
    """With records at a position that every host has passed, so that none reads them."""
    for first in range(0, count, 2000):  # a longer script would look like an outage
        redis.command("EVAL", "for n = ARGV[1], ARGV[2] do redis.call('HSET', KEYS[2], n, '') "
                      "redis.call('ZADD', KEYS[3], 0, n) redis.call('ZADD', KEYS[4], 2^52, n) end",
                      5, *KEYS, first + 1, min(first + 2000, count))


def test_names_and_lengths_hold_across_hosts(fleet):
    a, b, late = fleet
    b.weir.command("ban", SOURCE)
    a.weir.command("ban", SOURCE, NEIGHBOUR, "--by", "x", "--reason", "scan", "--fleet")
    assert "longer" in a.weir.command("ban", NEIGHBOUR, "--by", "x", "--for", "1s",
                                      "--fleet").stdout
    reaches(b, (SOURCE, None), (SOURCE, "x"), (NEIGHBOUR, "x"))
    assert b.weir.banned()[NEIGHBOUR]["reason"] == "scan"
    assert a.weir.json("unban", SOURCE, "--by", "x", "--fleet")["sent"] == [f"unban {SOURCE} by x"]
    reaches(b, (SOURCE, None), (NEIGHBOUR, "x"))
    a.weir.command("unban", "--within", "10.1.0.0/16", "--fleet")
    a.weir.command("ban", NEIGHBOUR, "--fleet")
    late.start(RULE)
    reaches(late, (NEIGHBOUR, None))


def test_many_bans_reach_a_new_host_and_outlast_redis(fleet, redis):
    a, b, late = fleet
    many = addresses("10.64.0.0", 12_000)
    a.weir.command("ban", "-", "--fleet", stdin="\n".join(many))
    a.weir.command("unban", many[0], "--fleet")
    wait_for(lambda: b.weir.status()["bans"] == len(many) - 1, "the bans", timeout_s=60)
    a.weir.stop(signal.SIGKILL)
    b.weir.reboot()
    redis.command("FLUSHALL")
    late.start(RULE)
    wait_for(lambda: late.weir.status()["bans"] == len(many) - 1, "the bans", timeout_s=60)
    assert Probe(late.link).through(many[0], many[-1]) == [many[0]]
    assert (b.weir.state / "state.json").stat().st_size < 10_000


def test_removals_make_room_and_a_host_that_missed_them_catches_up(fleet, redis):
    a, away, _ = fleet
    a.weir.command("ban", SOURCE, NEIGHBOUR, "--fleet")
    a.weir.command("allow", STRANGER, "--fleet")
    reaches(away, (SOURCE, None), (NEIGHBOUR, None))
    wait_for(lambda: away.weir.json("bans")["allows"], "the allow")
    away.weir.stop(signal.SIGUSR2)
    fill(redis, ROOM - 5)
    a.weir.command("unban", SOURCE, "--fleet")
    a.weir.command("unallow", STRANGER, "--fleet")
    for address in addresses("10.9.0.1", 12):
        a.weir.command("ban", address, "--fleet")
        a.weir.command("unban", address, "--fleet")
    assert not redis.command("HEXISTS", KEYS[1], f"ban {SOURCE}")
    assert "at most 200000" in a.weir.command("ban", *addresses("10.9.1.1", 5), "--fleet",
                                              expect=1).stderr
    away.weir.run("-c", away.weir.policy_file)
    reaches(away, (NEIGHBOUR, None))
    wait_for(lambda: not away.weir.json("bans")["allows"], "the allow to end")
    a.weir.command("pause", "--for", "1m", "--fleet")
    wait_for(lambda: away.weir.status()["paused"], "later changes")
    assert owners(a) == [(NEIGHBOUR, None)] and not redis.command("HEXISTS", KEYS[1],
                                                                  f"ban {SOURCE}")


def test_a_ban_that_is_earned_under_a_fleet_rule_holds_everywhere(make_fleet):
    strict = {"rate": "1/h", "burst": 5, "ban_after": "3/min", "ban_for": "1h"}
    fleet = a, b = make_fleet(2)
    fleet.start({**strict, "port": PORT}, {**strict, "name": "own", "port": 7, "scope": "host"})
    here, there = Probe(a.link), Probe(b.link)
    here.passed(NEIGHBOUR, port=7)
    here.passed(SOURCE)
    wait_for(lambda: SOURCE in b.weir.banned(), "the ban to arrive")
    ban, = b.weir.json("bans")["bans"]
    assert (ban["kind"], ban["rule"]) == ("automatic", "r") and 3500 < ban["expires_in"] <= 3600
    assert there.through(SOURCE, NEIGHBOUR) == [NEIGHBOUR]
    b.weir.command("unban", SOURCE, "--fleet")
    wait_for(lambda: SOURCE not in a.weir.banned(), "the unban to arrive")


def test_settling_a_fleet_change_lifts_no_ban_of_the_host(fleet):
    a = fleet[0]
    a.weir.command("unban", SOURCE, "--fleet")
    a.weir.command("ban", SOURCE, "--by", "x")
    a.weir.command("ban", SOURCE, NEIGHBOUR, "--fleet", "--confirm", "1h")
    a.weir.command("ban", NEIGHBOUR)
    a.weir.command("undo", "--fleet")
    a.weir.command("unban", STRANGER, "--fleet", "--confirm", "1h")
    a.weir.command("ban", STRANGER, "--by", "x")
    a.weir.command("confirm", "--fleet")
    assert owners(a) == [(SOURCE, "x"), (NEIGHBOUR, None), (STRANGER, "x")]


def test_a_redis_that_goes_back_in_time_loses_no_ban(fleet, redis):
    a = fleet[0]
    a.weir.command("ban", "-", "--fleet", stdin="\n".join(addresses("10.64.0.0", 1500)))
    redis.command("EVAL", "for i = 1, 4 do redis.call('COPY', KEYS[i], KEYS[i] .. 'old') end",
                  5, *KEYS)
    redis.command("HSET", f"{KEYS[0]}old", "floor", redis.command("HGET", KEYS[0], "position"))
    a.weir.command("ban", SOURCE, "--fleet")
    wait_for(lambda: SOURCE in fleet[1].weir.banned(), "the ban to arrive")
    redis.command("EVAL", "for i = 1, 4 do redis.call('RENAME', KEYS[i] .. 'old', KEYS[i]) end",
                  5, *KEYS)
    wait_for(lambda: redis.command("HEXISTS", KEYS[1], f"ban {SOURCE}"), "the ban to be put back")
    assert [SOURCE in member.weir.banned() for member in fleet[:2]] == [True, True]


@pytest.mark.parametrize("name, kept", [("bans", []), ("fleet-bans", [(NEIGHBOUR, "x")])])
def test_a_damaged_journal_is_mended_from_redis(fleet, name, kept):
    a = fleet[0]
    a.weir.command("unban", NEIGHBOUR, "--fleet")
    a.weir.command("ban", NEIGHBOUR, "--by", "x")
    time.sleep(2.5)  # a record that is younger than 2 s may still be on its way
    a.weir.command("ban", SOURCE, "--fleet")
    reaches(fleet[1], (SOURCE, None))
    a.weir.power_off(signal.SIGTERM)
    (a.weir.state / name).write_text("junk" * 9)
    a.weir.run("-c", a.weir.policy_file)
    a.weir.command("pause", "--for", "1m", "--fleet")
    assert owners(a) == [(SOURCE, None), *kept]
