"""What the tests of challenges share."""

import select
import socket
from pathlib import Path

import pytest

from .answers import Capture
from .packets import SYN, TCP, ether, ip, tcp
from .peers import family_of, send_frames
from .wait import Stopwatch

PORT = 443
FORGED = {4: "10.1.0.7", 6: "2001:db8:a::7"}
CHALLENGE = {"proto": "tcp", "syn": True, "per": "total", "rate": "1/day", "burst": 1,
             "action": "challenge", "exempt": []}

_TYPES = Path("/sys/kernel/btf/vmlinux")
HAS_COOKIES = _TYPES.exists() and b"bpf_sk_assign_tcp_reqsk\0" in _TYPES.read_bytes()
needs_cookies = pytest.mark.skipif(not HAS_COOKIES, reason="cookies need Linux 6.9, with BTF")


def forged_syn(link, family, port=PORT, source_port=4000, **fields):
    return ether(ip(FORGED[family], link.server_ip[family], TCP,
                    tcp(source_port, port, SYN, **fields)))


def spend(link, family, port=PORT):
    """Gives the one SYN that CHALLENGE admits to a forger. weir learns from the host's answer."""
    link.server.sysctl("net.ipv4.tcp_synack_retries", 0)
    capture = Capture(link.client, checksums=False)
    send_frames(link, [forged_syn(link, family, port)])
    capture.next()


def proof_of(weir, port=PORT, proto="tcp"):
    """What `status` says of a port: (proof, why)."""
    rows = {row["port"]: row for row in weir.status()["challenges"] if row["proto"] == proto}
    row = rows.get(port, rows[None])
    return row["proof"], row["why"]


def connect_all(host, address, count, patience_s=10):
    """Opens connections at once. Returns, for each that opened, how many SYNs it took."""
    pending, tries, watch = [], [], Stopwatch()
    for _ in range(count):
        pending.append(host.socket(family_of(address[0]), socket.SOCK_STREAM))
        pending[-1].setblocking(False)
        pending[-1].connect_ex(address)
    while pending and watch.seconds < patience_s:
        for caller in select.select([], pending, [], 0.05)[1]:
            pending.remove(caller)
            if not caller.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                tries.append(1 + retransmissions(caller))
    return tries


def tcp_info(connection):
    return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)


def retransmissions(connection):
    return int.from_bytes(tcp_info(connection)[100:104], "little")
