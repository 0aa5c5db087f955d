"""`weir explain`: what it says of an address must come true."""

import socket
import time

import pytest

from lab.peers import drain, udp_socket
from lab.probe import NEIGHBOUR, PORT, SOURCE, SOURCE6, STRANGER, TEN
from lab.wait import Stopwatch, wait_for

# Each lets 10 packets pass at once; only the queue drains in the time of a test.
SLOW = {
    "bucket": {"rate": "1/hour", "burst": 10},
    "fixed": {"algorithm": "fixed-window", "rate": "10/365days"},
    "window": {"algorithm": "sliding-window", "rate": "10/day"},
    "log": {"algorithm": "sliding-log", "rate": "10/day"},
    "leaky": {"algorithm": "leaky-bucket", "rate": "2/s", "max_delay": "4.5s", "action": "count"},
    "total": {"rate": "1/hour", "burst": 10, "per": "total"},
    "network": {"rate": "1/hour", "burst": 10, "ipv4_prefix": 24},
    "override": {"rate": "1/hour", "burst": 2, "overrides": {"10.1.0.0/16": {"burst": 10}}},
}
QUICK = {
    "bucket": {"rate": "2/s", "burst": 2},
    "fixed": {"algorithm": "fixed-window", "rate": "2/500ms"},
    "window": {"algorithm": "sliding-window", "rate": "2/500ms"},
    "log": {"algorithm": "sliding-log", "rate": "2/500ms"},
    "warming": {"rate": "6/s", "warm_up": "1h"},
    "banning": {"rate": "10/s", "burst": 1, "ban_after": "2/min", "ban_for": "1s"},
}


def on_own_ports(rules):
    return [{"name": name, "proto": "udp", "port": port, **keys}
            for port, (name, keys) in enumerate(rules.items(), PORT)]


def explain(weir, *words, address=SOURCE):
    return weir.json("explain", address, *words)


def rule_in(answer, name="r"):
    return next(rule for rule in answer["rules"] if rule["name"] == name)


def test_exactly_what_remains_passes_and_asking_spends_nothing(weir, probe):
    weir.start(*on_own_ports(SLOW))
    for port, name in enumerate(SLOW, PORT):
        fresh = rule_in(explain(weir), name)
        assert (fresh["limit"], fresh["remaining"]) == (10, 10), name
        assert (fresh["retry_after"], fresh["reset_after"]) == (0, 0), name
        clock = Stopwatch()
        probe.passed(count=4, port=port)
        remaining = rule_in(explain(weir), name)["remaining"]
        probe.passed(port=port)
        refilled = int(2 * clock.seconds) if name == "leaky" else 0
        assert 6 <= remaining <= 6 + refilled, name
        assert remaining <= weir.counts(name)[0] - 4 <= remaining + refilled, name
        if name != "leaky":
            spent = rule_in(explain(weir), name)
            assert (spent["state"], spent["remaining"]) == ("limited", 0), name
            assert 0 < spent["retry_after"] <= spent["reset_after"], name
    neighbour = explain(weir, address=NEIGHBOUR)
    assert [rule_in(neighbour, name)["remaining"] for name in ("bucket", "total", "network")] == [
        10, 0, 0]


def test_a_packet_passes_after_retry_after_and_not_before(weir, probe):
    weir.start(*on_own_ports(QUICK))
    for port, name in enumerate(QUICK, PORT):
        def drained():
            probe.passed(count=10, port=port)
            clock = Stopwatch()
            retry_s = rule_in(explain(weir), name)["retry_after"]
            due = time.monotonic() + retry_s
            early = probe.passed(count=1, port=port)
            assert not early or clock.seconds >= retry_s - 0.001, name
            return not early and retry_s and due

        due = wait_for(drained, f"{name} to be drained")
        assert due - time.monotonic() <= 1, name
        time.sleep(max(0, due - time.monotonic()))
        assert probe.passed(count=1, port=port) == 1, name


