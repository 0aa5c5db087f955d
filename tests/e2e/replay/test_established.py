"""What proves a handshake to `exempt: established` and `known`, and what does not."""

import pytest

from lab.packets import ACK, FIN, RST, SYN, ether, ip

from .conversation import Link, check_steps, over_tcp, over_udp
from .traffic import HOST6, HOSTS, HOUR, MINUTE, PEER6, allowance, at_once, policy

OURS = 0xFFFFFFFF  # the sequence number of the host's SYN-ACK; the next is 0


def only(exemption, **keys):
    return policy(allowance(0, exempt=exemption), **keys)


def sent(link, port, flags=ACK, **fields):
    return link.out(over_tcp(443, port, flags, **fields))


def came(link, port, flags=ACK, source=None, **fields):
    return link.back(over_tcp(port, 443, flags, **fields), source)


def handshake(link, port=4000):
    return [("syn-ack", sent(link, port, SYN | ACK, seq=OURS, ack=101), "+"),
            ("its ack", came(link, port, seq=101, ack=0), "+")]


def test_an_ack_of_our_sequence_number_establishes_that_flow_alone(replay, link):
    syn_ack, ack = handshake(link)
    check_steps(replay, only("established"), [
        syn_ack,
        ("one too low", came(link, 4000, seq=101, ack=OURS), "-"),
        ("one too high", came(link, 4000, seq=101, ack=1), "-"),
        ("from another port", came(link, 4001, seq=101, ack=0), "-"),
        ("from a stranger", came(link, 4000, source=link.stranger, seq=101, ack=0), "-"),
        ("the number without the flag", came(link, 4000, SYN, seq=100, ack=0), "-"),
        ack,
        ("later data", came(link, 4000, seq=101, ack=5000, data=b"x"), "+"),
        ("another connection", came(link, 4001, SYN), "-"),
        ("udp on the same ports", link.back(over_udp(4000, 443)), "-"),
    ])


def test_what_the_host_sends_on_an_older_connection_establishes_it(replay, link):
    proofs = {
        "data": ([(ACK, 7, 100, b"x")], "+"),
        "advancing acks": ([(ACK, 7, 100, b""), (ACK, 7, 1500, b"")], "+"),
        "acks that advance past 2**32": ([(ACK, 7, OURS - 9, b""), (ACK, 7, 1400, b"")], "+"),
        "one ack": ([(ACK, 7, 100, b"")], "-"),
        "the same ack again": ([(ACK, 7, 100, b"")] * 3, "-"),
        "acks that go back": ([(ACK, 7, 1500, b""), (ACK, 7, 100, b"")], "-"),
        "acks of two tries": ([(ACK, 7, 100, b""), (ACK, 99999, 1500, b"")], "-"),
        "two forged syns": ([(SYN | ACK, 6, 100, b""), (ACK, 7, 100, b"")], "-"),
        "syn-acks": ([(SYN | ACK, 6, 100, b""), (SYN | ACK, 6, 200, b"")], "-"),
        "syn-ack with data": ([(SYN | ACK, 6, 100, b"x")], "-"),
        "resets": ([(RST | ACK, 0, 100, b""), (RST | ACK, 0, 200, b"")], "-"),
        "reset with data": ([(RST | ACK, 0, 100, b"why")], "-"),
    }
    steps = []
    for port, (name, (segments, verdict)) in enumerate(proofs.items(), 4000):
        steps += [(f"sending {name}", sent(link, port, flags, seq=seq, ack=ack, data=data), "+")
                  for flags, seq, ack, data in segments]
        steps.append((name, came(link, port, seq=1, ack=12345), verdict))
    for exemption in "established", "known":
        # Once one proof has made the peer known, the rest show nothing.
        chosen = steps if exemption == "established" else steps[8:]
        check_steps(replay, only(exemption), chosen)


def test_nothing_that_comes_in_proves_a_handshake(replay, link):
    frames = [came(link, 4000, flags, seq=seq, ack=seq, data=b"x" * (seq % 2)) for seq in range(4)
              for flags in (SYN, SYN | ACK, ACK, FIN | ACK, RST)]
    limits = policy(allowance(0, action="count", exempt=["replies", "established", "known"]))
    assert replay(limits, at_once(map(ether, frames)), HOSTS).packets() == (0, 20, 0)


@pytest.mark.parametrize("exemption", ["established", "known"])
def test_an_icmp_error_is_exempt_with_the_connection_that_it_quotes(replay, link, exemption):
    error = link.too_big(sent(link, 4000, data=b"x"))
    to_stranger = ip(link.host, link.stranger, *over_tcp(443, 4000))
    syn_ack, ack = handshake(link)
    check_steps(replay, only(exemption), [
        syn_ack, ("before the handshake ends", error, "-"), ack, ("after it", error, "+"),
        ("about another connection", link.too_big(sent(link, 4001)),
         "+" if exemption == "known" else "-"),
        ("about a stranger", link.too_big(to_stranger), "-"),
    ])


def test_known_is_an_ipv4_address_or_an_ipv6_network(replay, link):
    beside = "2001:db8:1::8" if link.peer == PEER6 else "198.51.100.8"
    check_steps(replay, only("known"), [
        ("before", came(link, 4001, SYN), "-"),
        *handshake(link),
        ("a new connection", came(link, 4001, SYN), "+"),
        ("another protocol", link.back(over_udp(4000, 53)), "+"),
        ("the next address", came(link, 4001, SYN, beside), "+" if link.is_ipv6 else "-"),
        ("a stranger", came(link, 4001, SYN, link.stranger), "-"),
    ])


@pytest.mark.parametrize("keys, length", [({}, 24 * HOUR), ({"known_for": "10m"}, 10 * MINUTE)],
                         ids=["default", "10m"])
def test_known_lasts_for_known_for_and_a_mere_syn_does_not_renew_it(replay, link, keys, length):
    syn = [ether(came(link, 4001, SYN))]
    records = (at_once([ether(packet) for _, packet, _ in handshake(link)])
               + at_once(syn, length * 95 // 100) + at_once(syn, length * 105 // 100))
    assert replay(only("known", **keys), records, HOSTS).verdicts == "+++-"


def test_an_exempt_packet_is_counted_and_not_charged(replay, link):
    frames = [packet for _, packet, _ in handshake(link)] + [came(link, 4000)] * 50
    frames += [came(link, 4001, SYN)] * 8
    limits = policy(allowance(5, per="total", exempt="established"))
    assert replay(limits, at_once(map(ether, frames)), HOSTS).packets() == (56, 3, 51)


def test_a_server_that_the_host_has_fetched_from_is_not_known(replay, link):
    check_steps(replay, only("known"), [
        ("syn", link.out(over_tcp(40000, 443, SYN, seq=10)), "+"),
        ("ack", link.out(over_tcp(40000, 443, seq=11, data=b"GET")), "+"),
        ("the download", link.back(over_tcp(443, 40000, ack=14)), "+"),
        ("a syn in its name", came(link, 4001, SYN), "-"),
        ("udp in its name", link.back(over_udp(4000, 53)), "-"),
    ])


def test_a_client_behind_nat64_makes_no_other_known(replay):
    link = Link(HOST6, "64:ff9b::c633:6407", "64:ff9b::c633:6408")
    check_steps(replay, only("known"), [
        *handshake(link), ("itself", came(link, 4001, SYN), "+"),
        ("another", came(link, 4001, SYN, link.stranger), "-")])
