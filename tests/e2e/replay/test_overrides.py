"""Another limit for the addresses of a prefix."""

from lab.packets import UDP, ether, ip, udp

from .traffic import (HOST, HOSTS, OTHER, PEER, PEER6, SECOND, allowance, at_once, cases, datagram,
                      passed_by_source, policy, rule, spaced)


def burst(packets, **keys):
    return {"rate": "1/day", "burst": packets, **keys}


@cases("keys, expected", {
    "each_key_of_the_prefix_has_its_own_bucket": (
        {"overrides": {"10.1.0.0/16": burst(5)}},
        {"10.0.255.255": 3, "10.1.0.0": 5, "10.1.255.255": 5, "10.2.0.0": 3}),
    "longest_prefix_wins": (
        {"overrides": {"10.1.1.1": burst(1), "10.0.0.0/8": burst(5), "10.1.0.0/16": burst(7)}},
        {"10.0.0.1": 5, "10.1.1.0": 7, "10.1.1.1": 1, "10.1.1.2": 7, "10.2.0.1": 5}),
    "unlimited_with_a_limit_inside": (
        {"overrides": {"10.0.0.0/8": "unlimited", "10.1.0.0/16": burst(2)}},
        {"10.0.0.1": 20, "10.1.0.1": 2, "11.0.0.1": 3}),
    "zero_refuses_all": ({"overrides": {PEER: {"rate": 0}}}, {PEER: 0, OTHER: 3}),
    "burst_alone_keeps_the_rate": ({"overrides": {PEER: {"burst": 9}}}, {PEER: 9, OTHER: 3}),
    "narrower_than_the_key_has_its_own_bucket": (
        {"ipv4_prefix": 24, "overrides": {"10.0.0.8/31": burst(5)}},
        {"10.0.0.1": 3, "10.0.0.8": 5, "10.0.0.9": 0, "10.0.0.10": 0}),
    "narrower_than_an_ipv6_key": (
        {"overrides": {PEER6: burst(5), "2001:db8:1::9": "unlimited"}},
        {PEER6: 5, "2001:db8:1::9": 20, "2001:db8:1::8": 3, "2001:db8:1::a": 0}),
    "group_has_one_bucket_for_both_families": (
        {"overrides": {prefix: burst(50, group="office")
                       for prefix in ("10.1.0.0/24", "10.9.0.1", "2001:db8:1::/48")}},
        {"10.1.0.1": 20, PEER6: 20, "10.9.0.1": 10, "10.1.0.2": 0, "10.9.0.2": 3}),
    "groups_are_apart": (
        {"overrides": {"10.1.0.0/24": burst(5, group="a"), "10.2.0.0/24": burst(5, group="b")}},
        {"10.1.0.1": 5, "10.2.0.1": 5, "10.1.0.2": 0}),
    "host_bits_and_mapped_addresses": (
        {"overrides": {"10.1.0.77/24": burst(5), "::ffff:10.2.0.1": burst(7)}},
        {"10.1.0.1": 5, "10.2.0.1": 7}),
})
def test_what_each_source_gets(replay, keys, expected):
    assert passed_by_source(replay, policy(allowance(3, **keys)), expected, 20) == expected


def test_override_refills_at_its_own_rate(replay):
    limits = policy(rule("10/s", burst=2, overrides={PEER: {"rate": "100/s", "burst": 2}}))
    verdicts = replay(limits, spaced([datagram(PEER), datagram(OTHER)] * 10_000,
                                     SECOND // 2000)).verdicts
    assert (verdicts[0::2].count("+"), verdicts[1::2].count("+")) == (2 + 999, 2 + 99)


def test_unlimited_in_one_rule_leaves_the_others(replay):
    limits = policy(allowance(3, overrides={PEER: "unlimited"}), allowance(7, name="other"))
    assert passed_by_source(replay, limits, [PEER, OTHER], 20) == {PEER: 7, OTHER: 3}


def test_override_of_an_outbound_rule_is_for_the_destination(replay):
    limits = policy(allowance(1, direction="out", overrides={PEER: burst(2)}))
    frames = [ether(ip(HOST, remote, UDP, udp(53, 4000))) for remote in [PEER] * 3 + [OTHER] * 3]
    assert replay(limits, at_once(frames), HOSTS).verdicts == "++-+--"


@cases("algorithm", {name: name for name in ("sliding-log", "sliding-window")})
def test_override_outlasts_a_sweep_of_the_table(replay, algorithm):
    limits = policy(rule("3/min", algorithm=algorithm, overrides={PEER: {"rate": "2/min"}}),
                    rule("99/10ms", name="often-swept", algorithm="sliding-log"))
    records = [record for second in (0, 10, 20)
               for record in at_once([datagram()] * 3, second * SECOND)]
    assert replay(limits, records).verdicts == "++-" + "---" * 2
