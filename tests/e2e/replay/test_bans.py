"""`ban-after`: the Nth refusal in a period, which starts at a key's first, earns a ban."""

import pytest

from lab.packets import ACK, SYN

from .traffic import (HOST, HOSTS, MINUTE, MS, OTHER, PEER, PEER6, SECOND, US, allowance, at_once,
                      cases, datagram, numbered_source, policy, rule, segment, spaced)

TRY, ELSEWHERE = datagram(dport=53), datagram(dport=54)


def banning(after, **keys):
    return policy(allowance(1, port=53, ban_after=after, **keys))


@pytest.mark.parametrize("strikes", [1, 2, 100, 101, 5000])
def test_the_nth_refusal_makes_the_ban(replay, strikes):
    frames = [TRY] * strikes + [ELSEWHERE, TRY, ELSEWHERE, TRY, datagram(OTHER)]
    outcome = replay(banning(f"{strikes}/10s", ban_scope="all"), spaced(frames, MS))
    assert outcome.verdicts == "+" + "-" * (strikes - 1) + "+---+"
    assert (outcome.packets(), outcome.other("banned")) == ((2, strikes, 0), 2)


@cases("times_ms, banned", {
    "all_within_the_period": ([7000, 12000, 16999], True),
    "last_one_too_late": ([7000, 12000, 17003], False),
    "count_starts_again_in_the_next": ([7000, 16000, 17003, 18000], False),
    "next_period_fills": ([7000, 17003, 18000, 27000], True),
})
def test_the_period_starts_at_the_first_refusal(replay, times_ms, banned):
    records = at_once([TRY]) + [record for at in times_ms for record in at_once([TRY], at * MS)]
    records += at_once([ELSEWHERE], times_ms[-1] * MS)
    outcome = replay(banning("3/10s", ban_scope="all"), records)
    assert outcome.verdicts[-1] == ("-" if banned else "+")


def test_by_default_a_ban_covers_only_what_the_rule_matches_and_does_not_exempt(replay):
    limits = policy(rule("1/s", port=[22, 40000], ban_after="2/s"))
    knock = segment(SYN, dport=22)
    later = [knock, segment(SYN, dport=80), segment(SYN, HOST, PEER, 40000, 443),
             segment(ACK, PEER, HOST, 443, 40000), segment(SYN, OTHER, dport=22)]
    outcome = replay(limits, at_once([knock] * 3) + at_once(later, MINUTE), HOSTS)
    assert outcome.verdicts == "+--" + "-++++"
    assert (outcome.packets(), outcome.other("banned")) == ((3, 3, 1), 0)


@pytest.mark.parametrize("scope", ["rule", "all"])
@pytest.mark.parametrize("keys, length", [({}, 10 * MINUTE), ({"ban_for": "90s"}, 90 * SECOND)],
                         ids=["default", "90s"])
def test_a_ban_lasts_for_ban_for_whatever_the_source_does(replay, keys, length, scope):
    limits = policy(rule("1/s", ban_after="1/s", ban_scope=scope, **keys))
    records = (at_once([TRY] * 2) + spaced([TRY] * 8, length // 10, at=length // 10)
               + at_once([TRY], length - MS) + at_once([TRY], length + MS))
    assert replay(limits, records).verdicts == "+-" + "-" * 9 + "+"


@pytest.mark.parametrize("scope", ["rule", "all"])
def test_with_ban_renew_a_steady_guesser_gets_nothing_more(replay, scope):
    limits = policy(rule("6/30s", syn=True, ban_after="1/30s", ban_for="30s", ban_renew=True,
                         ban_scope=scope))
    guess = segment(SYN, dport=22)
    records = (at_once([guess] * 7) + spaced([guess] * 200, 29 * SECOND, at=29 * SECOND)
               + at_once([guess], (200 * 29 + 31) * SECOND))
    assert replay(limits, records).verdicts == "+" * 6 + "-" * 201 + "+"


@cases("keys, culprit, inside, outside", {
    "ipv4_prefix": ({"ipv4_prefix": 24}, PEER, "198.51.100.255", "198.51.101.0"),
    "ipv6_default": ({}, PEER6, "2001:db8:1::ffff:9", "2001:db8:1:1::7"),
})
def test_the_whole_key_is_banned(replay, keys, culprit, inside, outside):
    frames = [datagram(culprit)] * 2 + [datagram(each, dport=54) for each in (inside, outside)]
    assert replay(banning("1/s", ban_scope="all", **keys), at_once(frames)).verdicts == "+--+"


def test_refusals_by_a_total_cap_earn_no_ban(replay):
    limits = policy(allowance(9, port=53, ban_after="1/s", ban_scope="all"),
                    allowance(1, name="cap", port=53, per="total"))
    assert replay(limits, at_once([TRY] * 20 + [ELSEWHERE])).verdicts == "+" + "-" * 19 + "+"


def test_bans_stay_when_100000_sources_overrun_the_table(replay):
    limits = policy(rule("1/s", ban_after="2/s", max_sources=1024))
    culprits = [datagram(f"203.0.113.{number}") for number in range(200)]
    spoofed = [datagram(numbered_source(number)) for number in range(100_000)]
    records = (at_once([frame for frame in culprits for _ in range(3)])
               + spaced(spoofed, US, at=10 * SECOND) + at_once(culprits, 20 * SECOND))
    verdicts = replay(limits, records).verdicts
    assert verdicts[:600] == "+--" * 200 and verdicts[-200:] == "-" * 200
    assert verdicts[600:-200].count("-") <= 1
