"""Capture files as people have them, and what the command prints."""

import gzip
import json
import os
import pty
import select
import struct
import subprocess
import time

import pytest

from lab.packets import (ACK, LINK_COOKED, LINK_COOKED2, LINK_IPV4, LINK_IPV6, LINK_LOOP,
                         LINK_NULL, LINK_RAW, TCP, UDP, arp_request, ether, ethertype_of, ip, pcap,
                         pcapng, pppoe, tcp, udp)

from .traffic import (DAY, HOST, HOST6, HOUR, MIDNIGHT, MS, OTHER, PEER, PEER6, SECOND, allowance,
                      at_once, cases, datagram, host_for, policy, rule, spaced)

ONE_A_SECOND = policy(rule("1/s", port=53))
RECORDS = [(MIDNIGHT + ms * MS, datagram(size=1000)) for ms in (0, 999, 1001, 1500)]
VERDICTS = "+-+-"


@cases("name, content", {
    "microseconds": ("a.pcap", pcap(RECORDS, nanoseconds=False)),
    "big_endian": ("a.pcap", pcap(RECORDS, order=">")),
    "pcapng": ("a.pcapng", pcapng(RECORDS)),
    "pcap_named_pcapng": ("a.pcapng", pcap(RECORDS)),
    "short_snap_length": ("a.pcap", pcap(RECORDS, snap=42)),
    "across_2038": ("a.pcap", pcap([(at - MIDNIGHT + (2**31 - 1) * SECOND, frame)
                                    for at, frame in RECORDS])),
    "from_1970": ("a.pcap", pcap([(at - MIDNIGHT, frame) for at, frame in RECORDS])),
})
def test_formats_agree(replay, name, content):
    outcome = replay.file(ONE_A_SECOND, replay.save(content, name))
    assert outcome.verdicts == VERDICTS
    assert outcome.rules["r"]["passed"] == {"packets": 2, "bytes": 2000}


def cooked(packet):
    return struct.pack("!HHH8xH", 0, 1, 6, ethertype_of(packet)) + packet


def cooked2(packet):
    return struct.pack("!HHIHBB8x", ethertype_of(packet), 0, 2, 1, 0, 6) + packet


@cases("link, wrap, peers", {
    "cooked": (LINK_COOKED, cooked, [PEER, PEER6]),
    "cooked_v2": (LINK_COOKED2, cooked2, [PEER, PEER6]),
    "raw": (LINK_RAW, bytes, [PEER, PEER6]),
    "raw_ipv4": (LINK_IPV4, bytes, [PEER]),
    "raw_ipv6": (LINK_IPV6, bytes, [PEER6]),
    "bsd_loopback": (LINK_NULL, lambda packet: struct.pack("<I", 2) + packet, [PEER]),
    "openbsd_loopback": (LINK_LOOP, lambda packet: struct.pack("!I", 24) + packet, [PEER6]),
})
def test_link_types_agree(replay, link, wrap, peers):
    frames = [wrap(datagram(peer, size=1000)[14:]) for peer in peers for _ in range(2)]
    outcome = replay(ONE_A_SECOND, at_once(frames + [b""]), link=link, snap=96)
    assert outcome.verdicts == "+-" * len(peers) + "+"
    assert outcome.rules["r"]["passed"]["bytes"] == 1000 * len(peers)


def test_cooked_arp_is_not_ip(replay):
    frame = cooked(arp_request(PEER, HOST))
    assert replay(ONE_A_SECOND, at_once([frame]), link=LINK_COOKED).other("not_ip") == 1


def test_a_snap_length_inside_the_tcp_header_is_ordinary(replay):
    frame = ether(ip(PEER6, HOST6, TCP, tcp(4000, 53, ACK, bytes(940))))
    outcome = replay(ONE_A_SECOND, at_once([frame] * 2), snap=68)
    assert outcome.rules["r"]["passed"] == outcome.rules["r"]["limited"] == {"packets": 1,
                                                                             "bytes": 1000}


@pytest.mark.parametrize("peer", [PEER, PEER6])
@pytest.mark.parametrize("data_size", [3000, 100000])
def test_an_aggregate_with_no_ip_length_is_one_packet_of_its_real_size(replay, peer, data_size):
    packet = ip(peer, host_for(peer), TCP, tcp(4000, 53, ACK, bytes(data_size)), length=0)
    outcome = replay(ONE_A_SECOND, at_once([ether(packet)] * 2))
    assert outcome.verdicts == "+-"
    assert outcome.rules["r"]["passed"] == {"packets": 1, "bytes": len(packet)}


