"""`action: reject`: what senders get back, byte for byte, and what gets no answer."""

import errno
import socket
import struct
import time

import pytest

from lab.answers import Capture, answer, back
from lab.packets import (ACK, DESTINATION_OPTIONS, ETH_8021AD, ETH_PPPOE, FIN, GRE, HOP_BY_HOP,
                         ICMP, ICMPV6, RST, SYN, TCP, UDP, ether, extension, fragments, icmp,
                         icmpv6, ip, pppoe, tcp, udp, write_pcap)
from lab.peers import (connects, drain, introduce, receive, send_frames, tcp_connection,
                       tcp_listener, udp_socket)
from lab.probe import PORT, SOL_PACKET, TEN
from lab.wait import Stopwatch, wait_for

REJECT = {"rate": 0, "action": "reject", "exempt": []}
HANDSHAKE_ONLY = {**REJECT, "proto": "tcp", "rate": "1KB/hour"}
ANSWERS_A_SECOND, ANSWERS_AT_ONCE = 200, 50
BUSY_PACKETS, READ_INTERVAL = 256, 64
PROHIBITED = {4: errno.EHOSTUNREACH, 6: errno.EACCES}
HEADER_BYTES = {4: 20, 6: 40}

PACKET_STATISTICS, PACKET_VNET_HDR = 6, 15
UDP_SEGMENT, CLOCK_MONOTONIC_COARSE = 103, 6


@pytest.fixture
def link(lab):
    made = lab.link()
    introduce(made)
    return made


def prohibited(source, destination, quote):
    if ":" in source:
        return answer(source, destination, ICMPV6, icmpv6(1, 1, quote))
    return answer(source, destination, ICMP, icmp(3, 13, quote))


def control(family, kind, data=bytes(48)):
    """The protocol and bytes of an ICMP message of either family."""
    return (ICMP, icmp(kind, data=data)) if family == 4 else (ICMPV6, icmpv6(kind, data=data))


def exchanges(client, server, family):
    """By name, packets and the answers that they must get."""
    def reset(flags, expected, data=b"", seq=1000, options=b"", fields=None, **numbers):
        segment = tcp(4000, PORT, flags, data, seq=seq, ack=77, options=options)
        return (ip(client, server, TCP, segment, **fields or {}),
                answer(server, client, TCP, tcp(PORT, 4000, expected, window=0, **numbers)))

    def error(packet, extra=0):
        return packet, prohibited(server, client, packet[:HEADER_BYTES[family] + extra + 8])

    longer = {4: {"options": b"\1" * 16},
              6: {"extensions": [extension(HOP_BY_HOP), extension(DESTINATION_OPTIONS)]}}[family]
    datagram = udp(4000, PORT, b"\xa5" * 1301)
    return {
        "syn": reset(SYN, RST | ACK, ack=1001),
        "syn_with_options": reset(SYN, RST | ACK, options=b"\1" * 20, fields=longer, ack=1001),
        "syn_fin_and_data_count": reset(SYN | FIN, RST | ACK, b"hello", ack=1007),
        "sequence_wraps": reset(SYN, RST | ACK, seq=2**32 - 1, ack=0),
        "no_flags": reset(0, RST | ACK, ack=1000),
        "ack": (reset(ACK, RST, bytes(1000))[0],
                answer(server, client, TCP, tcp(PORT, 4000, RST, seq=77, window=0))),
        "empty_datagram": error(ip(client, server, UDP, udp(4000, PORT))),
        "long_datagram": error(ip(client, server, UDP, datagram)),
        "longer_headers": error(ip(client, server, UDP, datagram, **longer), 16),
        "first_fragment": error(fragments(client, server, UDP, datagram)[0], 8 * (family == 6)),
        "ping": error(ip(client, server, *control(family, {4: 8, 6: 128}[family]))),
        "odd_and_short": error(ip(client, server, GRE, b"\xff\xfe\xfd")),
    }


def compressed_pppoe(packet, **options):
    whole = pppoe(packet)
    return back(whole[:4] + struct.pack("!H", len(packet) + 1) + whole[7:], ethertype=ETH_PPPOE,
                **options)


def turned(frame):
    return frame[6:12] + frame[:6] + frame[12:]


