"""Commands with --fleet: they reach every host, and outlast absences, reloads and Redis's data."""

import json
import signal
import subprocess

import pytest

from lab.probe import NEIGHBOUR, SOURCE, STRANGER, TEN, Probe
from lab.wait import Stopwatch, wait_for

RULE = {**TEN, "burst": 1000, "scope": "host"}
HEAD, TEXTS, ORDER, ENDS = (f"{{weir}}:standing:1:{name}"
                            for name in ("head", "texts", "order", "ends"))


@pytest.fixture
def fleet(make_fleet):
    """Three hosts, of which the first two run."""
    made = make_fleet(3)
    made.launch(RULE, only=made[:2])
    for member in made[:2]:
        wait_for(lambda: not member.degraded, f"{member.name} to reach Redis")
    return made


@pytest.fixture
def a(fleet):
    return fleet[0].weir


@pytest.fixture
def b(fleet):
    return fleet[1].weir


def state(weir):
    bans = weir.json("bans")
    return (weir.shown(), *([each["prefix"] for each in bans[kind]] for kind in ("bans", "allows")),
            {pause["rule"] for pause in weir.status()["paused"]})


def agree(first, *others):
    for other in others:
        wait_for(lambda: state(other) == state(first), "the hosts to agree")


def everywhere(weir, *commands):
    for command in commands:
        weir.command(*command.split(), "--fleet")


def degraded(weir, part):
    return [line for line in weir.status()["degraded"] if part in line]


def test_each_kind_of_change_reaches_the_other_kernel(fleet, a, b):
    probe = Probe(fleet[1].link)
    for change, through in [
        (f"ban {SOURCE}", [STRANGER]),
        (f"allow {SOURCE} --for 1h", [SOURCE, STRANGER]),
        (f"unallow {SOURCE}", [STRANGER]),
        (f"unban {SOURCE}", [SOURCE, STRANGER]),
        ("add shut proto=udp rate=0", []),
        ("pause shut --for 1h", [SOURCE, STRANGER]),
        ("resume", []),
        (f"set shut unlimited --source {SOURCE}", [SOURCE]),
        (f"unset shut --source {SOURCE}", []),
        ("unset shut", [SOURCE, STRANGER]),
        ("set r rate=0", []),
        ("undo r", [SOURCE, STRANGER]),
    ]:
        assert "sent to the fleet" in a.command(*change.split(), "--fleet").stdout
        agree(a, b)
        assert probe.through(SOURCE, STRANGER) == through, change
    assert b.logged("weir: ban by ", "uid", f" on {fleet[0].report['name']},", f"ban {SOURCE}")
    assert not b.status()["degraded"]


def test_absent_and_new_hosts_catch_up_from_compact_state(fleet, a, b, redis):
    everywhere(a, f"ban {SOURCE}", "set r burst=7")
    agree(a, b)
    b.power_off()
    everywhere(a, f"unban {SOURCE}", f"ban {NEIGHBOUR} --for 1h", "undo r", "set r rate=2/hour",
               "add x rate=5/s burst=3", f"set x rate=9/s group=g --source {SOURCE}",
               f"set x group=g --source {NEIGHBOUR}", f"set x rate=8/s --source {SOURCE}",
               "set x rate=7/s group=h --source 192.0.2.1", "set x group=h --source 192.0.2.2",
               "unset x --source 192.0.2.1", "set x algorithm=fixed-window")
    assert redis.command("HLEN", TEXTS) == 8
    fleet.launch(RULE, only=fleet[1:])
    agree(a, b, fleet[2].weir)
    assert 3500 < fleet[2].weir.banned()[NEIGHBOUR]["expires_in"] <= 3600


