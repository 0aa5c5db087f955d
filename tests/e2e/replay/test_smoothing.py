"""Warm-up and leaky buckets."""

import random
from fractions import Fraction

import pytest

from .algorithms import warm_up_amount
from .traffic import (HOUR, MIDNIGHT, MS, OTHER, PEER, SECOND, US, at_once, cases, check_trains,
                      datagram, policy, rule, spaced)

PACKET = datagram()
HEADERS_ONLY = 64

# Warmth has 1024 degrees, and a packet's price is set when it passes.
TOLERANCE, TOLERANCE_PACKETS = 0.02, 2


def passed_between(records, outcome, start, end):
    return sum(verdict == "+" and start <= time_ns - MIDNIGHT < end
               for (time_ns, _), verdict in zip(records, outcome.verdicts))


def load(a_second, length_ns, at=0, frame=PACKET):
    return spaced([frame] * int(a_second * length_ns / SECOND), SECOND / Fraction(a_second), at)


def check_warms_up(records, outcome, a_second, warm_up_ns, at=0):
    for part in 0.1, 0.25, 0.5, 0.75, 1, 1.2:
        wanted = warm_up_amount(a_second, warm_up_ns / SECOND, part * warm_up_ns / SECOND)
        got = passed_between(records, outcome, at, at + part * warm_up_ns)
        assert abs(got - wanted) <= TOLERANCE * wanted + TOLERANCE_PACKETS, part


@cases("rate, size, a_second, warm_up_ms, keys", {
    "10/s": ("10/s", 28, 10, 10_000, {}),
    "10/s_in_total": ("10/s", 28, 10, 60_000, {"per": "total"}),
    "burst_of_one": ("10/s", 28, 10, 10_000, {"burst": 1}),
    "large_burst": ("1000/s", 28, 1000, 1000, {"burst": 100_000}),
    "1mpps": ("1mpps", 28, 10**6, 100, {}),
    "bytes": ("8mbit", 1000, 1000, 2000, {}),
})
def test_a_cold_key_climbs_from_a_third_to_the_full_rate(replay, rate, size, a_second, warm_up_ms,
                                                         keys):
    overload = 50 if keys.get("burst") == 1 else 1.25 if a_second > 1000 else 3
    records = load(a_second * overload, 1.2 * warm_up_ms * MS, frame=datagram(size=size))
    outcome = replay(policy(rule(rate, warm_up=f"{warm_up_ms}ms", **keys)), records,
                     snap=HEADERS_ONLY)
    check_warms_up(records, outcome, a_second, warm_up_ms * MS)


@pytest.mark.parametrize("seed", range(2))
def test_uneven_overload_warms_up_as_the_model_does(replay, seed):
    """Each of two keys, one under an override, beside a rule that only counts."""
    rng = random.Random(seed)
    warm_up_s = rng.randint(2, 5)
    rates = {source: rng.randint(50, 300) for source in (PEER, OTHER)}
    limit = rule(f"{rates[PEER]}/s", warm_up=f"{warm_up_s}s",
                 overrides={OTHER: {"rate": f"{rates[OTHER]}/s"}})
    frames = {source: datagram(source) for source in rates}
    records = sorted((MIDNIGHT + rng.randrange(2 * warm_up_s * SECOND), frames[source])
                     for source, rate in rates.items() for _ in range(8 * warm_up_s * rate))
    outcome = replay(policy(limit, rule("5/s", "dry", action="count")), records)
    for source, rate in rates.items():
        own = [(at if frame is frames[source] else 0, frame) for at, frame in records]
        check_warms_up(own, outcome, rate, warm_up_s * SECOND)


def test_trains_of_packets_warm_a_key_up(replay):
    records = [record for at in range(0, 3 * SECOND, 20 * MS)
               for record in at_once([PACKET] * 30, at)]
    outcome = replay(policy(rule("1000/s", warm_up="2s")), records)
    assert passed_between(records, outcome, 0, 200 * MS) < 100
    assert passed_between(records, outcome, 2 * SECOND, 3 * SECOND) == pytest.approx(1000, rel=0.03)


