"""Which rules the pieces of a datagram meet, and what they cost there, in any order."""

import random

import pytest

from lab.packets import (ACK, ICMP, NO_NEXT_HEADER, TCP, UDP, ether, fragments, icmp, tcp, udp)

from .traffic import (HOST, MS, OTHER, OTHER6, PEER, PEER6, SECOND, allowance, at_once, cases,
                      host_for, policy, rule, spaced)

NO_DNS = policy(allowance(0, port=53))

both_families = pytest.mark.parametrize("peer", [PEER, PEER6], ids=["ipv4", "ipv6"])


def pieces(peer, port, ident=1):
    """A 4,000-byte datagram whose payload, read as ports, would be port 53 everywhere."""
    message = udp(4000, port, b"\0\x35" * 2000)
    return [ether(piece) for piece in fragments(peer, host_for(peer), UDP, message, ident=ident)]


@both_families
def test_fragment_payload_is_never_read_as_ports(replay, peer):
    records = at_once(pieces(peer, 9999) + pieces(peer, 53, ident=2)[1:])
    assert replay(NO_DNS, records).verdicts == "++++" + "+++"


@both_families
def test_later_fragments_take_the_ports_of_a_dropped_first_for_a_second(replay, peer):
    first, second, third, last = pieces(peer, 53)
    stranger = pieces(OTHER6 if ":" in peer else OTHER, 53)[1]
    records = (at_once([last, first, second, stranger, pieces(peer, 53, ident=2)[1]])
               + at_once([third], 900 * MS) + at_once([last], 1100 * MS))
    assert replay(NO_DNS, records).verdicts == "+--++-+"


@both_families
def test_each_fragment_is_charged_to_a_port_rule(replay, peer):
    records = at_once(pieces(peer, 53) + pieces(peer, 53, ident=2))
    assert replay(policy(allowance(6, port=53)), records).verdicts == "++++++--"


@both_families
def test_an_orphan_fragment_still_has_a_source_and_a_protocol(replay, peer):
    orphans = at_once(pieces(peer, 53)[1:])
    assert replay(policy(allowance(2, proto="udp")), orphans).verdicts == "++-"


BIG = bytes(60_000)
ORDERS = {
    "in_order": lambda packets, rng: packets,
    "first_last": lambda packets, rng: packets[1:] + packets[:1],
    "shuffled": lambda packets, rng: rng.sample(packets, len(packets)),
}


def arriving(replay, limit, datagrams, gap=MS // 10):
    """How many of the datagrams, each a list of packets, have all their pieces passed."""
    frames = [ether(packet) for packets in datagrams for packet in packets]
    verdicts = iter(replay(policy(limit), spaced(frames, gap)).verdicts)
    return sum({next(verdicts) for _ in packets} == {"+"} for packets in datagrams)


@pytest.mark.parametrize("order", ORDERS)
@cases("peer, proto, message, match", {
    "udp": (PEER, UDP, udp(4000, 9000, BIG), {"proto": "udp", "port": 9000}),
    "udp_over_ipv6": (PEER6, UDP, udp(4000, 9000, BIG), {"port": "udp/9000"}),
    "source_port": (PEER, UDP, udp(53, 9000, BIG), {"source_port": 53}),
    "tcp_flags": (PEER, TCP, tcp(4000, 443, ACK, BIG), {"tcp_flags": "ack"}),
    "ping": (PEER, ICMP, icmp(8, data=BIG), {"icmp_type": "echo-request"}),
    "no_ports_needed": (PEER, UDP, udp(4000, 9000, BIG), {"proto": "udp"}),
})
def test_the_order_of_fragments_changes_no_bound(replay, order, peer, proto, message, match):
    rng = random.Random(0)
    datagrams = [ORDERS[order](fragments(peer, host_for(peer), proto, message, ident=ident), rng)
                 for ident in range(1, 21)]
    pieces_each = len(datagrams[0])
    bytes_each = sum(map(len, datagrams[0]))
    for limit in (rule("1B/day", burst=f"{3 * bytes_each + 1000}B", per="total", **match),
                  allowance(3 * pieces_each, per="total", **match)):
        assert arriving(replay, limit, datagrams) == 3, limit


def test_later_fragments_that_wait_as_long_as_a_receiver_does_are_still_charged(replay):
    datagrams = [fragments(PEER, HOST, UDP, udp(4000, 9000, BIG[:3000]), ident=ident)
                 for ident in range(10)]
    firsts = [ether(packets[0]) for packets in datagrams]
    others = [ether(packet) for packets in datagrams for packet in packets[1:]]
    limits = policy(allowance(10 + 4, port=9000))
    assert replay(limits, at_once(firsts) + at_once(others, 59 * SECOND)).passed == 10 + 4
    assert replay(limits, at_once(others) + at_once(firsts, 59 * SECOND)).passed == 20 + 4


def test_ipv6_fragments_that_name_another_protocol_are_charged_with_the_first(replay):
    def disguised(ident):
        first, *others = fragments(PEER6, host_for(PEER6), UDP, udp(1, 9000, BIG), ident=ident)
        return [packet[:40] + bytes([NO_NEXT_HEADER]) + packet[41:] for packet in others] + [first]

    datagrams = [disguised(ident) for ident in range(10)]
    assert arriving(replay, allowance(2 * len(datagrams[0]), proto="udp"), datagrams) == 2


def test_a_first_fragment_that_is_sent_again_still_pays(replay):
    first, *others = pieces(PEER, 53)
    spend = pieces(PEER, 53, ident=2)[:1]
    assert replay(policy(allowance(4, port=53)), at_once(spend + others + [first] * 3)).verdicts \
        == "+" + "+++" + "---"


def test_a_dropped_copy_of_a_first_fragment_does_not_free_the_others(replay):
    first, *others = pieces(PEER, 53)
    records = at_once([first, first]) + at_once(others, 5 * SECOND)
    assert replay(policy(allowance(1, port=53)), records).verdicts == "+-" + "---"


def test_a_first_fragment_pays_for_any_number_of_pieces(replay):
    first, *others = fragments(PEER, HOST, UDP, udp(4000, 9000, BIG), size=64)
    datagrams = [others + [first]] * 2
    assert arriving(replay, allowance(len(others) + 100, port=9000), datagrams) == 1