# Each frames a packet from the server. The first four may come with a checksum to finish.
FRAMINGS = {
    "plain": back,
    "vlan": lambda packet: back(packet, vlans=[0xA064]),
    "two_vlans": lambda packet: back(packet, vlans=[(ETH_8021AD, 200), 100]),
    "four_vlans": lambda packet: back(packet, vlans=[(ETH_8021AD, 1), 0, 3, 4]),
    "pppoe": lambda packet: back(pppoe(packet)),
    "pppoe_in_vlans": lambda packet: back(pppoe(packet), vlans=[7, 8]),
    "compressed_pppoe": compressed_pppoe,
}


def test_answers_are_exact_in_every_framing(weir, link, probe, mode):
    link.server.run("ethtool -K eth0 tx off")
    weir.start(REJECT, mode=mode)
    capture = Capture(link.client)
    cases = []
    for family in 4, 6:
        table = exchanges(link.client_ip[family], link.server_ip[family], family)
        cases += [(name, "plain", *table[name]) for name in table]
        cases += [(name, framing, *table[name]) for name in ("syn_with_options", "long_datagram")
                  for framing in list(FRAMINGS)[1:]]
    assert len(cases) <= ANSWERS_AT_ONCE
    for name, framing, packet, expected in cases:
        probe.deliver([turned(FRAMINGS[framing](packet)) + bytes(6)])
        assert capture.next().hex() == FRAMINGS[framing](expected).hex(), (name, framing)
    assert weir.counts() == (0, len(cases))
    assert weir.counts(unit="bytes") == (0, sum(len(packet) for _, _, packet, _ in cases))


@pytest.mark.parametrize("mode", ["generic", "tc"])
def test_checksum_left_to_the_device_spoils_no_answer(weir, link, mode, family):
    link.server.run("ethtool -K eth0 tx off")
    weir.start(REJECT, mode=mode)
    capture = Capture(link.client)
    sender = link.client.socket(socket.AF_PACKET, socket.SOCK_RAW)
    sender.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    table = exchanges(link.client_ip[family], link.server_ip[family], family)

    def send(framing, packet, field):
        frame = turned(FRAMINGS[framing](packet))
        start = len(frame) - len(packet) + HEADER_BYTES[family]
        sender.sendto(struct.pack("BBHHHH", 1, 0, 0, 0, start, field) + frame, ("eth0", 0))

    # The kernel cannot be made to forget this one's checksum, so it gets no answer.
    send("pppoe", table["long_datagram"][0], 6)
    for framing in list(FRAMINGS)[:4]:
        for name, field in ("syn", 16), ("long_datagram", 6):
            send(framing, table[name][0], field)
            assert capture.next().hex() == FRAMINGS[framing](table[name][1]).hex(), (name, framing)


def unanswerable(client, server, family):
    """By name, frames that must be dropped in silence."""
    datagram = udp(4000, PORT, bytes(1300))
    plain = ip(client, server, UDP, datagram)
    segment = ip(client, server, TCP, tcp(4000, PORT, SYN))
    nobody = {4: ["0.0.0.0", "127.0.0.1", "224.0.0.1", "239.1.2.3", "255.255.255.255"],
              6: ["::", "::1", "ff02::1"]}[family]
    errors = {4: [3, 4, 5, 11, 12], 6: [1, 2, 3, 4, 100, 137]}[family]
    packets = {
        "rst": ip(client, server, TCP, tcp(4000, PORT, RST)),
        "rst_ack": ip(client, server, TCP, tcp(4000, PORT, RST | ACK)),
        "tcp_header_too_short": segment[:-8] + b"\x40" + segment[-7:],
        "tcp_header_too_long": segment[:-8] + b"\x60" + segment[-7:],
        "later_fragment": fragments(client, server, UDP, datagram)[1],
        **{f"error_{kind}": ip(client, server, *control(family, kind)) for kind in errors},
        **{f"from_{address}": ip(address, server, UDP, datagram) for address in nobody},
        **{f"to_{address}": ip(client, address, UDP, datagram) for address in nobody},
    }
    if family == 6:
        packets["too_long_to_quote"] = ip(client, server, UDP, datagram,
                                          extensions=[extension(DESTINATION_OPTIONS, 88)])
    return {**{name: ether(packet) for name, packet in packets.items()},
            "broadcast_mac": ether(plain, dst="ff:ff:ff:ff:ff:ff"),
            "multicast_mac": ether(segment, dst="01:00:5e:00:00:01"),
            "from_multicast_mac": ether(plain, src="01:00:5e:00:00:01")}


