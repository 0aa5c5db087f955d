"""A full table neither fails open nor closed."""

from functools import lru_cache

import pytest

from .traffic import (OTHER, PEER, US, allowance, at_once, cases, datagram, numbered_source, policy,
                      rule, spaced)

HEAVY, LATE = datagram(PEER), datagram(OTHER)

# The other algorithms, and how many packets each admits at once.
OTHERS = {
    "sliding_window": (rule("10/hour", algorithm="sliding-window"), 10),
    "sliding_log": (rule("10/hour", algorithm="sliding-log"), 10),
    "leaky_bucket": (rule("1/s", algorithm="leaky-bucket", max_delay="4500ms"), 5),
    "warm_up": (rule("10/hour", warm_up="1h"), 1),
}


@lru_cache(maxsize=None)
def spoofed():
    return [datagram(numbered_source(number)) for number in range(100000)]


@cases("limit, burst", {
    "token_bucket": (allowance(10, max_sources=1024), 10),
    "burst_of_one": (allowance(1, max_sources=1024), 1),
    "fixed_window": (rule("10/hour", algorithm="fixed-window", max_sources=1024), 10),
    **{name: ({**limit, "max-sources": 1024}, burst) for name, (limit, burst) in OTHERS.items()},
})
def test_a_spoofed_flood_frees_no_heavy_sender_and_shuts_out_no_newcomer(replay, limit, burst):
    frames = [HEAVY] * 20 + spoofed() + [HEAVY] * 20 + [LATE] * 2000
    outcome = replay(policy(limit), spaced(frames, US))
    verdicts = outcome.verdicts

    assert verdicts[:20] == ("+" * burst).ljust(20, "-")
    assert verdicts[20:-2020].count("-") <= 1
    assert verdicts[-2020:-2000] == "-" * 20
    assert verdicts[-2000:] == ("+" * burst).ljust(2000, "-")
    assert outcome.rules["r"]["table"]["evictions"] > 0


def test_a_sender_that_starts_during_a_flood_is_limited(replay):
    frames = spoofed()[:40000]
    frames[20000::20] = [HEAVY] * 1000
    verdicts = replay(policy(allowance(10, max_sources=1024)), spaced(frames, US)).verdicts
    assert verdicts[20000::20] == ("+" * 10).ljust(1000, "-")


@pytest.mark.parametrize("name", OTHERS)
def test_a_sender_is_limited_when_every_slot_holds_a_refused_key(replay, name):
    limit = {**OTHERS[name][0], "max-sources": 1024, "rate": "1/hour"}
    refused = [frame for frame in spoofed()[:14000] for _ in range(2)]
    frames = refused + spoofed()[30000:31000] + [LATE] * 100
    outcome = replay(policy(limit), spaced(frames, US))
    assert outcome.verdicts[-1100:] == "+" * 1001 + "-" * 99
    assert outcome.rules["r"]["table"]["untracked"] > 0


def test_newcomers_pass_when_every_slot_holds_a_refused_key(replay):
    refused = [frame for frame in spoofed()[:30000] for _ in range(2)]
    frames = refused + spoofed()[30000:31000]
    outcome = replay(policy(allowance(1, max_sources=1024)), spaced(frames, US))
    assert outcome.verdicts[-1000:] == "+" * 1000


@pytest.mark.parametrize("sources", [1024, 5000, 65536])
def test_99_percent_of_max_sources_keys_are_tracked(replay, sources):
    frames = spoofed()[:sources]
    verdicts = replay(policy(allowance(1, max_sources=sources)), at_once(frames * 2)).verdicts
    assert verdicts[sources:].count("-") >= 0.99 * sources
