"""Limits hold while Redis is away, forgets or holds junk, and recover afterwards."""

import re
import signal

import pytest

from lab.fleet import LEASE_S, TOTAL, Fleet
from lab.packets import ACK, SYN, TCP, ether, ip, tcp
from lab.peers import connects
from lab.probe import PORT, Probe
from lab.redis import Redis
from lab.wait import Stopwatch, wait_for

OPEN = {"name": "open", "port": 5001, "per": "total", "rate": "10/min", "on-outage": "open"}
CLOSED = {**TOTAL, "name": "closed", "port": 5002, "on-outage": "closed"}
QUOTA = {"name": "quota", "per": "total", "algorithm": "fixed-window", "rate": "1000000/day"}
EACH_SOURCE = {"name": "source", "rate": "5000/s"}


def wait_until_open_and_closed(probe):
    wait_for(lambda: probe.passed(port=OPEN["port"]) == 50, "the open rule to open")
    wait_for(lambda: probe.passed(port=CLOSED["port"]) == 0, "the closed rule to close")


def test_each_rule_does_as_its_on_outage_says(make_fleet, redis):
    fleet = a, b = make_fleet(2)
    a.redis["weight"] = 3
    fleet.start(TOTAL, OPEN, CLOSED)
    probe = Probe(a.link)
    with fleet.held_to(1000, burst=100):
        fleet.load(2000, 2000)
        fleet.wait_for_rates(750, 250)
        assert probe.passed(port=OPEN["port"]) <= 10
        assert probe.passed(port=CLOSED["port"]) > 0

        redis.kill()
        a.wait_until("outage")
        wait_until_open_and_closed(probe)
        fleet.wait_for_rates(750, 250)
    assert not a.report["redis"]["up"]
    assert any("redis" in reason.lower() for reason in a.degraded)

    fleet.load(0, 0)
    b.weir.reboot(signal.SIGTERM)
    b.load(2000)
    fleet.wait_for_rates(0, 250)

    redis.start()
    fleet.wait_until_joined()
    wait_for(lambda: probe.passed(port=OPEN["port"]) < 50, "the open rule to limit again")
    wait_for(lambda: probe.passed(port=CLOSED["port"]) > 0, "the closed rule to admit again")
    wait_for(lambda: not a.degraded, "the status to clear")


@pytest.mark.parametrize("settings, rate", [({}, 1000), ({"expected-hosts": 4}, 250)])
def test_first_start_without_redis_divides_by_the_expected_hosts(make_fleet, redis, settings, rate):
    redis.kill()
    fleet = (host,) = make_fleet(1)
    host.redis.update(settings)
    host.start(TOTAL, OPEN, CLOSED)
    wait_until_open_and_closed(Probe(host.link))
    with fleet.held_to(rate, burst=rate / 10):
        host.load(2000)
        fleet.wait_for_rates(rate)
    assert host.degraded


def test_host_with_a_portion_of_0_takes_an_even_part_until_redis_is_back(make_fleet, redis):
    fleet = busy, idle = make_fleet(2)
    fleet.start({"port": PORT, "per": "total", "algorithm": "sliding-log", "rate": "10/hour"})
    probe = Probe(busy.link)
    wait_for(lambda: probe.passed() == 0 and busy.rule()["used"] == 10, "one host to use all")
    assert idle.rule()["allowance"] == 0

    redis.pause()
    wait_for(lambda: idle.rule()["allowance"], "the lease to end")
    assert (probe.passed(), Probe(idle.link).passed()) == (0, 5)

    redis.resume()
    wait_for(lambda: busy.rule()["allowance"] + idle.rule()["allowance"] <= 10,
             "the portions to fit the count again")


def test_host_that_holds_nothing_gets_an_even_part_with_no_controller(make_fleet, redis):
    fleet = old, new = make_fleet(2)
    rules = ({"name": "log", "port": PORT, "per": "total", "algorithm": "sliding-log",
              "rate": "10/hour"},
             {"name": "bucket", "port": 5001, "per": "total", "rate": "20/hour", "burst": 20})
    fleet.start(*rules, only=[old])
    # No share grows for a lease after this, so the newcomer gets none.
    redis.command("FLUSHALL")
    old.wait_for_syncs()
    fleet.launch(*rules, only=[new])
    wait_for(lambda: new.report["hosts"] == 2, "the newcomer to sync")
    new.weir.stop(signal.SIGKILL)

    probe, passed = Probe(new.link), {PORT: 0, 5001: 0}

    def offer():
        for port in passed:
            passed[port] += probe.passed(port=port)
        return passed

    assert offer() == {PORT: 0, 5001: 0}
    wait_for(lambda: all(offer().values()), "the lease to end")
    assert offer() == {PORT: 5, 5001: 10}

    redis.kill()
    new.start(*rules)
    new.wait_until("outage")
    assert [rule["share"] for rule in new.report["rules"]] == [0.5, 0.5]
    assert offer() == {PORT: 5, 5001: 10}


