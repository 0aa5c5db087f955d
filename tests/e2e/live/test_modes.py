"""Every way to attach gives the same verdicts and byte counts for the same frames."""

import random
from collections import Counter

from lab.packets import DESTINATION_OPTIONS, HOP_BY_HOP, UDP, ether, extension, ip, pppoe, udp
from lab.peers import receive, send_frames, udp_socket

PORT = 5000
BURST = 20
SOURCES = ["198.18.0.10", "198.18.0.11", "2001:db8:a::1", "2001:db8:b::1"]

# How to frame a packet, and whether a host with no VLAN or PPPoE device takes it in.
FRAMINGS = [
    (ether, True),
    (lambda packet: ether(packet) + bytes(18), True),
    (lambda packet: ether(packet, vlans=[100]), False),
    (lambda packet: ether(packet, vlans=[(0x88A8, 200), 100]), False),
    (lambda packet: ether(pppoe(packet)), False),
    (lambda packet: ether(pppoe(packet), vlans=[7]), False),
]


def packet_to(link, source, data, with_options=False, **fields):
    family = 6 if ":" in source else 4
    if with_options and family == 4:
        fields["options"] = b"\1" * 8
    elif with_options:
        fields["extensions"] = [extension(HOP_BY_HOP), extension(DESTINATION_OPTIONS)]
    return ip(source, link.server_ip[family], UDP, udp(1000 + len(data), PORT, data), **fields)


def test_verdicts_and_bytes_do_not_depend_on_the_mode(weir, link, probe, mode):
    chance = random.Random(1)
    frames, arrivals, seen, size = [], [], Counter(), Counter()
    for number in range(300):
        source = chance.choice(SOURCES)
        data = b"%d" % number + bytes(chance.choice([0, 30, 500, 1300]))
        packet = packet_to(link, source, data, with_options=chance.random() < 0.3)
        frame, taken_in = chance.choice(FRAMINGS)
        frames.append(frame(packet))
        seen[source] += 1
        passes = seen[source] <= BURST
        size[passes] += len(packet)
        if passes and taken_in:
            arrivals.append(data)

    weir.start({"proto": "udp", "port": PORT, "rate": "1/hour", "burst": BURST}, mode=mode)
    receiver = udp_socket(link.server, "::", PORT)
    probe.deliver(frames)  # in order, since which of them pass depends on it
    assert weir.judged(300) == (4 * BURST, 300 - 4 * BURST)
    assert weir.counts(unit="bytes") == (size[True], size[False])
    assert sorted(receive(receiver, len(arrivals))) == sorted(arrivals)


def test_short_packet_that_claims_to_be_long_costs_what_came(weir, link, mode, family):
    weir.start({"proto": "udp", "rate": "1MB/s"}, mode=mode)
    packet = packet_to(link, link.client_ip[family], bytes(32), length=65535)
    send_frames(link, [ether(packet)])
    assert weir.judged(1) == (1, 0)
    assert weir.counts(unit="bytes") == (len(packet), 0)


def test_lists_and_other_frames_are_counted_alike(weir, link, mode):
    allowed, denied = "198.18.0.10", "198.18.0.11"
    weir.start({"proto": "udp", "rate": 0}, mode=mode, allow=allowed, deny="198.18.0.8/29")
    receiver = udp_socket(link.server, link.server_ip[4], PORT)
    hidden = ether(packet_to(link, link.client_ip[4], b"hidden"), vlans=range(1, 7))
    send_frames(link, [ether(packet_to(link, denied, b"no"))] * 3 + [hidden] * 4
                + [ether(bytes(50), ethertype=0x88B5)] * 5
                + [ether(packet_to(link, allowed, b"yes"))] * 2)
    assert receive(receiver, 2) == [b"yes"] * 2
    other = weir.status()["other"]
    assert other["allowed"] == {"packets": 2, "bytes": 2 * 31}
    assert other["denied"] == {"packets": 3, "bytes": 3 * 30}
    assert (other["malformed"]["packets"], other["not_ip"]["packets"]) == (4, 5)


def test_count_action_drops_nothing(weir, link, mode):
    weir.start({"proto": "udp", "rate": "1/hour", "burst": 10, "action": "count"}, mode=mode)
    receiver = udp_socket(link.server, link.server_ip[4], PORT)
    send_frames(link, [ether(packet_to(link, link.client_ip[4], b"x"))] * 50)
    assert len(receive(receiver, 50)) == 50
    assert weir.counts() == (10, 40)