def test_racing_commands_all_take_effect_alike(a, b):
    changes = ["set r burst=5", "set r burst=6", "set r rate=3/hour", "set r max-sources=999",
               f"ban {SOURCE}", f"unban {SOURCE}", f"ban {NEIGHBOUR}", f"allow {STRANGER}"]
    racers = [subprocess.Popen((a, b)[number % 2].argv(*change.split(), "--fleet"))
              for number, change in enumerate(changes)]
    assert [racer.wait(timeout=30) for racer in racers] == [0] * len(changes)
    everywhere(a, "pause --for 1h")
    agree(a, b)
    assert (b.shown()["r"]["rate"], b.shown()["r"]["max-sources"]) == ("3/hour", 999)


def test_hosts_put_back_what_redis_lost(fleet, a, b, redis):
    everywhere(a, f"ban {SOURCE} {NEIGHBOUR}", "set r burst=7")
    agree(a, b)
    b.stop(signal.SIGUSR2)
    everywhere(a, f"unban {SOURCE}")
    a.stop(signal.SIGUSR2)
    redis.restart()
    b.run("-c", b.policy_file)
    wait_for(lambda: redis.command("HLEN", TEXTS) == 3, "the older copy to be put back")
    fleet.launch(RULE, only=[fleet[0], fleet[2]])
    agree(a, b, fleet[2].weir)
    assert list(a.banned()) == [NEIGHBOUR]


def test_hosts_put_back_what_a_stale_replica_lacks(a, redis):
    everywhere(a, f"ban {SOURCE}")
    earlier = redis.command("HGET", HEAD, "position")
    everywhere(a, f"ban {NEIGHBOUR}", "pause --for 1h")
    redis.command("EVAL", "redis.call('HSET', KEYS[1], 'position', ARGV[1]) "
                  "redis.call('HDEL', KEYS[2], ARGV[2]) redis.call('ZREM', KEYS[3], ARGV[2]) "
                  "redis.call('ZREM', KEYS[4], ARGV[2])", 4, HEAD, TEXTS, ORDER, ENDS, earlier,
                  f"ban {NEIGHBOUR}")
    wait_for(lambda: redis.command("HEXISTS", TEXTS, f"ban {NEIGHBOUR}"), "the ban to be put back")


def predate_last_sync(weir, days):
    """Edits the stored state, and gives it the checksum of user/base/bytes.c."""
    path = weir.state / "state.json"
    head, body = path.read_bytes().split(b"\n", 1)
    synced_ms = json.loads(head + body)["fleet"]["synced_ms"]
    body = body.replace(b'"synced_ms":%d' % synced_ms,
                        b'"synced_ms":%d' % (synced_ms - days * 86_400_000))
    total = len(body) + 1
    for at in range(0, len(body), 8):
        total = (total ^ int.from_bytes(body[at:at + 8], "little")) * 0x9E3779B97F4A7C15 % 2**64
        total ^= total >> 29
    path.write_bytes(b'{"version":1,"checksum":"%016x",\n' % total + body)


def test_a_host_that_was_away_for_longer_than_a_removal_puts_nothing_back(a, b, redis):
    everywhere(a, f"ban {SOURCE}")
    agree(a, b)
    b.stop(signal.SIGUSR2)
    everywhere(a, f"unban {SOURCE}")
    a.stop(signal.SIGUSR2)
    redis.command("DEL", HEAD, TEXTS, ORDER, ENDS)
    predate_last_sync(b, days=31)
    b.run("-c", b.policy_file)
    wait_for(lambda: not b.status()["degraded"], "the host to reach Redis")
    # The second waits for whatever the host writes after the first.
    everywhere(b, f"ban {NEIGHBOUR}", f"ban {NEIGHBOUR} --for 1h")
    assert not redis.command("HEXISTS", TEXTS, f"ban {SOURCE}")
    assert b.logged("away from the fleet") and SOURCE in b.banned()


