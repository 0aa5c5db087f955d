"""Captures that kept only the start of each packet."""

import struct

import pytest

from lab.packets import UDP, ether, ip, pcap, pcapng, udp

from .traffic import HOST, HOST6, PEER, PEER6

LIMIT = {"name": "r", "rate": "1/hour", "burst": 3}
BY_ADDRESS, BY_PORT = {"rules": [LIMIT]}, {"rules": [{**LIMIT, "proto": "udp", "port": 53}]}
START_NS = 1_700_000_000 * 10**9


def records(count, family=4):
    peer, host = {4: (PEER, HOST), 6: (PEER6, HOST6)}[family]
    return [(START_NS, ether(ip(peer, host, UDP, udp(4000, 53, bytes(200)))))] * count


@pytest.mark.parametrize("family, snap, cause", [
    (4, 20, "addresses"), (4, 34, "ports"), (4, 36, "ports"),
    (6, 34, "addresses"), (6, 54, "ports"),
])
def test_capture_cut_before_what_a_rule_matches_is_refused(replay, family, snap, cause):
    done = replay.run(BY_PORT, replay.save(pcap(records(10, family), snap=snap)))
    assert done.returncode == 1 and "dropped" not in done.stdout
    assert f"10 of 10 packets were cut off before their {cause}" in done.stderr
    assert "snap length" in done.stderr


@pytest.mark.parametrize("policy, family, snap", [
    (BY_ADDRESS, 4, 34), (BY_ADDRESS, 6, 54), (BY_PORT, 4, 42), (BY_PORT, 6, 62),
])
def test_capture_that_kept_what_the_rules_match_is_judged(replay, policy, family, snap):
    assert replay(policy, records(5, family), snap=snap).verdicts == "+++--"


def test_a_few_cut_packets_get_a_warning(replay):
    done = replay.run(BY_PORT, replay.save(pcapng(records(9)) + pcapng(records(1), snap=34)))
    assert done.returncode == 0 and "6 dropped" in done.stdout
    assert "warning" in done.stderr and "1 of 10" in done.stderr


def blocks(capture):
    while capture:
        [size] = struct.unpack_from("<I", capture, 4)
        yield capture[:size]
        capture = capture[size:]


@pytest.mark.parametrize("snaps", [(96, 262144), (262144, 96), (0, 96)])
def test_pcapng_whose_interfaces_differ_in_snap_length_is_read(replay, snaps):
    (section, first, *on_first), (_, second, *packets) = (
        blocks(pcapng(records(3), snap=snap or 262144)) for snap in snaps)
    first = first[:12] + struct.pack("<I", snaps[0]) + first[16:]
    on_second = [block[:8] + struct.pack("<I", 1) + block[12:] for block in packets]
    capture = b"".join([section, first, second, *on_first, *on_second])
    assert replay.file(BY_PORT, replay.save(capture)).verdicts == "+++---"
    assert "3 dropped" in replay.run(BY_PORT, "-", stdin=capture).stdout
