"""Sliding windows and sliding logs."""

import random
from bisect import bisect_right

import pytest

from .traffic import (DAY, HOUR, MIDNIGHT, MINUTE, MS, SECOND, at_once, cases, check_trains,
                      datagram, numbered_source, policy, rule)

PACKET = datagram()


def window(rate, **keys):
    return rule(rate, algorithm="sliding-window", **keys)


def log(rate, **keys):
    return rule(rate, algorithm="sliding-log", **keys)


@cases("algorithm, passed", {
    "fixed_window": ("fixed-window", 20),
    "sliding_window": ("sliding-window", 10),
    "sliding_log": ("sliding-log", 10),
})
def test_ten_packets_on_each_side_of_an_edge(replay, algorithm, passed):
    records = at_once([PACKET] * 10, SECOND - MS) + at_once([PACKET] * 10, SECOND + MS)
    assert replay(policy(rule("10/s", algorithm=algorithm)), records).passed == passed


@cases("limit, steps", {
    "a_window_frees_each_slot_in_turn": (window("5/s"), [
        (50 * MS, 28, "++"), (350 * MS, 28, "+++-"), (SECOND - 1, 28, "-"), (SECOND, 28, "++-"),
        (1300 * MS - 1, 28, "-"), (1300 * MS, 28, "+++-")]),
    "a_window_saves_nothing_up": (window("2/s"), [
        (0, 28, "+"), (500 * MS, 28, "+-"), (HOUR, 28, "++-"), (HOUR + 500 * MS, 28, "-")]),
    "a_window_admits_exactly_its_bytes": (window("1000B/s"), [
        (0, 486, "+"), (500 * MS, 486, "+-"), (500 * MS, 29, "-"), (500 * MS, 28, "+-"),
        (SECOND, 487, "-"), (SECOND, 486, "+")]),
    "an_oversize_packet_needs_an_empty_window": (window("500B/s"), [
        (0, 28, "+"), (900 * MS, 1400, "-"), (SECOND, 1400, "+"), (1900 * MS, 28, "-")]),
    "a_log_frees_each_packet_in_turn": (log("3/min"), [
        (7, 28, "+"), (SECOND, 28, "++-"), (MINUTE + 6, 28, "-"), (MINUTE + 7, 28, "+-"),
        (61 * SECOND - 1, 28, "-"), (61 * SECOND, 28, "++-")]),
    "a_log_does_not_hold_refused_packets": (log("1/s"), [
        (0, 28, "+"), (900 * MS, 28, "-----"), (SECOND, 28, "+-")]),
    # Their meters wrap around after that long.
    "a_log_is_empty_after_4096_periods": (log("1/s"), [
        (0, 28, "+-"), (4096 * SECOND + MS, 28, "+-"), (3 * 4096 * SECOND + 2 * MS, 28, "+-")]),
    "a_window_is_empty_after_65536_slots": (window("1/s"), [
        (0, 28, "+-"), (65536 * 100 * MS, 28, "+-")]),
})
def test_steps(replay, limit, steps):
    check_trains(replay, limit, steps)


def test_a_packet_counts_for_exactly_its_slots(replay):
    """Each source meets a rule with another number of slots, of a second each."""
    rules = [{**window(f"2/{slots}s", name=f"r{slots}", slots=slots, max_sources=1024),
              "from": numbered_source(slots)} for slots in range(2, 61)]
    steps = sorted((at, slots, verdicts) for slots in range(2, 61) for at, verdicts in [
        (0, "+"), (SECOND, "+-"), (slots * SECOND - 1, "-"), (slots * SECOND, "+-"),
        ((slots + 1) * SECOND, "+-")])
    records = [record for at, slots, verdicts in steps
               for record in at_once([datagram(numbered_source(slots))] * len(verdicts), at)]
    assert replay(policy(*rules), records).verdicts == "".join(step[2] for step in steps)


def uneven_times(rng, count, period_ns):
    """Lulls, trains and overload, with many packets exactly a period after another."""
    times = [0]
    while len(times) < 40 * count + 200:
        spread = rng.choice([1, period_ns // count // 4, period_ns // count * 2])
        for _ in range(rng.randint(1, 2 * count)):
            times.append(times[-1] + rng.randrange(spread))
        times.append(max(times[-1], rng.choice(times[-3 * count:]) + period_ns))
    return times


@cases("period, period_ns", {"1ms": ("1ms", MS), "1s": ("s", SECOND), "1day": ("day", DAY)})
def test_a_log_passes_a_packet_exactly_if_fewer_passed_in_the_last_period(replay, period,
                                                                          period_ns):
    counts = [1, 5, 64, 100]
    rules = [log(f"{count}/{period}", name=f"r{count}", port=count,
                 per="total" if count == 64 else "source") for count in counts]
    packets = sorted((at, count) for count in counts
                     for at in uneven_times(random.Random(count), count, period_ns))
    frames = {count: datagram(dport=count) for count in counts}
    outcome = replay(policy(*rules), [(MIDNIGHT + at, frames[count]) for at, count in packets])

    passed = {count: [] for count in counts}
    for (at, count), verdict in zip(packets, outcome.verdicts):
        recent = len(passed[count]) - bisect_right(passed[count], at - period_ns)
        assert (verdict == "+") == (recent < count), (at, count)
        if verdict == "+":
            passed[count].append(at)
    assert all(outcome.packets(f"r{count}")[1] > count for count in counts)


@pytest.mark.parametrize("limit", [window, log])
def test_an_override_may_be_longer_than_the_rule(replay, limit):
    check_trains(replay, limit("2/s", overrides={"198.51.100.0/24": {"rate": "40/min"}}), [
        (0, 28, "+" * 30), (30 * SECOND, 28, "+" * 10 + "-"), (MINUTE, 28, "+" * 30 + "-")])