def test_says_it_in_plain_words_and_follows_changes(weir, probe):
    weir.start({**TEN, "name": "ssh", "rate": "1/30s"})

    def words(address=SOURCE):
        return weir.command("explain", address).stdout

    assert words().startswith(f"{SOURCE}: not limited\n")
    assert "exempt as: replies" in words()
    probe.passed(), probe.passed(SOURCE6)
    assert words().startswith(f"{SOURCE}: limited by rule ssh; next packet passes in ")
    assert explain(weir, address="2001:db8:a::99")["verdict"] == "limited"

    weir.command("pause", "ssh", "--for", "1h")
    assert "over the limit of rule ssh, which is paused" in words()
    weir.command("pause", "--for", "1h")
    assert 3500 < explain(weir)["paused_for"] <= 3600 and "weir is paused" in words()
    weir.command("resume")

    weir.command("set", "ssh", "rate=1/hour", "burst=25", "--source", "10.1.0.0/24")
    rule = rule_in(explain(weir), "ssh")
    assert (rule["limit"], rule["override"]["prefix"]) == (25, "10.1.0.0/24")
    assert "the override for 10.1.0.0/24" in words()
    weir.command("set", "ssh", "max-sources=200000")
    assert rule_in(explain(weir), "ssh")["remaining"] == probe.passed() == rule["remaining"] == 15

    weir.command("set", "ssh", "unlimited", "--source", SOURCE)
    rule = rule_in(explain(weir), "ssh")
    assert (rule["state"], rule["remaining"]) == ("unlimited", None)
    assert rule["override"]["prefix"] == SOURCE


def test_names_lists_bans_and_allows(weir, probe, tmp_path):
    first, second, good = (tmp_path / name for name in ("a.txt", 'b "x".txt', "good.txt"))
    first.write_text("10.9.0.0/16\n")
    second.write_text("10.2.0.0/16\n")
    good.write_text("10.2.7.7\n")
    weir.start({**TEN, "ban_after": "5/min", "ban_for": "1h"}, deny="10.3.0.0/16",
               allow="10.4.0.0/16", deny_files=[str(first), str(second)], allow_files=str(good))
    probe.passed()
    weir.command("ban", "10.5.0.0/16", "--for", "10m")
    weir.command("allow", "10.3.0.1")
    for address, summary in {
        STRANGER: f"denied by the file {second}",
        "10.2.7.7": f"allowed by the file {good}",
        "10.3.0.9": "denied by the policy, as part of 10.3.0.0/16",
        "10.3.0.1": "allowed by `weir allow`, as 10.3.0.1, with no end",
        "10.4.0.9": "allowed by the policy, as part of 10.4.0.0/16",
        "10.5.0.9": "banned by `weir ban`, as 10.5.0.0/16, for another ",
        SOURCE: "banned by rule r; next packet passes in ",
        NEIGHBOUR: "not limited",
    }.items():
        answer = explain(weir, address=address)
        assert answer["summary"].startswith(summary)
        assert bool(probe.through(address)) == (answer["verdict"] in ("allowed", "passes"))
    assert [(ban["kind"], ban["rule"]) for ban in explain(weir)["bans"]] == [("automatic", "r")]
    assert [hit["file"] for hit in explain(weir, address="10.2.7.7")["lists"]] == [
        str(good), str(second)]
    assert f"{STRANGER} is still denied by the file {second}" in weir.command(
        "unban", STRANGER).stdout
    assert "still denied" not in weir.command("unban", SOURCE, "10.2.7.7").stdout


def test_leaves_out_the_rules_that_cannot_match(weir, tmp_path):
    has, lacks = tmp_path / "has", tmp_path / "lacks"
    has.write_text(SOURCE)
    lacks.write_text(STRANGER)
    rules = {
        "from": {"from": STRANGER},
        "except": {"except": "10.1.0.0/16"},
        "from-files": {"from_files": str(lacks)},
        "except-files": {"except_files": str(has)},
        "to": {"direction": "out", "to": STRANGER},
        "port": {"proto": "udp", "port": 53},
        "listed": {"from_files": str(has), "except_files": str(lacks)},
        "joined": {"from_files": str(lacks), "from": SOURCE},
    }
    weir.start(*({"name": name, "rate": "1/s", **keys} for name, keys in rules.items()))
    answer = explain(weir, "--port", "54")
    assert [(rule["name"], rule["file"]) for rule in answer["rules"]] == [
        ("listed", str(has)), ("joined", None)]
    assert all(rule["by"] == rule["name"] for rule in answer["skipped"])


