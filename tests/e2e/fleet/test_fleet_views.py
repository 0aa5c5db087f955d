"""`status --fleet`, `bans --fleet` and `incidents --fleet`: all hosts from any one."""

import json
import signal
import subprocess

import pytest

from lab.fleet import TOTAL
from lab.probe import SOURCE, TEN, Probe
from lab.wait import wait_for

RULE = {**TEN, "scope": "host"}
STEM = "{weir}:summary:1:"
MADE_UP = "0123456789abcdef"


@pytest.fixture
def fleet(make_fleet):
    made = make_fleet(2)
    made.start(RULE)
    return made


def hosts(member, command="status"):
    return {host["name"]: host for host in member.weir.json(command, "--fleet")["hosts"]}


def states(member):
    return {name: host["state"] for name, host in hosts(member).items()}


def test_status_has_each_hosts_present_counters(fleet):
    a, b = fleet
    probe = Probe(b.link)
    for limited in 40, 90:
        probe.passed()
        seen = hosts(a)
        assert [host["state"] for host in seen.values()] == ["current", "current"]
        assert seen["b"]["report"]["rules"][0]["limited"]["packets"] == limited
    assert seen["b"]["report"].keys() == b.weir.status().keys()
    b.weir.command("pause", "--for", "1h")
    text = a.weir.command("status", "--fleet").stdout
    assert ["b", "r", "10", "90"] in [line.split()[:4] for line in text.splitlines()]
    assert "b: paused for" in text


def test_nothing_is_published_until_somebody_asks_and_all_expires(fleet, redis):
    def keys():
        return redis.command("KEYS", STEM + "*")

    wait_for(lambda: redis.command("HLEN", STEM + "hosts") == 2, "both heartbeats")
    assert len(keys()) == 1
    hosts(fleet[0])
    assert len(keys()) >= 3 and all(redis.command("PTTL", key) != -1 for key in keys())


def test_bans_are_cut_at_the_limit_and_say_so(fleet):
    a, b = fleet
    a.weir.command("ban", SOURCE)
    b.weir.command("ban", *(f"198.51.100.{number}" for number in range(101)))
    seen = hosts(b, "bans")
    assert seen["a"]["report"] == a.weir.json("bans") and not seen["a"]["cut"]
    assert len(seen["b"]["report"]["bans"]) == 100 and seen["b"]["cut"] == {"bans": 100}
    text = a.weir.command("bans", "--fleet").stdout
    assert SOURCE in text and 'b: "bans" is cut to 100 rows' in text


def test_incidents_of_another_host_are_listed(make_fleet):
    fleet = a, b = make_fleet(2)
    fleet.start({**TOTAL, "scope": "host"})
    b.load(20_000)
    wait_for(lambda: b.weir.json("incidents")["incidents"], "an incident", timeout_s=30)
    seen = hosts(a, "incidents")
    assert seen["a"]["report"] == {"incidents": []}
    assert [each["rule"] for each in seen["b"]["report"]["incidents"]] == ["r"]
    assert ", open" in a.weir.command("incidents", "--fleet").stdout.split("host b")[1]
    assert "b: incident 1 began" in a.weir.command("status", "--fleet").stdout
    assert "ask there" in a.weir.command("incidents", "1", "--fleet", expect=2).stderr


def test_host_that_stops_is_stale_or_silent_until_it_is_back(fleet):
    a, b = fleet
    hosts(a)
    b.weir.stop(signal.SIGKILL)
    assert states(a) == {"a": "current", "b": "stale"}
    assert hosts(a, "bans")["b"]["state"] == "silent"
    assert "host b: no answer" in a.weir.command("bans", "--fleet").stdout
    b.start(RULE)
    wait_for(lambda: states(a) == {"a": "current", "b": "current"}, "b to answer again")


def test_commands_at_the_same_time_are_all_answered(fleet):
    runs = [subprocess.Popen(member.weir.argv(command, "--fleet", "--json"), stdout=subprocess.PIPE)
            for member in fleet for command in ("status", "bans", "status")]
    for run in runs:
        answer = json.loads(run.communicate(timeout=30)[0])
        assert [host["state"] for host in answer["hosts"]] == ["current", "current"]


def summary(report, **others):
    return json.dumps({"format": 1, "version": "9\x1b[2J", "cut": {}, "report": report, **others})


def test_junk_in_redis_is_named_and_never_reaches_the_terminal(fleet, redis):
    a = fleet[0]
    escape = "\x1b]0;x\x07\x9b2J\u202e"
    odd = {"degraded": [escape, 7], "rules": [{"name": escape}, 3], "paused": [None],
           "bans": [{"prefix": escape}, []], "allows": "x", "incidents": [{"rule": escape}, 1]}
    for text, state in [
        (summary(odd), "stale"),
        ("\x1b[2J", "invalid"),
        (summary({escape: 1}), "invalid"),
        (summary({"x": "y" * 70000}), "invalid"),
        (summary({}, format=2), "invalid"),
    ]:
        seen_ms = (int(redis.command("TIME")[0]) - 60) * 1000
        redis.command("HSET", STEM + "hosts", MADE_UP, f"{seen_ms} z{escape}", "junk", "junk")
        for command in "status", "bans", "incidents":
            redis.command("HSET", f"{STEM}{command}:{MADE_UP}", "question", 1, "made", seen_ms,
                          "text", text)
            assert a.weir.command(command, "--fleet").stdout.replace("\n", "").isprintable()
        printed = a.weir.command("status", "--fleet", "--json").stdout
        assert printed.replace("\n", "").isprintable() and "\\u001b" not in printed.lower()
        assert [host["state"] for host in json.loads(printed)["hosts"]][2:] == [state]
    for key in "hosts", "questions":
        redis.command("SET", STEM + key, "junk")
    wait_for(lambda: states(a) == {"a": "current", "b": "current"}, "the keys to be replaced")


def test_error_names_the_cause(fleet, redis, weir):
    weir.start(TEN)
    assert "needs `redis`" in weir.command("status", "--fleet", expect=1).stderr
    redis.kill()
    assert "cannot ask the fleet" in fleet[0].weir.command("bans", "--fleet", expect=1).stderr
