"""Sliding windows and logs, queues, warm-up and connections hold over all hosts together."""

import select
import socket
import time

import pytest

from lab.fleet import IN_FLIGHT, Fleet, Member
from lab.peers import tcp_listener
from lab.probe import NEIGHBOUR, PORT, SOURCE, STRANGER, Probe
from lab.wait import Stopwatch, wait_for

WINDOW, LOG = {"algorithm": "sliding-window"}, {"algorithm": "sliding-log"}
# It only counts, since pacing needs fq, which not every kernel has.
LEAKY = {"algorithm": "leaky-bucket", "action": "count"}
TCP_PORT = 443


class CountingMember(Member):
    @property
    def passed(self):
        return self.weir.status()["rules"][0]["passed"]["packets"]


def start(lab, redis, hosts, rule):
    fleet = Fleet(lab, redis.url, hosts, CountingMember if "action" in rule else Member)
    fleet.start(rule)
    return fleet


def most_within(samples, seconds):
    """The most packets that passed between two samples no further apart than that."""
    return max(sum(last.counts) - sum(first.counts) for first in samples for last in samples
               if 0 <= last.after_s - first.before_s <= seconds)


@pytest.mark.parametrize("rule, rate, most", [
    ({**WINDOW, "rate": "8kB/200ms"}, 1000, 200),
    ({**LOG, "rate": "100/200ms"}, 500, 100),
    ({**LEAKY, "rate": "1000/s"}, 1000, None),
    ({"warm-up": "500ms", "rate": "1000/s", "burst": 100}, 1000, 280),
], ids=["window", "log", "leaky", "warm_up"])
def test_total_holds_and_follows_the_load(lab, redis, weir_binary, rule, rate, most):
    fleet = start(lab, redis, 2, {**rule, "per": "total"})
    with fleet.recording() as samples:
        for load, rates in [((2000, 2000), (rate / 2, rate / 2)), ((0, 3000), (0, rate))]:
            fleet.load(*load)
            fleet.wait_for_rates(*rates)
    assert not most or most_within(samples, 0.18) <= most + IN_FLIGHT / 4


def test_small_total_goes_whole_to_the_load_and_outlasts_its_host(make_fleet):
    fleet = a, b, c = make_fleet(3)
    fleet.start({**LOG, "port": PORT, "per": "total", "rate": "5/hour"})
    probes = {member: Probe(member.link) for member in fleet}

    def send_until(member, count):
        passed = []
        wait_for(lambda: passed.append(probes[member].passed(count=1)) or sum(passed) == count,
                 f"{count} packets to pass on {member.name}")

    send_until(a, 1)
    send_until(c, 4)
    wait_for(lambda: c.rule()["used"] == 4, "its status to show them")
    assert c.weir.stop() == 0
    for _ in range(2):
        assert [probes[member].passed() for member in (a, b)] == [0, 0]
        b.wait_for_syncs()


def test_connections_are_counted_over_all_hosts(make_fleet):
    fleet = a, b, _ = make_fleet(3)
    fleet.start({"proto": "tcp", "port": TCP_PORT, "algorithm": "connections", "per": "total",
                 "limit": 5})
    listeners = {member: tcp_listener(member.link.server, "::", TCP_PORT) for member in (a, b)}
    connections = []

    def connects(member):
        calling = member.link.client.socket(socket.AF_INET, socket.SOCK_STREAM)
        calling.setblocking(False)
        calling.connect_ex((member.link.server_ip[4], TCP_PORT))
        if not select.select([listeners[member]], [], [], 0.15)[0]:
            calling.close()
            return False
        connections.append((listeners[member].accept()[0], calling))
        return True

    def close_one():
        for end in connections.pop(0):
            end.close()

    for _ in range(5):
        wait_for(lambda: connects(a), "one host to get every place")
    assert not any(connects(member) for member in (a, b, b))
    wait_for(lambda: a.rule()["used"] == 5, "its status to show them")

    close_one()
    wait_for(lambda: connects(b), "the free place to move")
    assert not any(connects(member) for member in (a, b))
    while connections:
        close_one()


@pytest.mark.parametrize("rule", [LEAKY, {"warm-up": "500ms", "burst": 100}],
                         ids=["leaky", "warm_up"])
def test_source_gets_one_rate_over_all_hosts(lab, redis, weir_binary, rule):
    fleet = start(lab, redis, 2, {**rule, "rate": "500/s"})
    # Each host alone sees less than the limit.
    fleet.load(450, 450)
    fleet.wait_for_total(500)


@pytest.mark.parametrize("rule", [WINDOW, LOG], ids=["window", "log"])
def test_what_a_source_used_on_one_host_counts_on_the_others(lab, redis, weir_binary, rule):
    fleet = a, b = start(lab, redis, 2, {**rule, "port": PORT, "rate": "10/hour",
                                         "overrides": {NEIGHBOUR: {"rate": "30/hour"}}})
    first, second = (Probe(member.link) for member in fleet)
    assert (first.passed(SOURCE, 5), first.passed(NEIGHBOUR, 20)) == (5, 20)
    a.wait_for_syncs()
    assert (second.passed(SOURCE, 2), second.passed(NEIGHBOUR, 2)) == (2, 2)
    b.wait_for_syncs()
    assert [second.passed(source) for source in (SOURCE, NEIGHBOUR, STRANGER)] == [3, 8, 10]


def test_source_pays_back_what_it_overdrew(make_fleet):
    fleet = make_fleet(2)
    fleet.start({**WINDOW, "port": PORT, "rate": "20/s"})
    probes, watch = [Probe(member.link) for member in fleet], Stopwatch()
    passed = 0
    while passed <= 40:
        assert watch.seconds < 15
        time.sleep(0.02)
        passed += sum(probe.passed(count=20) for probe in probes)
    # Each host may have passed 20 before it heard of the other, and those last for two periods.
    assert watch.seconds > 1.5