def test_a_cold_key_has_no_burst(replay):
    check_trains(replay, rule("10/s", burst=100, warm_up="10s"), [
        (0, 28, "+---"), (200 * MS, 28, "-"), (310 * MS, 28, "+-"), (HOUR, 28, "+---")])


def test_an_idle_key_is_cold_again(replay):
    records = load(300, 3 * SECOND) + load(300, 3 * SECOND, at=7 * SECOND)
    outcome = replay(policy(rule("100/s", warm_up="2s")), records)
    check_warms_up(records, outcome, 100, 2 * SECOND, at=7 * SECOND)


def test_a_warm_key_has_its_burst_after_a_short_pause(replay):
    records = load(300, 22 * SECOND) + at_once([PACKET] * 30, 22 * SECOND + 300 * MS)
    outcome = replay(policy(rule("100/s", burst=20, warm_up="20s")), records)
    assert outcome.verdicts[-30:].count("+") in (19, 20)


def test_a_trickle_keeps_a_key_cold(replay):
    records = load(10, 10 * SECOND) + load(300, 3 * SECOND, at=10 * SECOND)
    outcome = replay(policy(rule("100/s", warm_up="2s")), records)
    assert outcome.verdicts[:100] == "+" * 100
    check_warms_up(records, outcome, 100, 2 * SECOND, at=10 * SECOND)


def leaky(rate, **keys):
    return rule(rate, algorithm="leaky-bucket", **keys)


@cases("limit, steps, delays_ms", {
    "the_queue_is_100ms_long": (leaky("50/s"), [(0, 28, "++++++--")], [0, 20, 40, 60, 80, 100]),
    "max_delay_sets_its_length": (leaky("2/s", max_delay="1200ms", per="total"),
                                  [(0, 28, "+++-")], [0, 500, 1000]),
    "it_drains_at_the_rate": (leaky("20/s"), [(0, 28, "+++-"), (49 * MS, 28, "-"),
                                              (70 * MS, 28, "+-")], [0, 50, 100, 80]),
    "idle_time_earns_no_burst": (leaky("20/s"), [(0, 28, "+"), (HOUR, 28, "++")], [0, 0, 50]),
    "a_slow_rate_queues_nothing": (leaky("1/hour"), [(0, 28, "+-"), (HOUR - 60 * MS, 28, "+-")],
                                   [0, 60]),
    "a_packet_waits_for_the_bytes_before_it": (leaky("10000B/s"), [
        (0, 500, "+"), (0, 100, "+"), (0, 1500, "+"), (0, 28, "-")], [0, 50, 60]),
})
def test_delays(replay, limit, steps, delays_ms):
    outcome = check_trains(replay, limit, steps)
    delays = [outcome.effect(index, "delay_ns") / MS
              for index, verdict in enumerate(outcome.verdicts) if verdict == "+"]
    assert delays == pytest.approx(delays_ms, abs=0.02)


@cases("rate, size, gap_ns", {
    "100/s": ("100/s", 28, 10 * MS), "1mpps": ("1mpps", 28, US), "400gbit": ("400gbit", 1500, 30)})
def test_packets_leave_evenly_under_overload(replay, rate, size, gap_ns):
    records = spaced([datagram(size=size)] * 6000, Fraction(gap_ns, 3))
    outcome = replay(policy(leaky(rate)), records, snap=HEADERS_ONLY)
    departures = [time_ns + outcome.effect(index, "delay_ns")
                  for index, (time_ns, _) in enumerate(records) if outcome.verdicts[index] == "+"]
    assert len(departures) >= 2000
    assert max(abs(at - MIDNIGHT - n * gap_ns) for n, at in enumerate(departures)) <= 2
