"""Random policies and packets get the same verdicts and counters from weir as from the model.

WEIR_MODEL_SEEDS=500 runs a longer search.
"""

import os
import random

import pytest

from .generate import LOCAL_PREFIXES, frame_of, random_files, random_packets, random_policy
from .model import Model

SEEDS = int(os.environ.get("WEIR_MODEL_SEEDS", 30))
PACKETS = 1200
# A packet is 2**30 tokens, so a queue's length is that exact: under 300 ns at 1/min.
DELAY_TOLERANCE_NS = 1000


def assert_same_counters(outcome, model, unit):
    expected = model.counters
    for rule in model.rules:
        got = {key: outcome.rules[rule.name][key][unit] for key in ("passed", "exempt", "limited")}
        for counter in ("passed", "exempt"):
            assert got[counter] == expected[rule.name, counter, unit], (rule.keys, counter, unit)
        surplus = got["limited"] - expected[rule.name, "limited", unit]
        assert 0 <= surplus <= expected[rule.name, "maybe limited", unit], (rule.keys, unit)

    limited = sum(outcome.rules[rule.name]["limited"][unit] for rule in model.rules if rule.drops)
    assert limited == expected["other", "refused", unit]
    for counter, got in outcome.report["other"].items():
        assert got[unit] == expected["other", counter, unit], (counter, unit)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_weir_agrees_with_the_model(replay, seed):
    rng = random.Random(seed)
    files = random_files(rng)
    for name, prefixes in files.items():
        replay.save("\n".join(prefixes).encode(), name)
    policy = random_policy(rng, files)
    packets = random_packets(rng, PACKETS)
    records = [(packet.time_ns, frame_of(rng, packet)) for packet in packets]

    outcome = replay(policy, records, hosts=LOCAL_PREFIXES)

    model = Model(policy, files)
    for number, (packet, verdict) in enumerate(zip(packets, outcome.verdicts), 1):
        assert (verdict == "+") == model.passes(packet), f"packet {number}: {packet}\n{policy}"
        if verdict == "+":
            assert outcome.effect(number - 1, "mark") == model.mark, (number, policy)
            delay_ns = outcome.effect(number - 1, "delay_ns")
            assert abs(delay_ns - model.delay_ns) <= DELAY_TOLERANCE_NS, (number, policy)
    for unit in ("packets", "bytes"):
        assert_same_counters(outcome, model, unit)
