"""add, set, unset, apply and SIGHUP: what changes at once, and what stays."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.probe import NEIGHBOUR, PORT, SOURCE, SOURCE6, STRANGER, TEN
from lab.wait import Stopwatch, wait_for

OTHER = {**TEN, "name": "other", "port": PORT + 1}


def test_rule_is_added_changed_and_removed(weir, probe, mode):
    weir.start(OTHER, mode=mode)
    assert probe.passed() == 50
    assert "r" in weir.command("add", "r", *(f"{key}={TEN[key]}" for key in TEN)).stdout
    assert probe.passed() == 10

    report = weir.json("set", "r", "burst=25")
    [line] = report["changes"]
    assert all(part in line for part in ("burst", "10", "25")) and report["confirm_in"] is None
    assert (probe.passed(), probe.passed(STRANGER)) == (15, 25)
    assert "no change" in weir.command("set", "r", "burst=25").stdout
    assert weir.status()["live_changes"]

    weir.command("unset", "r")
    assert probe.passed() == 50
    assert weir.status()["live_changes"] == []


def test_buckets_and_counters_are_kept_through_every_kind_of_change(weir, probe):
    weir.start({**TEN, "burst": 20})
    changes = [
        ["set", "r", "rate=2/hour"],
        ["set", "r", "max-sources=500000"],
        ["set", "r", "max-sources=1024"],
        ["set", "r", "burst=5", "--source", STRANGER],
        ["unset", "r", "--source", STRANGER],
        ["set", "r", f"port={PORT}-{PORT + 9}"],
        ["set", "r", "exempt=established"],
        ["set", "r", "ban-after=1000/s"],
        ["add", "cap", "per=total", "rate=1gbit"],
        ["ban", STRANGER],
        ["undo"],
        ["apply", weir.policy_file],
    ]
    half_used = [f"10.3.0.{number}" for number in range(len(changes))]
    assert len(probe.through(*half_used * 12, *[SOURCE, SOURCE6] * 20)) == 12 * len(changes) + 40
    passed, limited = weir.counts()
    for change, source in zip(changes, half_used):
        assert weir.json(*change)["changes"], change
        assert probe.through(SOURCE, SOURCE6, *[source] * 10) == [source] * 8, change
        passed, limited = passed + 8, limited + 4
        assert weir.counts() == (passed, limited), change


def test_resizing_under_a_flood_from_two_cores_frees_no_source(lab, link, weir):
    sources = 2000
    weir.start({**TEN, "port": 9, "burst": 5})
    with lab.flooding(link, threads=2, rate=100_000, sources=sources, **{"from": "10.0.0.0"}):
        for size in 500_000, 40_000, 100_000:
            weir.command("set", "r", f"max-sources={size}")
        wait_for(lambda: weir.counts()[1] > 20 * sources, "every source to be refused")
    assert 0.99 * 5 * sources <= link.server.unheard_datagrams() <= 5 * sources


def test_raised_rate_reaches_a_drained_source_at_once(weir, probe):
    weir.start(TEN)
    assert probe.passed() == 10
    weir.command("set", "r", "rate=1000/s")
    wait_for(lambda: probe.passed(count=10) == 10, "the bucket to refill at the new rate")


def test_lowered_rate_gives_a_drained_source_no_new_burst(lab, link, weir):
    weir.start({"proto": "udp", "rate": "1000/s", "burst": 5000})
    with lab.flooding(link, rate=100_000):
        wait_for(lambda: weir.counts()[1], "the bucket to drain")
        watch, (before, _) = Stopwatch(), weir.counts()
        weir.command("set", "r", "rate=1/hour")
        seconds, (_, limited) = watch.seconds, weir.counts()
        wait_for(lambda: weir.counts()[1] > limited + 10_000, "more of the flood")
    passed, _ = weir.counts()
    assert passed - before <= 1000 * (seconds + 0.5)
    lab.flood(link, count=1000)
    assert weir.counts()[0] == passed


def test_lowered_burst_and_a_new_key_apply_at_once(weir, probe):
    weir.start(TEN)
    assert (probe.passed(count=8), probe.passed(NEIGHBOUR, 2)) == (8, 2)
    weir.command("set", "r", "burst=5")
    assert (probe.passed(), probe.passed(NEIGHBOUR), probe.passed(STRANGER)) == (0, 3, 5)
    weir.command("set", "r", "ipv4-prefix=24")
    assert (probe.passed(), probe.passed(NEIGHBOUR)) == (5, 0)


def test_rules_keep_their_state_when_others_move_or_go(weir, probe):
    weir.start(TEN, OTHER)
    assert (probe.passed(count=4), probe.passed(count=7, port=PORT + 1)) == (4, 7)
    weir.apply(OTHER, TEN)
    assert probe.passed() == 6
    weir.apply(OTHER)
    assert (probe.passed(), probe.passed(port=PORT + 1)) == (50, 3)
    assert weir.counts("other") == (10, 47)
    weir.apply(TEN, OTHER)
    assert probe.passed() == 10 and weir.counts() == (10, 40)


def test_same_policy_applied_100_times_under_flood_passes_nothing_more(lab, link, weir):
    weir.start({**TEN, "port": 9})
    with lab.flooding(link) as flood:
        for _ in range(100):
            assert weir.json("apply", weir.policy_file)["changes"] == []
    assert weir.judged(flood.sent) == (10, flood.sent - 10)
    assert link.server.unheard_datagrams() == 10


@pytest.mark.parametrize("passing", [False, True], ids=["all_drop", "all_pass"])
def test_no_packet_sees_half_a_policy(lab, link, weir, tmp_path, passing):
    """The policies reach one verdict by different means. A mixture of two gives the other."""
    client, listed = "10.0.0.1", tmp_path / "client.netset"
    listed.write_text(client + "\n")
    shut, wide = {"proto": "udp", "rate": 0}, {"proto": "udp", "rate": "100mpps"}
    policies = [
        ([shut], {"allow": client}),
        ([{**shut, "port": 10}], {}),
        ([wide], {"allow_files": str(listed), "deny": client}),
        ([{**shut, "rate": "1/hour", "overrides": {client: "unlimited"}}], {}),
    ] if passing else [
        ([shut], {}),
        ([wide], {"deny": client}),
        ([wide, {**shut, "name": "second"}], {}),
        ([], {"deny_files": str(listed)}),
        ([{**wide, "overrides": {client: {"rate": 0}}}], {}),
    ]
    weir.start(*policies[0][0], **policies[0][1])
    with lab.flooding(link, rate=200_000, **{"from": client}) as flood:
        for rules, settings in policies[1:] + policies * 2:
            assert weir.apply(*rules, **settings)["changes"]
    arrivals = link.server.unheard_datagrams
    wait_for(lambda: arrivals() == passing * flood.sent, f"{passing * flood.sent} arrivals", 2)


def test_bad_change_names_the_cause_and_leaves_all_as_it_was(weir, probe, tmp_path):
    typo = tmp_path / "typo.yaml"
    typo.write_text("interfaces: eth0\nrules:\n  - {name: r, rate: 5/s, brust: 5}\n")
    weir.start(TEN)
    assert probe.passed(count=4) == 4
    before = weir.command("show").stdout
    for words, named in [
        (["apply", typo], f"{typo}:3"),
        (["apply", tmp_path / "absent.yaml"], "absent.yaml"),
        (["set", "rr", "rate=5/s"], "rr"),
        (["set", "r", "burst=99", "brust=5"], "brust"),
        (["set", "r", "rate=10mbps"], "mbit"),
        (["set", "r", "per=total", "ban-after=5/s"], "ban-after"),
        (["set", "r", "rate=5/s", "--source", "10.0.0.0/33"], "10.0.0.0/33"),
        (["add", "r", "rate=5/s"], "r"),
        (["add", "new", "burst=5"], "rate"),
        (["unset", "rr"], "rr"),
        (["unset", "r", "--source", STRANGER], STRANGER),
        (["ban", SOURCE, "10.0.0.256"], "10.0.0.256"),
        (["allow", SOURCE, "example.org"], "example.org"),
        (["pause", "rr", "--for", "5m"], "rr"),
        (["undo"], "undo"),
    ]:
        assert named in weir.command(*words, expect=1).stderr, words
        assert weir.command("show").stdout == before, words
    assert weir.json("bans") == {"bans": [], "allows": []}
    assert probe.passed() == 6


def test_apply_names_the_live_changes_that_it_undoes(weir, probe):
    weir.start(TEN)
    weir.command("set", "r", "burst=33")
    weir.command("add", "extra", "rate=1000/s")
    weir.command("ban", STRANGER)
    undone = "\n".join(weir.json("apply", weir.policy_file)["undone"])
    assert "33" in undone and "extra" in undone
    assert (probe.passed(), probe.passed(STRANGER)) == (10, 0)
    assert weir.status()["live_changes"] == []


def test_hangup_replaces_live_changes_only_if_the_file_changed(weir, probe):
    weir.start(TEN)
    weir.command("set", "r", "burst=20")
    weir.command("ban", STRANGER)
    weir.policy_file.write_text("interfaces: eth0\nrules:\n  - {name: r, rate: fast}\n")
    weir.hang_up(lambda: weir.logged(f"{weir.policy_file}:3"), "the typo to be logged")
    assert probe.passed() == 20

    weir.write_policy({**TEN, "burst": 30})
    weir.hang_up(lambda: not weir.status()["live_changes"], "the file to be in force")
    wait_for(lambda: int(weir.shown()["r"]["burst"]) == 30, "the new burst")
    assert (probe.passed(), probe.passed(STRANGER)) == (10, 0)
    assert weir.status()["degraded"] == []


def test_racing_commands_all_take_effect(weir, probe):
    weir.start(TEN)
    numbers = range(1, 9)
    commands = [words for n in numbers for words in (
        ["add", f"rule{n}", "proto=udp", f"port={PORT + n}", "rate=1/hour", f"burst={n}"],
        ["set", "r", f"burst={n}", "--source", f"10.4.0.{n}"],
        ["ban", f"10.5.0.{n}"],
        ["allow", f"10.6.0.{n}"])]
    with ThreadPoolExecutor(len(commands)) as pool:
        list(pool.map(lambda words: weir.command(*words), commands))
    for n in numbers:
        assert probe.passed(port=PORT + n) == n
        assert [probe.passed(f"10.{net}.0.{n}") for net in (4, 5, 6)] == [n, 0, 50]


def test_override_is_set_changed_and_removed(weir, probe):
    weir.start(TEN)
    weir.command("set", "r", "burst=20", "--source", "10.1.0.99/24")
    weir.command("set", "r", "unlimited", "--source", f"::ffff:{NEIGHBOUR}")
    assert "10.1.0.0/24" in weir.shown()["r"]["overrides"]
    assert [probe.passed(each) for each in (SOURCE, NEIGHBOUR, STRANGER)] == [20, 50, 10]

    weir.command("set", "r", "burst=25", "--source", "10.1.0.0/24")
    weir.command("unset", "r", "--source", NEIGHBOUR)
    assert [probe.passed(each) for each in (SOURCE, NEIGHBOUR, STRANGER)] == [5, 25, 0]
    weir.command("unset", "r", "--source", "10.1.0.0/24")
    assert probe.passed("10.1.0.200") == 10


def test_ten_thousand_overrides_load_and_change(weir, probe):
    def address(number):
        return f"10.{100 + number // 250}.{number % 250}.1"

    overrides = {address(n) + "/24": {"rate": f"{n + 1}/30day", "burst": n % 7 + 1}
                 for n in range(10_000)}
    weir.start({**TEN, "overrides": overrides})
    for number in 0, 1, 4999, 9999:
        assert probe.passed(address(number)) == number % 7 + 1
    weir.command("set", "r", "burst=30", "--source", SOURCE)
    assert (probe.passed(), probe.passed(STRANGER), probe.passed(address(0))) == (30, 10, 0)
    assert len(weir.shown()["r"]["overrides"]) == 10_001
