"""A sender that spreads itself over the hosts gets one allowance."""

from lab.flood import SPOOFED
from lab.probe import NEIGHBOUR, PORT, SOURCE, STRANGER, Probe
from lab.wait import Stopwatch, wait_for


def test_source_gets_one_rate_over_all_hosts(make_fleet):
    fleet = make_fleet(3)
    fleet.start({"rate": "500/s", "burst": 100,
                 "overrides": {SOURCE: {"rate": "1500/s", "burst": 300}}})
    # Each host alone sees less than the limit.
    fleet.load(400, 400, 400)
    fleet.wait_for_total(500)

    for member in fleet:
        member.load(2000, **{"from": SOURCE})
    fleet.wait_for_total(1500)


def test_window_used_on_one_host_is_used_on_the_others(make_fleet, not_at_midnight):
    fleet = a, b = make_fleet(2)
    fleet.start({"port": PORT, "algorithm": "fixed-window", "rate": "200/day",
                 "overrides": {NEIGHBOUR: {"rate": "600/day"}}})
    first, second = Probe(a.link), Probe(b.link)

    def trickle(source):
        """What passes on the second host until it refuses, with time for it to ask Redis."""
        total = 0
        while (passed := second.passed(source, 20)) == 20:
            total += passed
            b.wait_for_syncs(2)
        return total + passed

    assert first.passed(SOURCE, 300) == 200
    assert first.passed(NEIGHBOUR, 500) == 500
    a.wait_for_syncs(4)
    assert trickle(SOURCE) <= 40
    assert 100 <= trickle(NEIGHBOUR) <= 140
    assert second.passed(STRANGER, 100) == 100


def test_spoofed_flood_adds_nothing_to_redis(make_fleet, redis):
    fleet = make_fleet(2)
    fleet.start({"rate": "100/s"})

    def cost(action):
        """Redis's commands and the bytes that it reads, for each script that it runs meanwhile."""
        redis.command("CONFIG", "RESETSTAT")
        watch = Stopwatch()
        action()
        fleet[0].wait_for_syncs()
        info = redis.info()
        scripts = int(info["cmdstat_evalsha"].split(",")[0].removeprefix("calls="))
        assert scripts <= len(fleet) * (3 + 17 * watch.seconds)
        return [int(info[f"total_{name}"]) / scripts
                for name in ("commands_processed", "net_input_bytes")]

    def flood():
        for member in fleet:
            member.load(50_000, **SPOOFED)
        wait_for(lambda: fleet.passed > 100_000, "100,000 sources to send")

    wait_for(lambda: "{weir}:summary:1:hosts" in redis.keys(), "the first heartbeat")
    quiet, keys = cost(fleet[0].wait_for_syncs), redis.keys()
    for flooded, before in zip(cost(flood), quiet):
        assert flooded <= 1.25 * before
    assert redis.keys() == keys
