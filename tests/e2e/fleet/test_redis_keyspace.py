"""Hosts agree on which packets share a bucket."""

from lab.probe import NEIGHBOUR, PORT, SOURCE, SOURCE6, Probe

DAILY = {"port": [PORT, PORT + 1], "algorithm": "fixed-window", "rate": "200/day"}


def trickle(member, probe, source, port=PORT):
    """What passes until the host refuses, with time for it to ask Redis; 100 stands for more."""
    total = 0
    while total < 100 and (passed := probe.passed(source, 20, port)):
        total += passed
        member.wait_for_syncs(2)
    return total


def test_source_has_one_allowance_on_each_port(make_fleet, not_at_midnight):
    fleet = a, b = make_fleet(2)
    fleet.start({**DAILY, "per": ["source", "port"]})
    first, second = Probe(a.link), Probe(b.link)
    assert first.passed(SOURCE, 300) == 200
    a.wait_for_syncs(4)
    assert trickle(b, second, SOURCE) <= 40
    assert trickle(b, second, SOURCE, PORT + 1) == 100


def test_interfaces_of_one_name_share_an_allowance(lab, make_fleet, not_at_midnight):
    fleet = a, b = make_fleet(2)
    first, second = Probe(a.link), Probe(b.link)
    third = Probe(lab.link(b.link.server, b.link.client, number=1))
    third.receivers = second.receivers
    fleet.start({**DAILY, "per": ["interface"]}, interfaces=["eth*"])
    assert first.passed(SOURCE, 300) == 200
    a.wait_for_syncs(4)
    assert trickle(b, second, NEIGHBOUR) <= 40
    assert trickle(b, third, NEIGHBOUR) == 100


def test_group_has_one_allowance_over_hosts_and_families(make_fleet, not_at_midnight):
    fleet = a, b = make_fleet(2)
    plans = {source: {"rate": "200/day", "group": group}
             for source, group in [(SOURCE, "one"), (SOURCE6, "one"), (NEIGHBOUR, "two")]}
    fleet.start({**DAILY, "rate": "5/day", "overrides": plans})
    first, second = Probe(a.link), Probe(b.link)
    assert first.passed(SOURCE, 300) == 200
    a.wait_for_syncs(4)
    assert trickle(b, second, SOURCE6) <= 40
    assert trickle(b, second, NEIGHBOUR) == 100
