"""A total rate holds over all hosts together, and goes where the load is."""

import pytest

from lab.fleet import TOTAL
from lab.probe import PORT, Probe
from lab.wait import Stopwatch, wait_for


def test_shares_follow_even_skewed_and_moving_load(make_fleet):
    fleet = make_fleet(3)
    fleet.start(TOTAL)
    with fleet.held_to(1000, burst=100):
        for load, rates in [((1000, 1000, 1000), (333, 333, 333)),
                            ((2600, 200, 200), (600, 200, 200)),
                            ((0, 0, 3000), (0, 0, 1000)),
                            ((0, 3000, 0), (0, 1000, 0))]:
            fleet.load(*load)
            fleet.wait_for_rates(*rates)

    wait_for(lambda: fleet[1].rule()["demand"] == pytest.approx(3000, rel=0.2),
             "the demand to include what is refused")
    assert sorted(member["name"] for member in fleet[0].report["members"]) == ["a", "b", "c"]
    assert [member.degraded for member in fleet] == [[], [], []]


def test_limit_holds_while_hosts_join_leave_and_die(make_fleet):
    fleet = a, b, c = make_fleet(3)
    fleet.start(TOTAL, only=[a])
    with fleet.held_to(1000, burst=100):
        a.load(2000)
        fleet.wait_for_rates(1000, 0, 0)

        fleet.launch(TOTAL, only=[b, c])
        fleet.load(2000, 2000, 2000)
        fleet.wait_for_rates(333, 333, 333)

        b.load(0)
        assert b.weir.stop() == 0
        a.wait_for_syncs()
        assert a.report["hosts"] == 2
        c.switch_off()
        fleet.wait_for_rates(1000, 0, 0)
    wait_for(lambda: a.report["hosts"] == 1, "the dead host to be forgotten")


def test_weights_divide_a_byte_rate(make_fleet):
    fleet = make_fleet(2)
    fleet[0].redis["weight"] = 3
    fleet.start({"per": "total", "rate": "80kB/s", "burst": "16kB"})
    with fleet.held_to(2000, burst=400):
        fleet.load(3000, 3000)
        fleet.wait_for_rates(1500, 500)
        fleet.load(400, 3000)
        fleet.wait_for_rates(400, 1600)


def test_idle_hosts_serve_a_first_packet(make_fleet):
    fleet = busy, early, late = make_fleet(3)
    watch = Stopwatch()
    fleet.start(TOTAL, {"name": "slow", "port": PORT, "per": "total", "rate": "10/min"})
    busy.load(3000)
    busy.wait_for_share(0.9)
    early.lab.flood(early.link, count=1)
    wait_for(lambda: early.passed == 1, "the idle host's first packet")

    greedy, passed = Probe(busy.link), 0
    for _ in range(8):
        passed += greedy.passed()
        busy.wait_for_syncs(1)
    assert 1 <= passed <= 10 + watch.seconds / 6
    assert Probe(early.link).passed(count=1) == 1
    # Shares even out again once the demand has gone, long before the buckets refill.
    late.wait_for_syncs(10)
    assert Probe(late.link).passed(count=1) == 1


def test_hosts_that_disagree_say_so_and_the_stricter_limit_holds(make_fleet):
    fleet = strict, lax = make_fleet(2)
    strict.start(TOTAL)
    lax.start({**TOTAL, "rate": "5000/s", "burst": 500})
    for member in fleet:
        wait_for(lambda: member.rule()["disagreement"], f"{member.name} to see the disagreement")
        assert member.degraded

    lax.load(3000)
    fleet.wait_for_rates(0, 1000)
    with fleet.held_to(1000, burst=100):
        strict.load(3000)
        fleet.wait_for_rates(500, 500)

    strict.weir.command("set", "r", "rate=5000/s", "burst=500")
    fleet.wait_for_rates(2500, 2500)
    wait_for(lambda: not any(member.rule()["disagreement"] or member.degraded for member in fleet),
             "the hosts to agree")


def test_an_adaptive_cap_keeps_room_for_strangers_within_its_share(make_fleet):
    fleet = make_fleet(2)
    fleet.start({**TOTAL, "adaptive": True})
    probe, strangers = Probe(fleet[0].link), ["203.0.113.1", "203.0.113.77"]
    with fleet.held_to(1000, burst=100):
        fleet.load(5000, 5000)
        fleet.wait_for_rates(500, 500)
        wait_for(lambda: fleet[0].weir.rule()["by_signature"], "a signature")
        wait_for(lambda: probe.through(*strangers * 5, port=5000) == strangers * 5,
                 "the strangers to pass")