def test_time_that_steps_back_stands_still(replay):
    times = [0, -HOUR, -HOUR + 2 * SECOND, 999 * MS, 1001 * MS, -DAY]
    outcome = replay(ONE_A_SECOND, [(MIDNIGHT + at, datagram()) for at in times])
    assert outcome.verdicts == "+---+-"
    assert outcome.report["totals"]["duration_ns"] == 1001 * MS


def test_nanoseconds_count(replay):
    outcome = replay(policy(rule("5mpps", burst=1)), spaced([datagram()] * 6, 101))
    assert outcome.verdicts == "+-+-+-"


def test_a_capture_with_no_packets_sums_to_zero(replay):
    assert replay(ONE_A_SECOND, []).report["totals"] == {
        "packets": 0, "passed": 0, "dropped": 0, "duration_ns": 0}


def test_host_prefixes_make_packets_outbound_under_any_wrapping(replay):
    packets = [ip(HOST, PEER, UDP, udp(1, 2)), ip(HOST6, PEER6, UDP, udp(1, 2))]
    frames = [frame for packet in packets for frame in
              (ether(packet), ether(packet, vlans=[1, 2]), ether(pppoe(packet), vlans=[1]))]
    outcome = replay(policy(allowance(0, direction="out")), at_once(frames + [datagram(OTHER)]),
                     hosts=["192.0.2.0/24", HOST6])
    assert outcome.verdicts == "------+"


@cases("content, cause", {
    "empty": (b"", "empty"),
    "text": (b"12:00:00 IP 192.0.2.1 > 192.0.2.2: UDP\n", "not a pcap or pcapng capture"),
    "gzip": (gzip.compress(pcap(RECORDS)), "compressed"),
    "cut_header": (pcap(RECORDS)[:10], "cut short in its header"),
    "cut_packet": (pcap(RECORDS)[:-1], "cut short at packet 4"),
    "cut_pcapng": (pcapng(RECORDS)[:-1200], "cut short at packet 3"),
    "absurd_length": (pcap(RECORDS) + b"\x7f" * 64, "cannot be read at packet 5"),
    "absurd_time": (pcapng([(2**64 - 1, datagram())]), "packet 1 is dated"),
    "wireless": (pcap(RECORDS, link=105), "link type is 802.11"),
})
def test_a_bad_capture_is_refused_with_its_cause(replay, content, cause):
    done = replay.run(ONE_A_SECOND, replay.save(content, "bad"))
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr.partition("/bad: ")[2]


@cases("name, cause", {"missing": ("nowhere", "No such file"), "folder": (".", "Is a directory")})
def test_an_unreadable_path_is_refused_with_its_cause(replay, name, cause):
    done = replay.run(ONE_A_SECOND, replay.folder / name)
    assert done.returncode == 1 and cause in done.stderr


def test_verdicts_are_a_line_a_packet_from_standard_input(replay):
    records = RECORDS[:2] + at_once([datagram(HOST, PEER), ether(arp_request(PEER, HOST))], SECOND)
    done = replay.run(ONE_A_SECOND, "-", "--verdicts", "--host", HOST, stdin=pcapng(records))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [f"pass 1 0.000000000 in {PEER}",
                                        f"drop 2 0.999000000 in {PEER}",
                                        f"pass 3 1.000000000 out {HOST}",
                                        "pass 4 1.000000000 in -"]


def test_the_summary_has_totals_and_rules(replay):
    limits, capture = policy(rule("1/s", name="resolver")), replay.save(pcap(RECORDS))
    text = replay.run(limits, capture).stdout
    assert "4 packets in 1.500 s: 2 passed, 2 dropped (50.0%)" in text and "resolver" in text
    assert "give --host" in text
    assert "give --host" not in replay.run(limits, capture, "--host", "2001:db8::99").stdout

    report = json.loads(replay.run(limits, capture, "--json").stdout)
    assert report["totals"] == {"packets": 4, "passed": 2, "dropped": 2, "duration_ns": 1500 * MS}
    assert "verdicts" not in report


def test_a_terminal_shows_progress_and_is_left_clean(replay):
    screen, terminal = pty.openpty()
    with subprocess.Popen(replay.command(ONE_A_SECOND, "-"), stdin=subprocess.PIPE, bufsize=0,
                          stdout=subprocess.DEVNULL, stderr=terminal) as process:
        header = pcap([])
        process.stdin.write(header)
        deadline = time.monotonic() + 60
        while not select.select([screen], [], [], 0.02)[0] and time.monotonic() < deadline:
            process.stdin.write(pcap(RECORDS)[len(header):])
    shown = b""
    while select.select([screen], [], [], 0.1)[0]:
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)

    assert process.returncode == 0
    assert b" packets" in shown and shown.endswith(b"\r\x1b[K")
