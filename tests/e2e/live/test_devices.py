"""Bonds, VLAN devices, WireGuard, and kernels without tcx. scripts/vm-test has them all."""

import os
import re

import pytest

from lab.challenges import CHALLENGE, connect_all
from lab.hosts import add_device
from lab.packets import DESTINATION_MAC, SOURCE_MAC, UDP, dns_query, ether, ip, udp
from lab.peers import drain, receive, tcp_listener, udp_socket
from lab.probe import NEIGHBOUR, PORT, SOURCE, TEN, Probe
from lab.wait import wait_for

pytestmark = pytest.mark.vm

WIREGUARD_PORT = 51820
TUNNEL_SERVER, TUNNEL_CLIENT = "198.18.9.1", "198.18.9.2"


def move_address(link, device):
    address = f"{link.server_ip[4]}/24"
    link.server.ip(f"address delete {address} dev eth0", f"address add {address} dev {device}",
                   f"link set {device} up", f"link show {device}")


def datagram(link, source, source_port=4000, port=PORT, **framing):
    return ether(ip(source, link.server_ip[4], UDP, udp(source_port, port, b"data")), **framing)


def attached(weir):
    return {each["name"]: each["mode"] for each in weir.status()["interfaces"]}


def test_client_on_a_vlan_meets_a_challenge(weir, link, mode):
    for number, host in enumerate((link.server, link.client), 1):
        add_device(host, "link eth0 name v type vlan id 7")
        host.ip("link set v up", f"address add 198.18.7.{number}/24 dev v")
    tcp_listener(link.server, "::", 53)
    udp_socket(link.server, "::", 53)
    weir.start(CHALLENGE, {"name": "dns", "proto": "udp", "rate": 0, "action": "challenge"},
               mode=mode)
    assert len(connect_all(link.client, ("198.18.7.1", 53), 2)) == 2
    assert weir.rule()["proven"] == 1

    resolver = udp_socket(link.client, "198.18.7.2")
    resolver.sendto(dns_query(), ("198.18.7.1", 53))
    assert resolver.recv(512) == dns_query(flags=0x8300)


def test_kernel_without_tcx_gets_clsact_through_a_crash_and_a_change(weir, link, probe):
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 6):
        pytest.skip("this kernel has tcx; scripts/vm-test's has not")

    def filters():
        return [len(link.server.tc_filters("eth0", side)) for side in ("ingress", "egress")]

    weir.start(TEN, mode="tc")
    assert weir.status()["interfaces"][0]["hook"] == "clsact"
    assert probe.passed(count=4) == 4
    weir.process.kill()
    assert probe.passed() == 6
    weir.restart()
    assert probe.passed() == 0
    weir.command("ban", NEIGHBOUR)  # which needs other programs
    assert probe.through(SOURCE, NEIGHBOUR, "10.1.0.9") == ["10.1.0.9"]
    assert weir.counts() == (11, 95)
    assert filters() == [1, 1]
    weir.command("detach")
    assert filters() == [0, 0] and not weir.pins.exists()
    assert probe.passed() == 50


class Bond:
    """The server's bond0, which takes turns over eth0 and eth1. The client's ends stay apart."""

    def __init__(self, lab, link):
        add_device(link.server, f"bond0 address {DESTINATION_MAC} type bond mode balance-rr")
        self.link = link
        self.members = [link, lab.link(link.server, link.client, number=1)]
        for member in self.members:
            link.server.ip(f"link set {member.device} down",
                           f"link set {member.device} master bond0")
        move_address(link, "bond0")
        link.server.ip(f"neighbour add {link.client_ip[4]} lladdr {SOURCE_MAC} dev bond0")
        link.client.ip("link show eth0", "link show eth1")
        self.probes = [Probe(member) for member in self.members]

    def through_each(self, receiver, frames):
        """How many of the frames arrive through one member, and then through the other."""
        counts = []
        for probe in self.probes:
            drain(probe.markers)  # it has heard the other probe's too
            probe.deliver(frames)
            counts.append(len(drain(receiver)))
        return counts


@pytest.mark.parametrize("listed, mode", [("eth0 eth1", "native"), ("eth0 eth1", "tc"),
                                          ("bond0", "native"), ("bond0", "tc")])
