"""Exceptions, and matches beyond addresses and ports. A rule of rate 0 drops what it matches."""

import pytest

from lab.packets import (GRE, ICMP, ICMPV6, TCP, UDP, ether, fragment_header, fragments, icmp,
                         icmpv6, ip, tcp, udp)

from .conversation import check_steps, over_udp
from .traffic import (HOST, HOST6, OTHER, OTHER6, PEER, PEER6, allowance, at_once, cases,
                      passed_by_source, policy)

QUERY = b"\xff\xff\xff\xffT"


def refusing(**keys):
    return policy(allowance(0, **keys))


def by_payload(pattern=QUERY, offset=0, **keys):
    return refusing(payload={"offset": offset, "hex": pattern.hex()}, **keys)


def carrying(data, claimed=None):
    """A UDP message; `claimed` replaces its length."""
    message = udp(4000, 27015, data)
    if claimed is not None:
        message = message[:4] + claimed.to_bytes(2, "big") + message[6:]
    return UDP, bytes(message)


def first_fragment(link, message, kept):
    """The first `kept` bytes of the message's payload, with more to come."""
    fields = {"extensions": [fragment_header(1, more=True)]} if link.is_ipv6 else {"more": True}
    return ip(link.peer, link.host, UDP, message[1][:8 + kept], **fields)


def test_payload_is_never_read_past_the_datagram(replay, link):
    check_steps(replay, by_payload(), [
        ("the pattern alone", link.back(carrying(QUERY)), "-"),
        ("and more", link.back(carrying(QUERY + bytes(900))), "-"),
        ("a byte late", link.back(carrying(b"\0" + QUERY)), "+"),
        ("a byte short", link.back(carrying(QUERY[:4])), "+"),
        ("empty", link.back(carrying(b"")), "+"),
        ("past the UDP length", link.back(carrying(QUERY, claimed=12)), "+"),
        ("in the padding", link.back(carrying(QUERY[:4])) + QUERY[4:], "+"),
        ("past the IP length", link.back(carrying(QUERY[:4], claimed=13)) + QUERY[4:], "+"),
        ("past the frame", link.back(carrying(QUERY))[:-1], "+"),
        ("no UDP length, as IPv6 allows", link.back(carrying(QUERY, claimed=0)), "-"),
        ("over TCP", link.back((TCP, tcp(4000, 27015, data=QUERY))), "+"),
    ])


@pytest.mark.parametrize("offset, size", [(0, 1), (0, 16), (7, 9), (1200, 16)])
def test_every_byte_of_a_pattern_counts_and_no_other(replay, link, offset, size):
    pattern = bytes(range(1, size + 1))
    steps = []
    for changed in range(max(offset - 1, 0), offset + size + 1):
        data = bytearray(bytes(offset) + pattern + b"\0")
        data[changed] ^= 0x80
        verdict = "+" if offset <= changed < offset + size else "-"
        steps.append((f"byte {changed}", link.out(carrying(data)), verdict))
    check_steps(replay, by_payload(pattern, offset, direction="out"), steps)


def test_first_fragment_cannot_hide_the_pattern(replay, link):
    query, other = carrying(bytes(8) + QUERY + bytes(40)), carrying(bytes(53))
    later = fragments(link.peer, link.host, *carrying((bytes(8) + QUERY + bytes(3)) * 4), size=16)
    check_steps(replay, by_payload(offset=8), [
        ("shown", first_fragment(link, query, 16), "-"),
        ("shown to be absent", first_fragment(link, other, 16), "+"),
        ("only the header", first_fragment(link, query, 0), "-"),
        ("up to the pattern", first_fragment(link, query, 8), "-"),
        ("a decoy that reassembly cuts off", first_fragment(link, other, 13), "-"),
        ("of a datagram too short", first_fragment(link, carrying(bytes(12)), 8), "+"),
        *((f"later piece {n}", piece, "+") for n, piece in enumerate(later[1:])),
    ])


