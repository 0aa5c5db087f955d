"""The host stays on its network, and its fragments arrive whole, whatever the limits."""

import pytest

from lab.packets import UDP, ether, fragments, udp
from lab.peers import (drain, introduce, receive, send_frames, tcp_connection, transfer,
                       udp_socket)
from lab.wait import wait_for

PORT = 5000

# Policies under which nothing that a rule or a list can refuse gets in.
CLOSED = {
    "empty-buckets": ([{"rate": 0, "exempt": []}], {}),
    "empty-total": ([{"rate": 0, "per": "total", "exempt": []}], {}),
    "deny-all": ([{"rate": "1/s"}], {"deny": ["0.0.0.0/0", "::/0"]}),
}


def test_large_datagram_under_the_limit_arrives_whole(weir, link, mode, family):
    introduce(link)
    # Read as ports, the payload of each later fragment would be 53 to 53.
    datagram = b"\0\x35" * 2000
    weir.start({"proto": "udp", "port": PORT, "rate": "1/hour", "burst": 3},
               {"name": "dns", "proto": "udp", "port": 53, "rate": 0}, mode=mode)
    receiver = udp_socket(link.server, link.server_ip[family], PORT)
    sender = udp_socket(link.client, link.client_ip[family])
    sender.sendto(datagram, receiver.getsockname())
    assert receive(receiver, 1) == [datagram]
    assert weir.counts() == (3, 0)

    sender.sendto(datagram, receiver.getsockname())
    assert weir.judged(6) == (3, 3)
    assert drain(receiver) == []
    assert weir.counts("dns") == (0, 0)


def test_fragments_in_reverse_order_still_arrive(weir, link, mode, family):
    datagram = b"\0\x35" * 2000
    weir.start({"proto": "udp", "port": 53, "rate": 0}, mode=mode)
    receiver = udp_socket(link.server, link.server_ip[family], PORT)
    pieces = fragments(link.client_ip[family], link.server_ip[family], UDP,
                       udp(1000, PORT, datagram))
    send_frames(link, [ether(piece) for piece in reversed(pieces)])
    assert receive(receiver, 1) == [datagram]


@pytest.mark.parametrize("policy", CLOSED)
def test_neighbours_resolve_when_all_else_is_refused(weir, link, mode, policy):
    rules, lists = CLOSED[policy]
    weir.run("--force", "-c", weir.write_policy(*rules, mode=mode, **lists))
    for family in 4, 6:
        server = udp_socket(link.server, link.server_ip[family], PORT)
        client = udp_socket(link.client, link.client_ip[family], PORT)
        for host in link.server, link.client:
            host.run("ip neighbour flush dev eth0")
        server.sendto(b"resolved", client.getsockname())
        assert client.recv(100) == b"resolved"

        for host in link.server, link.client:
            host.run("ip neighbour flush dev eth0")
        refused_before = refused(weir)
        client.sendto(b"refused", server.getsockname())
        wait_for(lambda: refused(weir) > refused_before, "the datagram to reach the server")
        assert "REACHABLE" in link.client.run(f"ip neighbour show {link.server_ip[family]}")
        assert drain(server) == []
    assert weir.status()["other"]["essential"]["packets"] >= 2


def refused(weir):
    status = weir.status()
    return status["other"]["denied"]["packets"] + status["rules"][0]["limited"]["packets"]


def test_neighbours_resolve_when_all_output_is_refused(weir, link, family):
    weir.start({"direction": "out", "rate": 0})
    server = udp_socket(link.server, link.server_ip[family], PORT)
    udp_socket(link.client, link.client_ip[family]).sendto(b"resolved", server.getsockname())
    assert server.recv(100) == b"resolved"


def test_path_mtu_discovery_works_with_every_bucket_empty(lab, weir, link, mode, family):
    router = link.client
    beyond = lab.link(client=router, number=1)
    far, far_ip = beyond.server, beyond.server_ip[family]
    router.sysctl("net.ipv4.ip_forward", 1)
    router.sysctl("net.ipv6.conf.all.forwarding", 1)
    # Only the router knows that the way is narrow, so the handshake cannot tell.
    router.run(f"ip route add {far_ip} dev eth1 mtu lock 1300")
    link.route_strangers()
    beyond.route_strangers()
    weir.start({"rate": 0}, {"name": "cap", "per": "total", "rate": 0}, mode=mode)

    caller, listener = tcp_connection(link.server, far, far_ip)
    assert transfer(caller, listener, limit_bytes=200_000, limit_s=10)[0] == 200_000
    assert "mtu 1300" in link.server.run(f"ip route get {far_ip}")