def test_bond_has_one_allowance_and_takes_replies_through_either_member(lab, link, weir, listed,
                                                                        mode):
    bond, client = Bond(lab, link), link.client_ip[4]
    weir.start({"proto": "udp", "rate": "1/hour", "burst": 10}, interfaces=listed.split(),
               mode=mode)
    assert attached(weir) == {"eth0": mode, "eth1": mode}
    receiver = udp_socket(link.server, link.server_ip[4], PORT)
    assert bond.through_each(receiver, [datagram(link, client)] * 7) == [7, 3]

    asker = udp_socket(link.server, link.server_ip[4])
    asker.sendto(b"question", (client, 53))
    answer = datagram(link, client, 53, asker.getsockname()[1])
    assert bond.through_each(asker, [answer] * 20) == [20, 20]
    assert weir.counts() == (50, 4)


def test_empty_bond_takes_any_member_and_is_limited_at_those_that_it_has(lab, link, weir):
    add_device(link.server, f"bond0 address {DESTINATION_MAC} type bond mode balance-rr")
    weir.start({**TEN, "interface": "bond0"}, interfaces=["bond0"], mode="auto")
    assert attached(weir) == {} and "no members" in weir.status()["skipped"][0]["reason"]
    link.server.ip("link add plain type dummy", "link set plain master bond0", "link set eth0 down",
                   "link set eth0 master bond0")
    move_address(link, "bond0")
    link.client.ip("link show eth0")
    wait_for(lambda: attached(weir) == {"eth0": "tc", "plain": "tc"}, "weir to be on the members")
    assert Probe(link).passed() == 10

    link.server.ip("link set plain nomaster")
    wait_for(lambda: list(attached(weir)) == ["eth0"], "weir to leave a former member")


@pytest.mark.parametrize("listed, mode, tagged, untagged", [
    ("eth0 eth0.100", "native", 10, 0),
    ("eth0 eth0.100", "tc", 10, 0),
    ("eth0.100", "auto", 10, 50),
])
def test_vlan_packet_is_charged_once(link, weir, probe, listed, mode, tagged, untagged):
    add_device(link.server, "link eth0 name eth0.100 type vlan id 100")
    move_address(link, "eth0.100")
    weir.start(TEN, interfaces=listed.split(), mode=mode)
    assert list(attached(weir)) == listed.split()[:1]
    assert [each["name"] for each in weir.status()["skipped"]] == listed.split()[1:]
    receiver = udp_socket(link.server, link.server_ip[4], PORT)
    probe.deliver([datagram(link, SOURCE, vlans=[100])] * 50)
    assert len(drain(receiver)) == tagged
    assert weir.counts() == (10, 40)
    probe.deliver([datagram(link, SOURCE)] * 50)
    assert len(drain(receiver)) == untagged


@pytest.fixture
def tunnel(link, tmp_path):
    """wg0 on both hosts. Returns a socket of the client's, connected to one of the server's."""
    public = {}
    for host in link.server, link.client:
        add_device(host, "wg0 type wireguard")
        key = tmp_path / f"{host.name}.key"
        key.write_text(host.run("wg genkey"))
        host.run(f"wg set wg0 private-key {key} listen-port {WIREGUARD_PORT}")
        public[host] = host.run("wg show wg0 public-key").strip()
    link.server.run(f"wg set wg0 peer {public[link.client]} allowed-ips {TUNNEL_CLIENT}")
    link.client.run(f"wg set wg0 peer {public[link.server]} allowed-ips {TUNNEL_SERVER} "
                    f"endpoint {link.server_ip[4]}:{WIREGUARD_PORT}")
    for host, address in (link.server, TUNNEL_SERVER), (link.client, TUNNEL_CLIENT):
        host.ip(f"address add {address}/24 dev wg0", "link set wg0 up")
    client = udp_socket(link.client, TUNNEL_CLIENT)
    client.connect((TUNNEL_SERVER, PORT))
    return client, udp_socket(link.server, TUNNEL_SERVER, PORT)


def test_limits_work_inside_wireguard(weir, tunnel):
    client, server = tunnel
    weir.start(TEN, interfaces=["wg0"])
    assert attached(weir) == {"wg0": "tc"}
    for _ in range(50):
        client.send(bytes(72))
    assert weir.judged(50) == (10, 40)
    assert weir.counts(unit="bytes") == (10 * 100, 40 * 100)
    assert len(receive(server, 10)) == 10


def test_client_that_wireguard_answers_stays_limited(weir, tunnel):
    client, server = tunnel
    weir.start({"proto": "udp", "rate": "1/hour", "burst": 10})
    for _ in range(5):
        client.send(b"ask")
        server.sendto(*server.recvfrom(100))
        assert client.recv(100) == b"ask"
    for _ in range(95):
        client.send(b"ask again")
    # The handshake is one more.
    assert weir.judged(101)[0] == 10
    assert weir.rule()["exempt"]["packets"] == 0
    assert len(receive(server, 4)) == 4
