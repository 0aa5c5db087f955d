"""Runs of packets or connections from one source, and how many of them get past the filters."""

import itertools
import socket

from lab import packets
from lab.peers import drain, tcp_listener
from lab.probe import Probe

SERVER, SERVER_ALIAS, SERVER6 = "198.18.0.1", "198.18.0.9", "2001:db8:0::1"

_client_ports = itertools.cycle(range(20000, 30000))


class Volley:
    """Transport messages from one source."""

    def __init__(self, source, proto, messages, to=None):
        self.family = socket.AF_INET6 if ":" in source else socket.AF_INET
        self.proto = proto
        to = to or (SERVER6 if ":" in source else SERVER)
        self.frames = [packets.ether(packets.ip(source, to, proto, each)) for each in messages]


def datagrams(source, port, count=20, data=b"", source_port=4000, to=None):
    return Volley(source, packets.UDP, [packets.udp(source_port, port, data)] * count, to)


def syns(source, port, count=20):
    return Volley(source, packets.TCP,
                  [packets.tcp(next(_client_ports), port, packets.SYN) for _ in range(count)])


def icmp(source, kind, count=20):
    return Volley(source, packets.ICMP, [packets.icmp(kind, seq=seq) for seq in range(count)])


class Target:
    """The server of a new link. Raw sockets hear what has passed XDP, tc and the input chain."""

    def __init__(self, lab):
        self.link = lab.link()
        self.host = self.link.server
        self.host.ip(f"address add {SERVER_ALIAS}/24 dev eth0")
        self.probe = Probe(self.link)

    def passed(self, volley):
        with self.host.socket(volley.family, socket.SOCK_RAW, volley.proto) as receiver:
            self.probe.deliver(volley.frames)
            return len(drain(receiver))

    def connected(self, sources, port, tries):
        """How many connections each source can open and hold, one source after another."""
        caller = self.link.client
        caller.ip(*(f"address add {source}/32 dev eth0" for source in sources))
        self.link.route_strangers()
        tcp_listener(self.host, SERVER, port)

        def opens(source):
            calling = caller.socket(socket.AF_INET, socket.SOCK_STREAM)
            calling.bind((source, 0))
            try:
                calling.connect((SERVER, port))
            except ConnectionRefusedError:
                return False
            return True

        return [sum(opens(source) for _ in range(tries)) for source in sources]
