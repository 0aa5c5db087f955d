"""Byte limits on real TCP, and the cost of GRO and GSO aggregates."""

import socket
import sys

import pytest

from lab.peers import introduce, receive, send_aggregate, tcp_connection, transfer
from lab.wait import Stopwatch

HEADER_BYTES = {4: 20 + 8, 6: 40 + 8}
LARGEST_AGGREGATE_BYTES = 70_000  # 64 KiB, and the headers of each segment


@pytest.fixture
def link(lab):
    made = lab.link()
    introduce(made)
    return made


def connect(link, direction, family=4):
    """The server opens a connection. Returns (sender, receiver) for data in that direction."""
    caller, listener = tcp_connection(link.server, link.client, link.client_ip[family])
    for end in caller, listener:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")  # every kernel has it
    return (listener, caller) if direction == "in" else (caller, listener)


@pytest.mark.parametrize("direction", ["in", "out"], ids=["download", "upload"])
def test_own_transfer_obeys_a_byte_limit(weir, link, mode, direction):
    rate_bytes, burst_bytes = 10e6 / 8, 200_000
    weir.start({"direction": direction, "rate": "10mbit", "burst": "200KB"}, mode=mode)
    watch = Stopwatch()
    received, _ = transfer(*connect(link, direction), limit_s=0.5)
    passed, limited = weir.counts(unit="bytes")
    assert burst_bytes / 2 < received < passed <= burst_bytes + rate_bytes * watch.seconds
    assert limited > 0


@pytest.mark.parametrize("mode, direction", [("native", "in"), ("tc", "in"), ("tc", "out")])
def test_tcp_gets_most_of_20mbit_with_the_default_burst(weir, link, mode, direction):
    rate_bytes = burst_bytes = 20e6 / 8
    weir.start({"direction": direction, "rate": "20mbit"}, mode=mode)
    watch = Stopwatch()
    sender, receiver = connect(link, direction)
    # The burst alone would pass for a second's worth, so only what follows it is measured.
    first, _ = transfer(sender, receiver, limit_bytes=int(burst_bytes))
    received, seconds = transfer(sender, receiver, limit_s=3)
    assert received >= 0.8 * rate_bytes * seconds
    passed, _ = weir.counts(unit="bytes")
    assert first + received < passed <= burst_bytes + rate_bytes * watch.seconds


@pytest.mark.parametrize("mode", ["generic", "tc"])
def test_tcp_keeps_moving_at_100kbit_with_gro_on(weir, link, mode):
    rate_bytes = burst_bytes = 100e3 / 8
    link.server.run("ethtool -K eth0 gro on")
    weir.start({"rate": "100kbit"}, mode=mode)
    watch = Stopwatch()
    sender, receiver = connect(link, "in")
    wanted = int(burst_bytes + 2 * rate_bytes)
    assert transfer(sender, receiver, limit_bytes=wanted, limit_s=30)[0] == wanted
    passed, limited = weir.counts(unit="bytes")
    assert limited > 0
    assert passed <= LARGEST_AGGREGATE_BYTES + rate_bytes * watch.seconds


@pytest.mark.parametrize("direction", ["in", "out"])
def test_aggregate_costs_its_segments_and_their_headers(weir, link, mode, family, direction):
    # Generic XDP cannot see the segment size, and takes it to fill the MTU.
    guessed = (mode, direction) == ("generic", "in")
    segment_bytes = 1500 - HEADER_BYTES[family] if guessed else 1000
    weir.start({"proto": "udp", "direction": direction, "rate": "1/hour", "burst": 40}, mode=mode)
    receiver = send_aggregate(link, direction, family, segment_bytes)
    assert receive(receiver, 40) == [bytes(segment_bytes)] * 40
    assert weir.counts() == (40, 0)

    send_aggregate(link, direction, family, segment_bytes)
    assert weir.judged(80) == (40, 40)
    wire_bytes = 40 * (segment_bytes + HEADER_BYTES[family])
    assert weir.counts(unit="bytes") == (wire_bytes, wire_bytes)


def test_aggregate_above_the_burst_passes_a_full_bucket_only(weir, link):
    weir.start({"proto": "udp", "rate": "1/hour", "burst": 10}, mode="tc")
    assert len(receive(send_aggregate(link, "in", 4, 1000), 40)) == 40
    send_aggregate(link, "in", 4, 1000)
    assert weir.judged(80) == (40, 40)


@pytest.mark.parametrize("direction", ["in", "out"])
def test_tcp_aggregates_are_counted_as_the_sender_counts_them(weir, link, family, direction):
    weir.start({"proto": "tcp", "direction": direction, "rate": "400gbit"}, mode="tc")
    sender, receiver = connect(link, direction, family)
    assert transfer(sender, receiver, limit_bytes=2 << 20)[0] == 2 << 20
    info = sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 140)
    segments_out = int.from_bytes(info[136:140], sys.byteorder)
    # A listener's SYN-ACK is sent before its socket exists.
    assert weir.counts() == (segments_out + (direction == "in"), 0)