def test_some_packets_get_no_answer_and_spend_none(weir, link, probe, mode):
    weir.start(REJECT, mode=mode)
    capture = Capture(link.client)
    sent = 0
    for family in 4, 6:
        ends = link.client_ip[family], link.server_ip[family], family
        packet, expected = exchanges(*ends)["syn"]
        for name, frame in unanswerable(*ends).items():
            # Any answer to the others would come first, and they would use up the limit.
            probe.deliver([frame] * ANSWERS_AT_ONCE + [ether(packet)])
            assert capture.next() == back(expected), name
            sent += ANSWERS_AT_ONCE + 1
    assert weir.counts() == (0, sent)


def test_replay_rejects_only_what_would_be_answered(weir, link, tmp_path):
    ends = link.client_ip[4], link.server_ip[4], 4
    silent = list(unanswerable(*ends).values())
    frames = silent + [ether(exchanges(*ends)["syn"][0])] * (ANSWERS_AT_ONCE + 5)
    write_pcap(tmp_path / "in.pcap", [(10**18, frame) for frame in frames])
    lines = weir.command("replay", "-c", weir.write_policy(REJECT), tmp_path / "in.pcap",
                         "--verdicts").stdout.splitlines()
    assert ["reject" in line.split() for line in lines] == (
        [False] * len(silent) + [True] * ANSWERS_AT_ONCE + [False] * 5)


def assert_fails_at_once(host, address, family, segments=1):
    """Each call sends once, so the caller can tell from the counters that nothing was retried."""
    kind = socket.AF_INET if family == 4 else socket.AF_INET6
    assert host.socket(kind, socket.SOCK_STREAM).connect_ex((address, PORT)) == errno.ECONNREFUSED
    sender = host.socket(kind, socket.SOCK_DGRAM)
    sender.connect((address, PORT))
    sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 1500 - HEADER_BYTES[family] - 8)
    sender.send(bytes(segments * (1500 - HEADER_BYTES[family] - 8)))
    with pytest.raises(OSError) as failure:
        sender.recv(1)
    assert failure.value.errno == PROHIBITED[family]


def serve(host):
    """With these open, no refusal can be the host's own."""
    tcp_listener(host, "::", PORT)
    udp_socket(host, "::", PORT)


def test_rejected_sockets_fail_at_once(weir, link, mode):
    link.server.run("ethtool -K eth0 tx off")
    serve(link.server)
    weir.start({**REJECT, "port": PORT}, {"name": "out", "direction": "out", "rate": 0,
                                          "proto": ["tcp", "icmp"]}, mode=mode)
    for family in 4, 6:
        assert_fails_at_once(link.client, link.server_ip[family], family)
        assert_fails_at_once(link.client, link.server_ip[family], family, segments=40)
    assert weir.counts() == (0, 2 * (2 + 41))
    assert weir.counts("out") == (0, 0)


def test_outbound_rule_answers_local_and_forwarded_senders(lab, weir, link, mode):
    behind = lab.router(link)
    introduce(behind)
    link.server.run("ethtool -K eth1 tx off")
    serve(link.client)
    weir.start({**REJECT, "port": PORT, "direction": "out"},
               {"name": "in", "proto": ["tcp", "icmp"], "rate": 0, "exempt": []}, mode=mode)
    for host in link.server, behind.client:
        for family in 4, 6:
            assert_fails_at_once(host, link.client_ip[family], family, segments=40)
    assert weir.counts() == (0, 4 * 41)
    assert weir.counts("in") == (0, 0)

    # What only looks like such an answer is judged as ever.
    lookalikes = [ether(exchanges(link.server_ip[family], link.client_ip[family], family)[name][1])
                  for family in (4, 6) for name in ("syn", "ping")]
    send_frames(link, lookalikes)
    assert weir.judged(4, "in") == (0, 4)


@pytest.mark.parametrize("direction", ["in", "out"])
def test_tcp_aggregate_resets_its_connection(weir, link, family, direction):
    if direction == "in":
        link.server.run("ethtool -K eth0 tx off")
    weir.start({**HANDSHAKE_ONLY, "direction": direction}, mode="tc")
    ends = tcp_connection(link.client, link.server, link.server_ip[family])
    sender = ends[direction == "out"]
    sender.send(bytes(7000))
    with pytest.raises(ConnectionResetError):
        sender.recv(1)
    assert weir.counts()[1] > 1