def test_keys_expire_with_the_last_change(a, redis):
    keys = HEAD, TEXTS, ORDER, ENDS
    everywhere(a, f"ban {SOURCE} --for 1h")
    assert all(3500 < redis.command("TTL", key) <= 3601 for key in keys)
    everywhere(a, f"ban {SOURCE}")
    assert all(redis.command("TTL", key) == -1 for key in keys)
    everywhere(a, f"unban {SOURCE}")
    assert all(29 * 86400 < redis.command("TTL", key) <= 30 * 86400 for key in keys)


def test_unconfirmed_changes_go_back_on_each_host_without_redis(a, b, redis):
    b.command("set", "r", "burst=77")
    b.command("set", "r", "unlimited", "--source", SOURCE)
    b.command("ban", SOURCE, "--for", "1h")
    before = [state(a), state(b)]
    everywhere(a, "unset r --confirm 2s", f"ban {SOURCE} --confirm 2s")
    wait_for(lambda: b.logged("to be confirmed", SOURCE), "the changes to arrive")
    redis.kill()
    b.restart()
    wait_for(lambda: [state(a), state(b)] == before and b.banned()[SOURCE]["expires_in"],
             "the changes to go back")
    assert 3500 < b.banned()[SOURCE]["expires_in"] <= 3600


def test_any_host_can_confirm_or_undo(fleet, a, b):
    everywhere(a, "set r burst=5 --confirm 1h")
    assert "waits for" in b.command("set", "r", "burst=6", "--fleet", expect=1).stderr
    assert 3500 < fleet[1].report["standing"]["confirm_in"] <= 3600
    everywhere(b, "confirm", "set r burst=6 --confirm 1h")
    everywhere(a, "undo")
    agree(a, b)
    assert b.shown()["r"]["burst"] == 5
    assert "no change is waiting" in b.command("confirm", "--fleet", expect=1).stderr


def test_fleet_changes_outlast_a_new_file_and_a_local_undo(fleet, a, b):
    b.command("ban", NEIGHBOUR)
    everywhere(a, "set r burst=5", "add x rate=5/s", "pause x --for 1h")
    wait_for(lambda: b.status()["paused"], "the changes to arrive")
    b.command("undo")
    assert state(b) == state(a)
    fleet[1].write_policy({**RULE, "rate": "2/hour", "burst": 9})
    b.hang_up(lambda: b.shown()["r"]["rate"] == "2/hour", "the new file")
    assert (b.shown()["r"]["burst"], state(b)[3]) == (5, {"x"})
    b.command("set", "r", "burst=6")
    b.restart()
    everywhere(b, f"ban {SOURCE}")
    assert b.shown()["r"]["burst"] == 6
    everywhere(b, "undo r")
    assert b.shown()["r"]["burst"] == 9


def test_what_a_host_cannot_apply_blocks_nothing(fleet, a, b, tmp_path):
    bogons = tmp_path / "bogons"
    bogons.write_text("198.18.0.0/15\n")
    everywhere(a, "allow 198.18.0.0/15")
    agree(a, b)
    b.command("apply", fleet[1].write_policy({**RULE, "name": "other"}, deny_files=str(bogons)))
    b.stop(signal.SIGUSR2)
    everywhere(a, "set r burst=5", "unallow 198.18.0.0/15", f"ban {SOURCE}")
    b.run("-c", b.policy_file)
    wait_for(lambda: SOURCE in b.banned(), "the later change")
    assert degraded(b, 'no rule named "r"') and degraded(b, "a whole subnet")
    assert b.logged("cannot apply", "burst=5")
    b.command("add", "r", "rate=1/s")
    b.command("unallow", "198.18.0.0/15", "--force")
    wait_for(lambda: not b.status()["degraded"], "the changes to be tried again")
    assert b.shown()["r"]["burst"] == 5