@cases("types, ipv4, ipv6", {
    "name_is_for_both_families": ("echo-request", {8}, {128}),
    "list_of_names": (["echo-reply", "time-exceeded"], {0, 11}, {129, 3}),
    "name_of_one_family": ("packet-too-big", set(), {2}),
    "number_that_one_family_uses": ([0, 128], {0}, {128}),
    "family_is_named": (["ipv4/3", "ipv6/4", "ipv6/255"], {3}, {4, 255}),
})
def test_icmp_type(replay, types, ipv4, ipv6):
    steps = [("udp", ip(PEER, HOST, *over_udp(0x0808, 0x0808)), "+"),
             ("the other family's ICMP", ip(PEER6, HOST6, ICMP, icmp(8)), "+")]
    for kind in range(256):
        steps += [(f"IPv4 {kind}", ip(PEER, HOST, ICMP, icmp(kind)), "+-"[kind in ipv4]),
                  (f"IPv6 {kind}", ip(PEER6, HOST6, ICMPV6, icmpv6(kind)), "+-"[kind in ipv6])]
    check_steps(replay, refusing(icmp_type=types), steps)


def test_later_fragment_has_the_icmp_type_of_its_first(replay, link):
    steps = []
    for ident, (types, verdict) in enumerate([((8, 128), "-"), ((0, 129), "+")]):
        pieces = fragments(link.peer, link.host, *link.icmp(*types, data=bytes(3000)), ident=ident)
        steps += [(f"{types} {n}", piece, verdict) for n, piece in enumerate(pieces)]
    check_steps(replay, refusing(icmp_type="echo-request"), steps)


def test_length_is_in_ip_bytes_that_came(replay, link):
    def sized(size):
        return link.back((GRE, bytes(size - (40 if link.is_ipv6 else 20))))

    check_steps(replay, refusing(length=["0-60", 1500]), [
        *((size, sized(size), verdict)
          for size, verdict in zip((40, 60, 61, 1499, 1500, 1501), "--++-+")),
        ("padded", sized(60) + bytes(9), "-"),
        ("claims more", sized(900)[:60], "-"),
    ])


@pytest.mark.parametrize("wanted, verdicts", [(True, "+---"), (False, "-+++")])
def test_fragment(replay, link, wanted, verdicts):
    packets = [link.back(carrying(b"")), *fragments(link.peer, link.host, *carrying(bytes(3000)))]
    assert replay(refusing(fragment=wanted), at_once(map(ether, packets))).verdicts == verdicts


def test_except_port_leaves_packets_without_ports_in(replay, link):
    check_steps(replay, refusing(except_port=[22, "8000-8100"]), [
        *((port, link.back(over_udp(22, port)), verdict)
          for port, verdict in zip((21, 22, 23, 8000, 8100, 8101), "-+-++-")),
        ("ping", link.back(link.ping(22)), "-"),
    ])


@cases("keys, matched", {
    "except": ({"except": [PEER, OTHER6]}, {OTHER, PEER6}),
    "except_inside_from": ({"from": "0.0.0.0/0", "except": PEER}, {OTHER}),
    "from_files": ({"from-files": "peers"}, {PEER, PEER6}),
    "from_adds_to_from_files": ({"from-files": "peers", "from": OTHER}, {PEER, PEER6, OTHER}),
    "except_files": ({"except-files": "peers"}, {OTHER, OTHER6}),
    "except_beats_from_files": ({"from-files": "peers", "except": PEER}, {PEER6}),
    "empty_from_files": ({"from-files": "empty"}, set()),
    "empty_except_files": ({"except-files": "empty"}, {PEER, PEER6, OTHER, OTHER6}),
})
def test_which_sources_a_rule_is_for(replay, keys, matched):
    replay.save(f"{PEER}\r\n{PEER6}\r\n".encode(), "peers")
    replay.save(b"# nobody\n", "empty")
    passed = passed_by_source(replay, refusing(**keys), [PEER, PEER6, OTHER, OTHER6])
    assert {source for source, count in passed.items() if not count} == matched
