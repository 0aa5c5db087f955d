"""How packets are read: wrappings, lengths, sources, hidden ports and malformed frames."""

import random

import pytest

from lab.packets import (AH, DESTINATION_OPTIONS, ETH_8021AD, ETH_IPV4, ETH_MPLS, HOP_BY_HOP,
                         ICMPV6, ROUTING, SYN, TCP, UDP, arp_request, ether, extension,
                         fragment_header, ip, icmpv6, ipv4, ipv6, labelled, pppoe, tcp, udp)

from .traffic import (HOST, HOST6, PEER, PEER6, allowance, at_once, cases, datagram, host_for,
                      policy, rule)

QUERY = udp(4000, 53, b"query")
QUERY4, QUERY6 = ipv4(PEER, HOST, UDP, QUERY), ipv6(PEER6, HOST6, UDP, QUERY)
NO_DNS = policy(allowance(0, port=53))

both_families = pytest.mark.parametrize("peer", [PEER, PEER6], ids=["ipv4", "ipv6"])


def wrapped(packet):
    return [ether(packet), ether(packet, vlans=[1]), ether(packet, vlans=[1, 2]),
            ether(packet, vlans=[(ETH_8021AD, 1), 2]), ether(packet, vlans=[1, 2, 3, 4]),
            ether(pppoe(packet)), ether(pppoe(packet), vlans=[1, 2]),
            labelled(packet), labelled(packet, 16),
            ether(labelled(packet, 2)[14:], vlans=[1], ethertype=ETH_MPLS)]


def behind(*extensions):
    return ether(ipv6(PEER6, HOST6, UDP, QUERY, extensions=extensions))


@cases("frames", {
    "ipv4_wrappings": wrapped(QUERY4),
    "ipv6_wrappings": wrapped(QUERY6),
    "ip_options": [ether(ipv4(PEER, HOST, UDP, QUERY, options=b"\1" * n)) for n in (0, 4, 40)],
    "extension_headers": [
        behind(), behind(extension(HOP_BY_HOP)), behind(extension(ROUTING, 24)),
        behind(extension(AH, 24)), behind(fragment_header(1)),
        behind(extension(DESTINATION_OPTIONS, 256)), behind(*[extension(DESTINATION_OPTIONS)] * 8)],
    "a_new_port_on_each_packet": [datagram(sport=port) for port in range(4000, 4100)],
})
def test_one_source_has_one_bucket(replay, frames):
    outcome = replay(policy(allowance(len(frames), proto="udp", port=53)), at_once(frames * 2))
    assert outcome.verdicts == "+" * len(frames) + "-" * len(frames)
    assert outcome.packets() == (len(frames), len(frames), 0)


def test_a_slash_64_is_one_source(replay):
    frames = [datagram(f"2001:db8:1:{net}:{n:x}::{n:x}") for net in (0, 1) for n in range(1000)]
    assert replay(policy(allowance(10)), at_once(frames)).verdicts == ("+" * 10 + "-" * 990) * 2


@pytest.mark.parametrize("network", ["64:ff9b::", "64:ff9b:1::", "fe80::", "2001:0:4136:e378::"])
def test_strangers_who_share_a_slash_64_by_design_are_sources_of_their_own(replay, network):
    first, second, beyond = (f"{network}{each}" for each in ("c633:6407", "c633:6408", "c633:6507"))
    frames = [datagram(source) for source in [first] * 4 + [second, beyond]]
    banning = allowance(2, ban_after="1/min", ban_scope="all")
    assert replay(policy(banning), at_once(frames)).verdicts == "++--++"
    by_network = allowance(2, ipv4_prefix=24, ipv6_prefix=48)
    assert replay(policy(by_network), at_once(frames)).verdicts == "++---+"
    assert replay(policy(allowance(2, ipv6_prefix=0)), at_once(frames)).verdicts == "++----"


def test_an_ipv6_source_that_poses_as_ipv4_is_malformed_unless_it_is_a_routers_error(replay):
    mapped = f"::ffff:{PEER}"
    frames = [datagram(mapped), ether(ipv6(mapped, HOST6, TCP, tcp(4000, 80, SYN))),
              ether(ipv6(mapped, HOST6, ICMPV6, icmpv6(128))),
              ether(ipv6(mapped, HOST6, ICMPV6, icmpv6(2, data=QUERY6)))]
    outcome = replay(policy(allowance(100), deny=[PEER]), at_once(frames))
    assert (outcome.verdicts, outcome.other("malformed")) == ("---+", 3)


def test_families_share_no_bucket(replay):
    frames = [datagram(source) for source in (PEER, "c633:6407::", "::198.51.100.7")]
    outcome = replay(policy(allowance(1, ipv6_prefix=128)), at_once(frames * 2))
    assert outcome.verdicts == "+++---"