def test_refused_commands_send_nothing(a, redis):
    for change, message in [
        ("set rr burst=5", 'did you mean "r"'),
        ("set r brust=5", 'did you mean "burst"'),
        ("set r overrides={10.0.0.0/8:\tunlimited}", "--source"),
        ("ban 0.0.0.0/0", "--force"),
        ("undo r", "has no change"),
        (f"apply {a.policy_file}", "on each host"),
    ]:
        assert message in a.command(*change.split(" "), "--fleet", expect=1).stderr
    assert not redis.command("EXISTS", TEXTS)


def test_status_tells_of_the_fleet_in_words(fleet, a):
    everywhere(a, "add shared per=total scope=fleet rate=1000/s --confirm 1h")
    parts = ["answers in", "2 hosts: a", "FLEET RULE", "leased", "1 change made", "confirm --fleet"]
    wait_for(lambda: all(part in a.command("status").stdout for part in parts), "the fleet's part")


def test_fleet_needs_redis_in_the_policy(weir):
    weir.start(TEN)
    assert "needs `redis`" in weir.command("ban", SOURCE, "--fleet", expect=1).stderr
    assert not weir.banned() and weir.status()["fleet"] is None


def test_stalled_redis_fails_the_command_and_holds_up_no_other(a, b, redis):
    redis.pause()
    watch = Stopwatch()
    assert "nothing was changed" in a.command("ban", SOURCE, "--fleet", expect=1).stderr
    a.command("set", "r", "burst=5")
    wait_for(lambda: a.status()["degraded"], "status to say so")
    assert watch.seconds < 5  # 1 s, on a machine that may be very busy
    redis.resume()
    wait_for(lambda: not a.status()["degraded"] and not b.status()["degraded"], "Redis")
    everywhere(a, f"ban {NEIGHBOUR}")
    assert list(a.banned()) == [NEIGHBOUR]


def test_junk_in_redis_is_refused(a, b, redis):
    everywhere(a, f"ban {SOURCE}")
    agree(a, b)
    before = state(b)
    everyone = redis.command("HGET", TEXTS, f"ban {SOURCE}").replace(SOURCE, "0.0.0.0/0")
    assert json.loads(everyone)["change"]["prefixes"] == ["0.0.0.0/0"]
    for subject, text, reason in [("ban 0.0.0.0/0", everyone, "--force"),
                                  ("\x1b[2J", "x" * 100_000, "not JSON")]:
        position = int(redis.command("HGET", HEAD, "position")) + 1
        redis.command("EVAL", "redis.call('HSET', KEYS[1], 'position', ARGV[1]) "
                      "redis.call('HSET', KEYS[2], ARGV[2], ARGV[3]) "
                      "redis.call('ZADD', KEYS[3], ARGV[1], ARGV[2]) "
                      "redis.call('ZADD', KEYS[4], 'inf', ARGV[2])", 4, HEAD, TEXTS, ORDER, ENDS,
                      position, subject, text)
        wait_for(lambda: degraded(b, reason), "the junk to be refused")
    redis.command("SET", TEXTS, "junk")
    wait_for(lambda: degraded(b, "WRONGTYPE"), "the wrong type to be refused")
    assert "WRONGTYPE" in a.command("ban", NEIGHBOUR, "--fleet", expect=1).stderr
    assert state(b) == before and "\x1b" not in b.log
    redis.command("DEL", TEXTS)
    wait_for(lambda: redis.command("HLEN", TEXTS) == 1 and not b.status()["degraded"], "recovery")


def test_add_and_unset_can_be_repeated_in_a_fleet(a, b):
    for first in True, False:
        assert bool(a.json("add", "web", "port=80", "rate=5/s", "--fleet")["changes"]) == first
    wait_for(lambda: "web" in b.shown(), "the rule to arrive")
    for first in True, False:
        assert bool(a.json("unset", "web", "--if-there", "--fleet")["changes"]) == first
    assert not a.json("unset", "web", "--source", SOURCE, "--if-there", "--fleet")["changes"]
    agree(a, b)
    assert "web" not in b.shown()
    assert not a.status()["degraded"] and not b.status()["degraded"]