@pytest.mark.parametrize("mode", ["generic", "tc"])
@pytest.mark.parametrize("direction", ["in", "out"])
def test_answer_frees_no_place_of_a_connection(weir, link, mode, direction):
    weir.start({"proto": "tcp", "port": 443, "algorithm": "connections", "limit": 1},
               {**HANDSHAKE_ONLY, "name": "small", "direction": direction}, mode=mode)
    sender = tcp_connection(link.client, link.server, link.server_ip[4])[direction == "out"]
    sender.send(bytes(1200))
    with pytest.raises(ConnectionResetError):
        sender.recv(1)
    connects(link.client, (link.server_ip[4], 443), patience_s=0.05)
    wait_for(lambda: weir.counts()[1], "the second connection to be refused")


def test_device_with_no_ethernet_header(weir, link, family):
    tunnel = link.server.tun("tun0")
    local, remote = {4: ("198.18.7.1", "198.18.7.2"), 6: ("2001:db8:7::1", "2001:db8:7::2")}[family]
    link.server.ip(f"address add {local}/{24 if family == 4 else 64} dev tun0")
    weir.start(REJECT, {**REJECT, "name": "out", "direction": "out", "port": PORT},
               interfaces=["tun0"])
    for name, (packet, expected) in exchanges(remote, local, family).items():
        tunnel.write(packet)
        wait_for(lambda: tunnel.read(2000) == expected, f"the answer to {name}")
    assert_fails_at_once(link.server, remote, family)


def test_flood_gets_few_answers_and_the_rest_dies_at_xdp(lab, weir, link, mode):
    weir.start({**TEN, "port": 9, "action": "reject"}, mode=mode)
    answers = link.client.socket(socket.AF_INET, socket.SOCK_RAW, ICMP)
    udp_socket(link.server, link.server_ip[4], 9)
    past_xdp = Capture(link.server)
    watch = Stopwatch()
    sent = lab.flood(link, count=100_000, threads=2)
    assert weir.judged(sent) == (10, sent - 10)
    assert ANSWERS_AT_ONCE <= len(drain(answers)) <= (ANSWERS_AT_ONCE
                                                      + ANSWERS_A_SECOND * watch.seconds)
    if mode in ("native", "generic"):
        # A core takes the long way for its first packets in each jiffy, and to read the clock.
        jiffies = 2 + watch.seconds / time.clock_getres(CLOCK_MONOTONIC_COARSE)
        seen, _ = struct.unpack("II", past_xdp.socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        assert seen <= 2 * (BUSY_PACKETS + ANSWERS_AT_ONCE) * jiffies + sent / READ_INTERVAL


def test_paused_rule_neither_drops_nor_answers(weir, link, probe):
    weir.start({**TEN, "action": "reject"})
    answers = link.client.socket(socket.AF_INET, socket.SOCK_RAW, ICMP)
    weir.command("pause", "r", "--for", "5m")
    assert probe.passed(link.client_ip[4], 30) == 30
    assert not drain(answers)
    weir.command("resume")
    assert probe.passed(link.client_ip[4], 3) == 0
    assert len(receive(answers, 3)) == 3


def test_rule_comes_and_goes_under_traffic_and_each_packet_counts_once(lab, weir, link, mode):
    weir.start({"proto": "udp", "port": 9, "rate": 0}, mode=mode)
    answers = link.client.socket(socket.AF_INET, socket.SOCK_RAW, ICMP)
    serve(link.server)
    with lab.flooding(link, rate=2000) as flood:
        weir.command("add", "closed", f"port={PORT}", "rate=0", "action=reject")
        assert_fails_at_once(link.client, link.server_ip[4], 4)
        weir.command("unset", "closed")
        assert connects(link.client, (link.server_ip[4], PORT))
        drain(answers)
        weir.command("set", "r", "action=reject")
        assert answers.recv(100)[20:22] == bytes([3, 13])
        weir.command("set", "r", "action=drop")
    assert link.server.unheard_datagrams() == 0
    assert weir.judged(flood.sent) == (0, flood.sent)
