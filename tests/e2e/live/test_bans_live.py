"""Bans, by command and earned, and the cures for a false positive: allow and pause."""

import signal

from lab.probe import NEIGHBOUR, PORT, SOURCE, SOURCE6, STRANGER, TEN
from lab.wait import Stopwatch, wait_for

STRICT = {**TEN, "ban_after": "5/min", "ban_for": "1h"}
UNRULED = PORT + 1


def test_ban_drops_all_from_a_source_until_it_is_lifted(weir, probe, mode):
    weir.start(TEN, mode=mode)
    weir.command("ban", SOURCE, "2001:db8:a::/48", "--for", "10m")
    assert probe.through(SOURCE, SOURCE6, NEIGHBOUR, port=UNRULED) == [NEIGHBOUR]
    status = weir.status()
    assert (status["bans"], status["other"]["banned"]["packets"]) == (2, 2)
    ban = weir.banned()[SOURCE]
    assert ban["kind"] == "manual" and 540 < ban["expires_in"] <= 600
    assert SOURCE in weir.command("bans").stdout

    weir.command("unban", SOURCE)
    assert probe.through(SOURCE, SOURCE6) == [SOURCE]


def test_unban_of_an_inner_prefix_leaves_the_outer_ban(weir, probe):
    weir.start(TEN)
    weir.command("ban", "198.18.96.0/20")
    weir.command("ban", "198.18.100.0/24")
    weir.command("unban", "198.18.100.0/24")
    assert probe.through("198.18.111.255", "198.18.100.1", "198.18.112.0") == ["198.18.112.0"]


def test_host_bits_and_mapped_addresses_mean_what_the_user_meant(weir, probe):
    weir.start(TEN)
    weir.command("ban", "10.1.0.77/24", f"::ffff:{STRANGER}", "::ffff:10.3.0.0/112")
    assert set(weir.banned()) == {"10.1.0.0/24", STRANGER, "10.3.0.0/16"}
    assert probe.through(SOURCE, STRANGER, "10.3.9.9", "10.1.1.0") == ["10.1.1.0"]


def test_unban_refills_the_buckets(weir, probe):
    weir.start(TEN)
    assert (probe.passed(), probe.passed(NEIGHBOUR)) == (10, 10)
    weir.command("ban", SOURCE)
    weir.command("unban", SOURCE)
    assert (probe.passed(), probe.passed(NEIGHBOUR)) == (10, 0)


def test_kernel_ends_bans_allows_and_pauses_with_no_controller(weir, probe):
    shut = {"proto": "udp", "rate": 0}
    weir.start({**shut, "port": PORT}, {**shut, "name": "paused", "port": PORT + 2},
               {**STRICT, "name": "strict", "port": PORT + 3, "ban_for": "2s", "ban_scope": "all"})
    watch = Stopwatch()
    weir.command("ban", SOURCE, "--for", "2s")
    weir.command("ban", "10.1.0.0/29", "10.9.0.0/16", "--for", "1s")
    weir.command("ban", "10.9.0.1")
    weir.command("allow", NEIGHBOUR, "--for", "2s")
    weir.command("pause", "paused", "--for", "2s")
    probe.passed(STRANGER, port=PORT + 3)
    weir.stop(signal.SIGKILL)

    endings = {
        "ban": lambda: probe.through(SOURCE, port=UNRULED),
        "earned ban": lambda: probe.through(STRANGER, port=UNRULED),
        "allow": lambda: not probe.through(NEIGHBOUR),
        "pause": lambda: not probe.through(SOURCE6, port=PORT + 2),
    }

    def all_ended():
        ended = [name for name, has_ended in endings.items() if has_ended()]
        assert not ended or watch.seconds >= 1.98, f"{ended} ended early"
        return len(ended) == len(endings)

    wait_for(all_ended, "all four to end")
    assert probe.through("10.9.0.1", "10.9.0.2", port=UNRULED) == ["10.9.0.2"]


def test_earned_ban_is_listed_logged_and_lifted(weir, probe):
    weir.start({**STRICT, "ban_scope": "all"})
    assert probe.passed(count=14) == 10 and weir.banned() == {}
    assert probe.passed(count=1) == 0
    assert probe.through(SOURCE, NEIGHBOUR, port=UNRULED) == [NEIGHBOUR]
    ban = weir.banned()[SOURCE]
    assert (ban["kind"], ban["rule"], ban["scope"]) == ("automatic", "r", "all")
    assert 3500 < ban["expires_in"] <= 3600
    wait_for(lambda: weir.logged("ban", SOURCE), "the ban to be logged")

    weir.command("unban", SOURCE)
    assert probe.passed(count=14) == 10 and weir.banned() == {}


def test_flood_of_earned_bans_pushes_out_no_manual_one(lab, link, weir, probe):
    weir.start({"proto": "udp", "port": 9, "rate": "1/hour", "burst": 1, "ban_after": "1/min",
                "max_sources": 200_000})
    weir.command("ban", SOURCE)
    weir.judged(lab.flood(link, count=300_000, sources=100_000, repeat=3, **{"from": "10.64.0.0"}))
    assert weir.status()["bans"] > 50_000
    assert probe.through(SOURCE, NEIGHBOUR) == [NEIGHBOUR]
    assert weir.banned()[SOURCE]["kind"] == "manual"


def test_allow_beats_rules_lists_and_bans_until_it_is_taken_back(weir, probe):
    weir.start(STRICT, deny=STRANGER)
    weir.command("ban", SOURCE6)
    assert probe.passed() == 10
    sources = [SOURCE, STRANGER, SOURCE6]
    weir.command("allow", SOURCE, STRANGER)
    weir.command("allow", SOURCE6, "--for", "1h")
    assert [probe.passed(source) for source in sources] == [50, 50, 50]
    ends = [entry["expires_in"] for entry in weir.json("bans")["allows"]]
    assert ends.count(None) == 2 and 3500 < max(filter(None, ends)) <= 3600

    weir.command("unallow", *sources)
    assert probe.through(*sources) == []


def test_paused_rule_counts_without_dropping(weir, probe):
    weir.start(TEN, {**TEN, "name": "other", "port": PORT + 2}, deny=STRANGER)
    weir.command("pause", "r", "--for", "5m")
    assert (probe.passed(), probe.passed(port=PORT + 2), probe.passed(STRANGER)) == (50, 10, 0)
    assert weir.counts() == (10, 40)
    [pause] = weir.status()["paused"]
    assert pause["rule"] == "r" and 240 < pause["expires_in"] <= 300

    weir.command("resume", "r")
    assert probe.passed() == 0 and weir.status()["paused"] == []


def test_pause_of_everything_drops_nothing_and_still_counts(weir, probe):
    weir.start(TEN, deny=STRANGER)
    weir.command("ban", NEIGHBOUR)
    weir.command("pause", "--for", "5m")
    assert [probe.passed(source) for source in (SOURCE, STRANGER, NEIGHBOUR)] == [50, 50, 50]
    other = weir.status()["other"]
    assert (other["denied"]["packets"], other["banned"]["packets"]) == (50, 50)
    assert weir.counts()[1] >= 40

    weir.command("resume")
    assert probe.through(SOURCE, STRANGER, NEIGHBOUR) == []
