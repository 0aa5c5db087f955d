"""Which packets share a bucket."""

from lab.packets import GRE, ether

from .traffic import (OTHER, PEER, PEER6, allowance, at_once, cases, datagram, numbered_source,
                      policy)

VARIANTS = {
    "source": datagram(OTHER),
    "destination": datagram(dst="192.0.2.2"),
    "port": datagram(dport=54),
    "source-port": datagram(sport=4001),
}


@cases("per", {"_".join(per): per for per in (
    ["port"], ["source-port"], ["interface"], ["source", "port"], ["source", "source-port"],
    ["destination", "port"], ["port", "source-port"], [*VARIANTS, "interface"])})
def test_only_the_parts_of_the_key_tell_packets_apart(replay, per):
    outcome = replay(policy(allowance(1, per=per)), at_once([datagram(), *VARIANTS.values()]))
    assert outcome.verdicts == "+" + "".join("-+"[part in per] for part in VARIANTS)


def test_port_is_one_key_for_both_families(replay):
    frames = [datagram(PEER), datagram(PEER6), datagram(PEER6, dport=54)]
    assert replay(policy(allowance(1, per=["port"])), at_once(frames)).verdicts == "+-+"


def test_packets_without_ports_share_a_bucket(replay, link):
    frames = [ether(link.back(link.ping(1))), ether(link.back(link.ping(2))), datagram(link.peer),
              ether(link.back((GRE, b"abcdefgh")))]
    limits = policy(allowance(1, per=["source", "port"]))
    assert replay(limits, at_once(frames)).verdicts == "+-+-"


def test_group_stands_for_the_address_alone(replay):
    plan = {"rate": "1/day", "burst": 2, "group": "customer"}
    limits = policy(allowance(1, per=["source", "port"], overrides={PEER: plan, PEER6: plan}))
    frames = [datagram(source, dport=port) for port in (53, 54) for source in (PEER, PEER6, PEER)]
    assert replay(limits, at_once(frames)).verdicts == "++-++-"


def test_10000_groups_each_have_one_bucket_for_both_families(replay):
    overrides, frames, expected = {}, [], ""
    for number in range(10_000):
        plan = {"rate": "1/day", "burst": 1 + number % 3, "group": f"customer{number}"}
        ipv4, ipv6 = numbered_source(number), f"2001:db8:{number + 1:x}"
        overrides[ipv4] = overrides[f"{ipv6}::/48"] = plan
        if number % 11 == 0:
            frames += [datagram(ipv4), datagram(f"{ipv6}:1::7")] * 2
            expected += ("+" * plan["burst"]).ljust(4, "-")
    assert replay(policy(allowance(9, overrides=overrides)), at_once(frames)).verdicts == expected
