"""Finds out what reaches the server from made-up sources, without asking weir."""

import contextlib
import errno
import os
import socket

from .packets import UDP, ether, ip, udp
from .peers import drain, udp_socket

PORT = 5000
TEN = {"proto": "udp", "port": PORT, "rate": "1/hour", "burst": 10}
SOURCE, NEIGHBOUR, STRANGER, SOURCE6 = "10.1.0.7", "10.1.0.8", "10.2.0.9", "2001:db8:a::7"

MARKER_TYPE = 0x88B5
SOL_PACKET, PACKET_QDISC_BYPASS = 263, 20


@contextlib.contextmanager
def _on_one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


class Probe:
    """Frames from one core stay in order, so a last one that is not IP shows that all are in."""

    def __init__(self, link):
        self.link = link
        self.receivers = {}
        self.sender = link.client.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self.sender.setsockopt(SOL_PACKET, PACKET_QDISC_BYPASS, 1)
        self.markers = link.server.socket(socket.AF_PACKET, socket.SOCK_RAW,
                                          socket.htons(MARKER_TYPE))

    def through(self, *sources, port=PORT):
        """Sends a datagram from each source, and returns the sources of those that arrive."""
        if port not in self.receivers:
            self.receivers[port] = udp_socket(self.link.server, "::", port)
        self.deliver(ether(ip(source, self.link.server_ip[6 if ":" in source else 4], UDP,
                              udp(4000, port, source.encode()))) for source in sources)
        return [data.decode() for data in drain(self.receivers[port])]

    def passed(self, source=SOURCE, count=50, port=PORT):
        """How many of `count` datagrams from one source arrive."""
        return len(self.through(*[source] * count, port=port))

    def deliver(self, frames):
        """Sends frames, and returns when the server has dealt with them."""
        with _on_one_core():
            for frame in *frames, ether(bytes(50), ethertype=MARKER_TYPE):
                while not self._send(frame):
                    os.sched_yield()
        self.markers.recv(100)

    def _send(self, frame):
        try:
            return self.sender.sendto(frame, (self.link.device, 0))
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            return 0