@cases("frame, size", {
    "ipv4_claims_65535": (ether(ipv4(PEER, HOST, UDP, udp(1, 53, bytes(32)), length=65535)), 60),
    "ipv6_claims_65535": (ether(ipv6(PEER6, HOST6, UDP, udp(1, 53, bytes(12)), length=65535)), 60),
    "ethernet_padding_is_free": (datagram(size=28) + bytes(18), 28),
    "wrappings_are_free": (ether(pppoe(QUERY4), vlans=[1, 2]), len(QUERY4)),
    "jumbo_frame": (datagram(size=9000), 9000),
})
def test_bytes_are_the_ip_bytes_that_came(replay, frame, size):
    outcome = replay(policy(rule(f"{3 * size}B/hour")), at_once([frame] * 4))
    assert outcome.verdicts == "+++-"
    assert outcome.rules["r"]["passed"]["bytes"] == 3 * size


@cases("limit", {"port_rule": allowance(100, port=22), "plain_rule": allowance(100)})
def test_a_packet_that_hides_its_ports_is_dropped_and_counted(replay, limit):
    syn = bytes(tcp(4000, 80, SYN))
    frames = [
        ether(QUERY4, vlans=[1, 2, 3, 4, 5]),
        behind(*[extension(DESTINATION_OPTIONS)] * 9),
        labelled(QUERY4, 17),
        ether(ipv4(PEER, HOST, UDP, b"\x0f\xa0", more=True)),
        ether(ipv4(PEER, HOST, TCP, syn[:8], more=True)),
        ether(ipv4(PEER, HOST, TCP, syn[:8], more=True)) + bytes(18),
        ether(ipv6(PEER6, HOST6, TCP, syn[:8], extensions=[fragment_header(1, more=True)])),
        ether(ipv6(PEER6, HOST6, TCP, b"",
                   extensions=[fragment_header(2, more=True), extension(DESTINATION_OPTIONS)])),
    ]
    outcome = replay(policy(limit), at_once(frames))
    assert outcome.verdicts == "-" * len(frames)
    assert outcome.other("malformed") == len(frames)


def test_frames_that_are_not_ip_pass_and_are_counted(replay):
    arp = arp_request(PEER, HOST)
    link_control = bytes.fromhex("110000010006c02109010004")
    frames = [ether(arp), ether(arp, vlans=[1]), ether(link_control),
              ether(bytes(46), ethertype=0x88CC), ether(bytes(46), ethertype=46),
              labelled(bytes(46)), labelled(ether(QUERY4, dst="44:38:39:00:00:01"))]
    outcome = replay(policy(allowance(0, per="total"), deny=["0.0.0.0/0", "::/0"]), at_once(frames))
    assert outcome.verdicts == "+" * len(frames)
    assert outcome.other("not_ip") == len(frames)


def specimen(rng):
    """A frame to port 53, and the offsets of its IP and transport headers."""
    peer = rng.choice([PEER, PEER6])
    proto, message = rng.choice([(UDP, QUERY), (TCP, tcp(4000, 53, SYN))])
    if peer == PEER:
        fields = {"options": b"\1" * rng.choice([0, 0, 12, 40])}
    else:
        kinds = rng.choices([ROUTING, AH, DESTINATION_OPTIONS], k=rng.randrange(4))
        fields = {"extensions": [extension(kind, 16) for kind in kinds]}
    packet = ip(peer, host_for(peer), proto, message, **fields)
    frame = rng.choice(wrapped(packet))
    return bytearray(frame), len(frame) - len(packet), len(frame) - len(message)


def damage(rng, frame, offsets):
    for offset in rng.choices(offsets, k=rng.randint(1, 4)):
        frame[offset] = rng.choice([0, 1, 0xFF, rng.randrange(256)])


def test_any_bytes_get_a_verdict_and_one_counter(replay):
    rng = random.Random(1)
    frames = []
    for _ in range(15000):
        frame, _, _ = specimen(rng)
        damage(rng, frame, range(12, len(frame)))
        frames.append(bytes(frame[:rng.choice([len(frame), rng.randrange(len(frame))])]))
    frames += [ether(rng.randbytes(rng.randrange(80)), ethertype=ETH_IPV4) for _ in range(2000)]

    outcome = replay(policy(allowance(0, per="total")), at_once(frames))

    assert outcome.passed == outcome.other("not_ip") + outcome.other("essential")
    assert len(frames) - outcome.passed == outcome.packets()[1] + outcome.other("malformed")


def test_damage_does_not_free_a_packet_from_its_port_rule(replay):
    """Spares only the bytes that say what the packet is and where its destination port lies."""
    rng = random.Random(2)
    frames = []
    for _ in range(15000):
        frame, network, transport = specimen(rng)
        if frame[network] >> 4 == 4:
            header = [1, 2, 3, 4, 5, 8, *range(10, transport - network)]
        else:
            header = [1, 2, 3, 4, 5, *range(7, 40)]
        damage(rng, frame, [network + offset for offset in header]
               + [transport, transport + 1, *range(transport + 4, len(frame))])
        frames.append(bytes(frame[:rng.choice([len(frame), rng.randrange(network, len(frame))])]))

    verdicts = replay(NO_DNS, at_once(frames)).verdicts

    assert [frame.hex() for frame, mark in zip(frames, verdicts) if mark == "+"][:3] == []
