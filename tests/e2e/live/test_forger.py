"""The promises of docs/packet-path.md, against a seeded forger who never hears the host's answers.

Nothing is dropped, so a real kernel answers all of it. WEIR_FORGER_SEEDS=50 searches longer.
"""

import os
import random

import pytest

from lab import packets as wire
from lab.packets import ACK, ESP, FIN, GRE, ICMP, ICMPV6, PSH, RST, SYN, TCP, UDP, ether, ip
from lab.peers import EchoServer, introduce, tcp_connection, tcp_listener, transfer, udp_socket
from lab.wait import Stopwatch

SEEDS = int(os.environ.get("WEIR_FORGER_SEEDS", 1))
EXEMPTIONS = ["replies", "established", "known", "ongoing"]
FORGED = {4: ["10.0.0.1", "10.0.0.2"], 6: ["2001:db8:f::1", "64:ff9b::a00:1"]}
LISTENERS, SILENT, ANSWERING = [443, 40443], [5000, 45000], [53, 27015, 51820]
PORTS = [22, 53, 123, 443, 1024, 4000, 40000, 65535]
FLAGS = [SYN, SYN, ACK, ACK | PSH, SYN | ACK, RST, RST | ACK, FIN | ACK, 0, SYN | FIN, 0xFF]
NUMBERS = [0, 1, 2, 1000, 1001, 2**31, 2**32 - 1]


class Forger:
    """Its pools are small, so that it comes back to the same flows again and again."""

    def __init__(self, seed, target, own_ports):
        self.rng, self.target = random.Random(seed), target
        self.ports = LISTENERS + SILENT + ANSWERING + own_ports + [9, 123, 60000]

    def transport(self, source_port, port):
        rng = self.rng
        if rng.random() < 0.5:
            return TCP, wire.tcp(source_port, port, rng.choice(FLAGS), bytes(rng.choice([0, 900])),
                                 rng.choice(NUMBERS), rng.choice(NUMBERS))
        return UDP, wire.udp(source_port, port, bytes([rng.choice([0x23, 0x24])]) + bytes(47))

    def message(self, source, target):
        rng, is_ipv6 = self.rng, ":" in source
        ports, choice = (rng.choice(PORTS), rng.choice(self.ports)), rng.random()
        icmp = (ICMPV6, wire.icmpv6) if is_ipv6 else (ICMP, wire.icmp)
        if choice < 0.15:
            quoted = ip(target, source, *self.transport(*ports[::-1]))[:80]
            kind = rng.choice([1, 2, 3, 4] if is_ipv6 else [3, 11, 12])
            return icmp[0], icmp[1](kind, rng.randrange(5), quoted, seq=1400)
        if choice < 0.25:
            return icmp[0], icmp[1](rng.choice([128, 129] if is_ipv6 else [8, 0]), ident=7)
        if choice < 0.3:
            return rng.choice([ESP, GRE, 4]), bytes(40)
        return self.transport(*ports)

    def frames(self, count):
        for _ in range(count):
            family = self.rng.choice([4, 6])
            source, target = self.rng.choice(FORGED[family]), self.target[family]
            message = self.message(source, target)
            packets = [ip(source, target, *message)]
            if self.rng.random() < 0.15:
                packets = wire.fragments(source, target, *message, size=32,
                                         ident=self.rng.randrange(2**16))
                self.rng.shuffle(packets)
            yield from map(ether, packets)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("place", ["local", "forwarded", "forwarded, both listed"])
def test_forger_earns_only_ongoing_and_only_from_a_service_that_answers(lab, link, weir, probe,
                                                                        place, seed):
    introduce(link)
    link.route_strangers()
    host, target = link.server, link.server_ip
    if place != "local":
        behind = lab.router(link)
        introduce(behind)
        host, target = behind.client, behind.client_ip
    for name in "tcp_invalid_ratelimit", "icmp_ratelimit":
        host.sysctl(f"net.ipv4.{name}", 0)
    dry = {"rate": 0, "action": "count", "from": FORGED[4] + FORGED[6], "interface": "eth0"}
    answering = [f"udp/{port}" for port in ANSWERING]
    weir.start(*({**dry, "name": word, "exempt": word} for word in EXEMPTIONS[:3]),
               {**dry, "name": "ongoing", "exempt": "ongoing", "except_port": answering,
                "except_proto": "icmp"},
               {**dry, "name": "patient", "exempt": "ongoing"},
               interfaces=["eth0", "eth1"] if "both" in place else ["eth0"])
    own_ports = []
    for address in target.values():
        for port in LISTENERS:
            tcp_listener(host, address, port)
        for port in SILENT:
            udp_socket(host, address, port)
        for port in ANSWERING:
            EchoServer(host, address, port)
    # The host has real flows too, whose ports the forger knows.
    for family, peer in link.client_ip.items():
        caller, called = tcp_connection(host, link.client, peer, 80)
        transfer(called, caller, limit_bytes=1)
        asker = udp_socket(host, target[family])
        asker.sendto(b"query", (peer, 53))
        own_ports += [caller.getsockname()[1], asker.getsockname()[1]]

    forger, watch = Forger(seed, target, own_ports), Stopwatch()
    while watch.seconds < 4 or not weir.rule("patient")["exempt"]["packets"]:
        probe.deliver(list(forger.frames(2000)))
        assert watch.seconds < 60
    assert {word: weir.rule(word)["exempt"]["packets"] for word in EXEMPTIONS} \
        == dict.fromkeys(EXEMPTIONS, 0)