def test_on_outage_needs_no_controller(make_fleet):
    fleet = dead, _ = make_fleet(2)
    # Its window always ends before its lease does.
    short = {**OPEN, "name": "short", "port": 5003, "algorithm": "fixed-window", "rate": "10/s"}
    fleet.start(TOTAL, OPEN, CLOSED, short)
    probe = Probe(dead.link)
    fleet.load(2000, 2000)
    fleet.wait_for_rates(500, 500)
    assert probe.passed(port=CLOSED["port"]) > 0

    dead.weir.stop(signal.SIGKILL)
    with fleet.held_to(1500, burst=150):
        wait_until_open_and_closed(probe)
        assert probe.passed(port=short["port"]) == 50
        fleet.wait_for_rates(500, 1000)


def test_own_connection_passes_rules_that_refuse_all(lab, weir_binary):
    (host,) = Fleet(lab, None, 1)
    address = host.link.client_ip[4]
    redis = Redis(lab, host.link.client, address)
    host.redis["url"] = redis.url
    nothing = {"proto": "tcp", "port": "1-65535", "scope": "host", "rate": "0", "exempt": []}
    host.start(TOTAL, {**nothing, "name": "in"}, {**nothing, "name": "out", "direction": "out"},
               deny=address)
    host.wait_until("leased")
    host.wait_for_syncs()
    assert host.report["redis"]["errors"] == 0

    assert redis.command("CLIENT", "KILL", "TYPE", "normal") >= 1
    wait_for(lambda: f"addr={host.link.server_ip[4]}:" in redis.command("CLIENT", "LIST"),
             "a new connection")
    assert not connects(host.link.server, (address, redis.port), patience_s=0.2)


def test_only_the_own_open_connection_is_spared(lab, weir_binary):
    def ports_of_the_controller():
        own = host.link.server.run(f"ss -Htn state established dport = :{redis.port}")
        return [int(line.split()[2].rpartition(":")[2]) for line in own.splitlines()]

    (host,) = Fleet(lab, None, 1)
    server = host.link.server_ip[4]
    redis = Redis(lab, host.link.server, server)
    host.redis["url"] = redis.url
    host.start(TOTAL, deny=["10.0.0.0/8"])
    host.wait_until("leased")
    frames = [ether(ip("10.0.0.1", server, TCP, tcp(*ports, flags)))
              for port in ports_of_the_controller() for flags in (SYN, ACK)
              for ports in ((port, redis.port), (redis.port, port))]
    Probe(host.link).deliver(frames)
    assert host.weir.status()["other"]["denied"]["packets"] == len(frames) > 0


def test_shares_move_again_after_each_mishap(make_fleet, redis):
    fleet = busy, idle = make_fleet(2)
    fleet.start(TOTAL)

    def answers_degraded():
        watch = Stopwatch()
        reasons = busy.degraded
        assert watch.seconds < 1
        return reasons

    def stall():
        redis.pause()
        wait_for(answers_degraded, "the status to say degraded")
        redis.resume()

    with fleet.held_to(1000, burst=100):
        for mishap, forgets in [(lambda: redis.command("SCRIPT", "FLUSH"), False), (stall, False),
                                (lambda: redis.command("FLUSHALL"), True), (redis.restart, True)]:
            busy.load(3000)
            busy.wait_for_share(0.9)
            since = Stopwatch()
            mishap()
            busy, idle = idle, busy
            idle.load(0)
            busy.load(3000)
            busy.wait_for_share(0.9)
            assert not forgets or since.seconds > 0.9 * LEASE_S
        fleet.wait_for_total(1000)


def test_keys_have_a_version_and_expire_and_junk_in_them_is_refused(make_fleet, redis):
    fleet = make_fleet(2)
    for member in fleet:
        member.redis["prefix"] = "edge"
    fleet.start(TOTAL, QUOTA, EACH_SOURCE)
    fleet.load(2000, 2000)
    fleet.wait_for_rates(500, 500)
    wait_for(lambda: {"r", "quota", "source"} <= set(":".join(redis.keys()).split(":")),
             "each rule to have a key")
    keys = redis.keys()
    for key in keys:
        assert re.match(r"\{edge\}:(.*:)?v?\d+(:|$)", key)
        assert redis.command("PTTL", key) != -1, key

    def spoil(complaint, script):
        redis.command("EVAL", f"for _, key in ipairs(KEYS) do {script} end", len(keys), *keys)
        for member in fleet:
            wait_for(lambda: complaint in str(member.degraded), f"a complaint of {complaint}")
        fleet.wait_for_rates(500, 500)

    with fleet.held_to(1000, burst=100):
        spoil("junk",
              "if redis.call('TYPE', key).ok == 'hash' then"
              "  for _, field in ipairs(redis.call('HKEYS', key)) do"
              "    redis.call('HSET', key, field, '-1e999 nan junk') end end")
        spoil("wrong type", "redis.call('DEL', key) redis.call('RPUSH', key, 'junk')")
        redis.command("DEL", *keys)
        wait_for(lambda: not any(member.degraded for member in fleet), "the hosts to recover")
