"""How lists and several rules combine, and which counter a packet lands in."""

import pytest

from .traffic import (HOST, HOST6, HOSTS, OTHER, OTHER6, PEER, PEER6, allowance, at_once, datagram,
                      policy, rule)

either_order = pytest.mark.parametrize("step", [1, -1], ids=["forward", "reversed"])


def test_allow_beats_deny_and_deny_beats_rules(replay):
    lists = {"allow": ["198.51.100.0/25", PEER6],
             "deny": [PEER, "198.51.100.0/24", "2001:db8:1::/48"]}
    sources = [PEER, PEER, PEER6, PEER6, "198.51.100.128", "2001:db8:1::8", OTHER, OTHER6]
    outcome = replay(policy(allowance(1, per="total"), **lists), at_once(map(datagram, sources)))
    assert outcome.verdicts == "++++--+-"
    assert (outcome.other("allowed"), outcome.other("denied")) == (4, 2)
    assert outcome.packets() == (1, 1, 0)


def test_inbound_lists_go_by_source_alone(replay):
    outcome = replay(policy(allowance(1), allow=[HOST], deny=[HOST6]),
                     at_once([datagram(PEER), datagram(PEER6)] * 2))
    assert outcome.verdicts == "++--"


def test_outbound_heeds_the_allow_list_by_destination_and_no_deny_list(replay):
    frames = [datagram(HOST, PEER)] * 2 + [datagram(HOST, OTHER)] * 2
    limits = policy(allowance(1, direction="out"), allow=[PEER, HOST], deny=[OTHER])
    assert replay(limits, at_once(frames), HOSTS).verdicts == "+++-"


def test_a_rule_sees_one_direction_and_keys_on_the_far_end(replay):
    frames = [datagram(HOST, PEER), datagram(HOST, OTHER), datagram(PEER), datagram(OTHER)]
    limits = policy(allowance(1, name="up", direction="out"), allowance(2, name="down"))
    assert replay(limits, at_once(frames * 3), HOSTS).verdicts == "++++" "--++" "----"


@either_order
def test_a_packet_refused_by_one_rule_is_charged_to_none(replay, step):
    rules = [allowance(2, name="each"), allowance(5, name="all", per="total")][::step]
    frames = [datagram(PEER)] * 10 + [datagram(OTHER)] * 2 + [datagram(PEER6)] * 2
    outcome = replay(policy(*rules), at_once(frames))
    assert outcome.verdicts == "++--------" "++" "+-"
    assert outcome.packets("each") == (5, 8, 0)
    assert outcome.packets("all") == (5, 1, 0)


@either_order
def test_a_total_rule_takes_the_blame_first(replay, step):
    rules = [allowance(1, name="each"), allowance(1, name="all", per="total")][::step]
    outcome = replay(policy(*rules), at_once([datagram()] * 4))
    assert (outcome.packets("each"), outcome.packets("all")) == ((1, 0, 0), (1, 3, 0))


def test_a_drop_is_limited_in_exactly_one_rule(replay):
    outcome = replay(policy(allowance(1, name="a"), allowance(1, name="b")),
                     at_once([datagram()] * 4))
    assert outcome.packets("a")[1] + outcome.packets("b")[1] == 3


def test_a_count_rule_drops_nothing(replay):
    outcome = replay(policy(allowance(2, action="count")), at_once([datagram()] * 5))
    assert outcome.verdicts == "+++++"
    assert outcome.packets() == (2, 3, 0)


@either_order
def test_the_excess_of_a_count_rule_goes_on_to_the_others(replay, step):
    rules = [allowance(1, name="dry", action="count"), allowance(3, name="real")][::step]
    outcome = replay(policy(*rules), at_once([datagram()] * 5))
    assert outcome.verdicts == "+++--"
    assert (outcome.packets("dry"), outcome.packets("real")) == ((1, 4, 0), (3, 2, 0))


def test_each_of_256_rules_applies(replay):
    rules = [allowance(1, name=f"r{n}", port=1000 + n, max_sources=16) for n in range(256)]
    outcome = replay(policy(*rules), at_once([datagram(dport=1000 + n) for n in range(257)] * 2))
    assert outcome.verdicts == "+" * 257 + "-" * 256 + "+"
    assert {outcome.packets(name) for name in outcome.rules} == {(1, 1, 0)}


def test_256_rules_can_all_match_one_packet(replay):
    rules = [rule(f"{258 - n}/day", name=f"r{n}", max_sources=16) for n in range(256)]
    outcome = replay(policy(*rules), at_once([datagram()] * 5))
    assert outcome.verdicts == "+++--"
    assert (outcome.packets("r0"), outcome.packets("r255")) == ((3, 0, 0), (3, 2, 0))
