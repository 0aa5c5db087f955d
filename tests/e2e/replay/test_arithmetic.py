"""How much token buckets and fixed windows admit."""

from collections import Counter
from fractions import Fraction

import pytest

from .traffic import (DAY, HOUR, MINUTE, MS, SECOND, US, allowance, at_once, cases, check_trains,
                      datagram, policy, rule, spaced)

PACKET = datagram()
HEADERS_ONLY = 64


@pytest.mark.parametrize("per", ["source", "total"])
@cases("rate, burst, size, packets_a_second", {
    "1/day": ("1/day", 10, 28, Fraction(1, 86400)),
    "1/hour": ("1/hour", 10, 28, Fraction(1, 3600)),
    "3mpps": ("3mpps", 1000, 28, Fraction(3 * 10**6)),
    "40.96gbit": ("40.96gbit", 100, 1500, Fraction(40960 * 10**6, 8 * 1500)),
    "400gbit": ("400gbit", 1000, 1500, Fraction(400 * 10**9, 8 * 1500)),
})
def test_rate_is_met_within_a_thousandth(replay, per, rate, burst, size, packets_a_second):
    records = spaced([datagram(size=size)] * 20000, SECOND / packets_a_second / 3)
    limit = rule(rate, per=per, burst=f"{burst * size}B" if "bit" in rate else burst)
    bound = burst + packets_a_second * (records[-1][0] - records[0][0]) / SECOND

    passed = replay(policy(limit), records, snap=HEADERS_ONLY).passed

    assert bound * Fraction(999, 1000) <= passed <= bound


def test_refills_never_round_to_nothing(replay):
    outcome = replay(policy(rule("10/s", burst=2)), spaced([PACKET] * 350000, US))
    passed_ms = [round(index / 1000) for index, mark in enumerate(outcome.verdicts) if mark == "+"]
    assert passed_ms == [0, 0, 100, 200, 300]


@pytest.mark.parametrize("algorithm", ["token-bucket", "fixed-window"])
def test_the_last_hour_of_a_day_is_like_the_first(replay, algorithm):
    burst = {"burst": 2} if algorithm == "token-bucket" else {}
    records = spaced([PACKET] * 43200, 2 * SECOND)
    verdicts = replay(policy(rule("7/min", algorithm=algorithm, **burst)), records).verdicts
    hours = Counter(index // 1800 for index, mark in enumerate(verdicts) if mark == "+")
    assert hours[0] == pytest.approx(420, rel=0.01)
    assert hours[23] == pytest.approx(hours[0], rel=0.01)


def window(rate):
    return rule(rate, algorithm="fixed-window")


@cases("limit, steps", {
    "a_drained_slow_bucket_stays_empty": (rule("1/hour", burst=3), [
        (0, 28, "+++-"), (MINUTE, 28, "-"), (59 * MINUTE, 28, "-"), (61 * MINUTE, 28, "+-")]),
    "a_bucket_holds_one_period_by_default": (rule("5/10s"), [(0, 28, "+++++-")]),
    "a_bucket_never_overfills": (rule("10/s", burst=2), [
        (0, 28, "++-"), (HOUR, 28, "++-"), (400 * DAY, 28, "++-")]),
    "a_token_is_there_when_it_is_due": (rule("10/s", burst=1), [
        (0, 28, "+-"), (100 * MS - US, 28, "-"), (100 * MS + US, 28, "+-")]),
    "refused_packets_are_not_charged": (rule("1/s"), [
        (0, 28, "+" + "-" * 50), (1001 * MS, 28, "+-")]),
    "a_smaller_packet_fits_where_a_larger_did_not": (rule("1000B/s"), [
        (0, 600, "+-"), (0, 400, "+"), (0, 28, "-")]),
    "rate_zero_refuses_all": (rule(0), [(0, 28, "--"), (DAY, 28, "-")]),
    "an_oversize_packet_leaves_a_debt": (rule("1000B/s", burst="500B"), [
        (0, 1500, "+-"), (1050 * MS, 100, "-"), (1150 * MS, 100, "+-")]),
    "an_oversize_packet_needs_a_full_bucket": (rule("1000B/s", burst="500B"), [
        (0, 100, "+"), (90 * MS, 1500, "-"), (110 * MS, 1500, "+")]),
    "a_window_turns_with_the_utc_minute": (window("3/min"), [
        (59 * SECOND, 28, "+++-"), (MINUTE - 1, 28, "-"), (MINUTE, 28, "+++-"),
        (2 * MINUTE - 1, 28, "-")]),
    "a_window_turns_at_utc_midnight": (window("2/day"), [
        (23 * HOUR, 28, "++-"), (DAY - 1, 28, "-"), (DAY, 28, "++-")]),
    "a_window_saves_nothing_up": (window("2/s"), [
        (0, 28, "+"), (SECOND, 28, "++-"), (HOUR, 28, "++-")]),
    "a_window_admits_exactly_its_bytes": (window("1000B/s"), [
        (0, 486, "++-"), (0, 29, "-"), (0, 28, "+-")]),
    "a_window_carries_an_oversize_debt": (window("500B/s"), [
        (0, 1400, "+"), (SECOND, 28, "-"), (2 * SECOND, 100, "+-"), (3 * SECOND, 100, "+++++-")]),
    "an_oversize_packet_needs_an_unused_window": (window("500B/s"), [
        (0, 28, "+"), (0, 1400, "-"), (SECOND, 1400, "+")]),
})
def test_steps(replay, limit, steps):
    check_trains(replay, limit, steps)


@pytest.mark.parametrize("per", ["source", "total"])
def test_a_large_burst_is_exact(replay, per):
    assert replay(policy(allowance(5000, per=per)), at_once([PACKET] * 5100)).passed == 5000