@pytest.mark.parametrize("direction", ["in", "out"])
def test_a_wider_key_takes_options(weir, link, direction):
    client, server = link.client_ip[4], link.server_ip[4]
    per = ["source", "destination", "port", "source-port", "interface"]
    weir.start({**TEN, "per": per, "direction": direction},
               {"name": "bytes", "proto": "udp", "rate": "1B/hour", "burst": "5000B",
                "direction": direction})
    ends = [(link.client, client), (link.server, server)]
    sender, receiver = ends if direction == "in" else reversed(ends)
    listener, talker = udp_socket(*receiver, PORT), udp_socket(*sender, 4000)
    for _ in range(3):
        talker.sendto(bytes(72), (receiver[1], PORT))
        listener.recv(100)
    assert not drain(listener)

    answer = explain(weir, "--port", PORT, address=client)
    assert answer["verdict"] == "untold"
    assert rule_in(answer)["needs"] == ["--to", "--source-port", "--interface"]
    assert (rule_in(answer, "bytes")["remaining"], rule_in(answer, "bytes")["unit"]) == (
        4700, "bytes")
    assert "give --to and --port" in weir.command("explain", client).stdout
    for source_port, remaining in (4000, 7), (4001, 10):
        assert rule_in(explain(weir, "--port", PORT, "--source-port", source_port, "--to", server,
                               "--interface", "eth0", address=client))["remaining"] == remaining


def test_counts_connections_and_knows_who_had_one(weir, link):
    client = link.client_ip[4]
    weir.start({"proto": "tcp", "port": 80, "algorithm": "connections", "limit": 2},
               {**TEN, "name": "cap", "exempt": ["known"]})
    assert not explain(weir, address=client)["exemptions"]["known"]
    listener = link.server.socket(socket.AF_INET, socket.SOCK_STREAM)
    listener.bind(("", 80))
    listener.listen()
    for remaining in 1, 0:
        link.client.socket(socket.AF_INET, socket.SOCK_STREAM).connect((link.server_ip[4], 80))
        link.server.cleanup.enter_context(listener.accept()[0])
        answer = explain(weir, address=client)
        assert (rule_in(answer)["limit"], rule_in(answer)["remaining"]) == (2, remaining)
    assert "limited by rule r; next connection passes in" in answer["summary"]
    assert 86000 < answer["exemptions"]["known_for"] <= 86401
    assert rule_in(answer, "cap")["state"] == "known"


def test_a_fleet_rule_that_is_cut_off_follows_on_outage(weir, probe, tmp_path):
    rules = {way: {"rate": "1/hour", "burst": 10, "per": "total", "scope": "fleet",
                   "on_outage": way} for way in ("share", "open", "closed")}
    weir.start(*on_own_ports(rules), redis=f"unix://{tmp_path}/absent")
    wait_for(lambda: rule_in(explain(weir), "closed")["state"] == "closed", "the outage")
    answer = explain(weir)
    assert "closed until Redis is back" in answer["summary"]
    assert rule_in(answer, "open")["state"] == "open" and rule_in(answer, "share")["fleet"]
    assert [probe.passed(port=port) for port in range(PORT, PORT + 3)] == [
        rule_in(answer, "share")["remaining"], 50, 0]


def test_bad_questions_name_their_fault(weir):
    weir.start(TEN)
    for words, complaint in [
        (["example.org"], "example.org"),
        (["10.1.0.0/24"], "give one address"),
        ([SOURCE, "--port", "65536"], "--port"),
        ([SOURCE, "--to", SOURCE6], "one address is IPv4"),
        ([SOURCE, "--interface", "eth9"], 'not attached to "eth9"'),
    ]:
        assert complaint in weir.command("explain", *words, expect=1).stderr


def test_options_tell_which_rules_a_packet_meets(weir):
    keys = {"except-proto": "udp", "port": "tcp/22", "except-port": "tcp/22", "ttl": "200-255",
            "tcp-flags": ["ack", "no-syn"], "tcp-window": "0-512"}
    weir.start(*({"name": key, key: value, "rate": "1/s"} for key, value in keys.items()))
    for options, skipped in {
        "": "",
        "--port 22": "",
        "--port 23": "port",
        "--port tcp/22": "except-port",
        "--port udp/22": "except-proto port tcp-flags tcp-window",
        "--proto icmp --ttl 64": "port ttl tcp-flags tcp-window",
        "--tcp-flags syn,ack --tcp-window 512 --ttl 255": "tcp-flags",
        "--tcp-flags ack,psh --tcp-window 513": "tcp-window",
    }.items():
        answer = explain(weir, *options.split())
        assert [(rule["name"], rule["by"]) for rule in answer["skipped"]] \
            == [(key, key) for key in skipped.split()], options
    for options in "--proto udp --port tcp/22", "--ttl 256", "--tcp-flags sin", "--port tcp/1-2":
        done = weir.command("explain", SOURCE, *options.split(), expect=1)
        assert options.split()[-2] in done.stderr
