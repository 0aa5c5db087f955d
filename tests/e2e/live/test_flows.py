"""The connection tracker with real sockets: where flows begin, where they end, and their room."""

import socket

import pytest

from lab.flood import SPOOFED
from lab.packets import ACK, ICMPV6, SYN, TCP, UDP, address, ether, icmpv6, ip, tcp, udp
from lab.peers import drain, introduce, receive, tcp_connection, tcp_listener, transfer, udp_socket
from lab.wait import Stopwatch, wait_for

NO_UDP = {"proto": "udp", "rate": 0}
SILENCE = ("nft 'table inet quiet { chain c { type filter hook output priority 0; "
           "icmp type destination-unreachable drop; "
           "icmpv6 type destination-unreachable drop; }; }'")


@pytest.fixture
def link(lab):
    made = lab.link()
    introduce(made)
    return made


def from_peer(link, family, source_port, port, count):
    return [ether(ip(link.client_ip[family], link.server_ip[family], UDP,
                     udp(source_port, port)))] * count


def test_exemption_ends_with_the_socket_though_no_error_leaves(weir, link, probe, mode, family):
    link.server.run(SILENCE)
    weir.start(NO_UDP, mode=mode)
    with udp_socket(link.server, link.server_ip[family]) as asker:
        asker.sendto(b"query", (link.client_ip[family], 53))
        flood = from_peer(link, family, 53, asker.getsockname()[1], 500)
        probe.deliver(flood[:5])
        assert len(drain(asker)) == 5
    probe.deliver(flood)
    passed, limited = weir.counts()
    assert passed - 5 <= 64 and passed + limited == 505


def test_exemption_of_a_host_behind_ends_with_its_error(lab, weir, link, probe):
    behind = lab.router(link)
    introduce(behind)
    weir.start(NO_UDP)
    with udp_socket(behind.client, behind.client_ip[4]) as asker:
        peer = udp_socket(link.client, link.client_ip[4], 53)
        asker.sendto(b"query", peer.getsockname())
        peer.sendto(*peer.recvfrom(100))
        assert asker.recv(100) == b"query"
        asked = asker.getsockname()
    wait_for(lambda: peer.sendto(b"flood", asked) and weir.counts()[1], "the flow to end")
    passed, _ = weir.counts()
    probe.deliver([ether(ip(link.client_ip[4], asked[0], UDP, udp(53, asked[1])))] * 100)
    assert weir.counts()[0] == passed


@pytest.mark.parametrize("on_device", [False, True], ids=["plain", "bound to the device"])
def test_one_way_stream_stays_open_while_its_socket_does(weir, link, probe, on_device):
    weir.start(NO_UDP)
    listener = udp_socket(link.server, link.server_ip[4])
    if on_device:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
    listener.sendto(b"play", (link.client_ip[4], 5004))
    watch = Stopwatch()
    # A request that nothing renews counts as open for 4 s.
    while watch.seconds < 5:
        probe.deliver(from_peer(link, 4, 5004, listener.getsockname()[1], 1))
        open_flows = wait_for(lambda: weir.status()["tracker"]["flows"]["used"], "an open flow")
    assert (open_flows, weir.counts()[1]) == (1, 0)


@pytest.mark.parametrize("kind", ["connected", "unconnected", "forwarded"])
def test_udp_download_from_before_weir_started_is_spared(lab, weir, link, family, kind):
    host, own = link.server, link.server_ip
    if kind == "forwarded":
        behind = lab.router(link)
        introduce(behind)
        host, own = behind.client, behind.client_ip
        link.server.run("nft 'table inet t { chain c { type filter hook forward priority 0; "
                        "ct state established accept; }; }'")
    source = udp_socket(link.client, link.client_ip[family], 40443)
    client = udp_socket(host, own[family])
    if kind == "connected":
        client.connect(source.getsockname())
    client.sendto(b"get", source.getsockname())
    source.sendto(*source.recvfrom(100))
    client.recv(100)

    weir.start({"proto": "udp", "rate": "1/hour", "burst": 1})
    source.sendto(b"data", client.getsockname())
    client.recv(100)
    if kind == "unconnected":
        client.sendto(b"ack", source.getsockname())
    for _ in range(50):
        source.sendto(b"data", client.getsockname())
    assert len(receive(client, 50)) == 50


def test_answers_may_return_by_another_interface(lab, weir, link, mode, tmp_path):
    other = lab.link(server=link.server, client=link.client, number=1)
    introduce(other)
    link.client.run(f"ip route add {link.server_ip[4]} via {other.server_ip[4]}")
    (tmp_path / "deny").write_text(link.client_ip[4])
    weir.start({"rate": 0, "except_port": "tcp/443"}, interfaces=["eth0", "eth1"], mode=mode,
               deny_files=[str(tmp_path / "deny")])
    peer = udp_socket(link.client, link.client_ip[4], 53)
    asker = udp_socket(link.server, link.server_ip[4])
    asker.sendto(b"query", peer.getsockname())
    peer.sendto(*peer.recvfrom(100))
    assert asker.recv(100) == b"query"

    weir.apply({"port": 443, "tcp_flags": "no-syn", "rate": 0, "exempt": "established"},
               interfaces=["eth0", "eth1"], mode=mode)
    caller = link.client.socket(socket.AF_INET, socket.SOCK_STREAM)
    caller.bind((link.client_ip[4], 0))
    listener = tcp_listener(link.server, link.server_ip[4])
    caller.connect(listener.getsockname())
    with listener.accept()[0] as accepted:
        assert transfer(caller, accepted, limit_bytes=100_000)[0] == 100_000
    assert weir.counts()[1] == 0


def test_packets_that_a_router_forwards_inwards_vouch_for_nobody_outside(lab, weir, link, probe):
    behind = lab.router(link)
    introduce(behind)
    behind.client.run("nft 'table ip t { chain c { type filter hook input priority 0; "
                      "policy drop; }; }'")
    inside, forged = behind.client_ip[4], "10.0.0.1"
    weir.start({"rate": 0, "action": "count", "interface": "eth0",
                "exempt": ["replies", "established", "known"]}, interfaces=["eth0", "eth1"])
    for port, (flags, data) in enumerate([(SYN, b""), (SYN | ACK, b""), (ACK, b"x")], 40000):
        probe.deliver([ether(ip(forged, inside, TCP, tcp(port, 443, flags, data, seq=7)))])
        probe.deliver([ether(ip(inside, forged, TCP, tcp(443, port, ACK, ack=8)))] * 3)
    assert weir.counts() == (0, 12)
    assert weir.status()["tracker"]["known"]["used"] == 0

    weir.apply({"rate": "1000/s"}, interfaces=["eth0", "eth1"], max_flows=100)
    lab.flood(link, proto="syn", to=inside, count=12_000, **SPOOFED)
    assert weir.status()["degraded"] == []


def test_status_shows_the_room_and_is_degraded_when_open_flows_lose_it(weir, link):
    weir.start({"rate": "1000/s", "exempt": ["replies", "known"]})
    held = tcp_connection(link.client, link.server, link.server_ip[4])
    assert transfer(*held, limit_bytes=1)[0] == 1
    assert weir.status()["tracker"] == {"flows": {"capacity": 100_000, "used": 1, "evictions": 0},
                                        "known": {"capacity": 500_000, "used": 1, "evictions": 0}}
    assert "known clients" in weir.command("status").stdout

    weir.apply({"rate": "1000/s", "exempt": ["replies", "known"]}, max_flows=100)
    assert weir.status()["degraded"] == []
    asker = udp_socket(link.server, link.server_ip[4])
    link.client.run(SILENCE)
    for port in range(1, 20_000):
        asker.sendto(b"query", (link.client_ip[4], port))
    status = weir.status()
    assert status["tracker"]["flows"]["evictions"] and status["tracker"]["known"]["used"] == 1
    assert status["degraded"] == [
        "open flows have lost their exemptions for want of room; raise max-flows from 100"]

    weir.apply({"rate": "1000/s", "exempt": ["replies", "known"]})
    assert weir.status()["degraded"] == []


def test_neighbour_from_before_weir_started_resolves_under_forged_solicitations(weir, link, probe):
    def solicitation(source):
        return ether(ip(source, link.server_ip[6], ICMPV6, icmpv6(135, data=address("fe80::bad")),
                        ttl=255))

    weir.start({"rate": 0, "per": "total"})
    flood = [solicitation(f"fe80::1:{number:x}") for number in range(4000)]
    watch = Stopwatch()
    probe.deliver(flood)
    passed = weir.status()["other"]["essential"]["packets"]
    assert passed <= 1010 + 500 * watch.seconds

    # The flood has spent its total again just before each of the neighbour's.
    named = {"name": "near", "from": link.client_ip[6], "rate": 0, "action": "count"}
    weir.apply({"rate": 0, "per": "total"}, named)
    probe.deliver(flood + [frame for number in range(50) for frame in (
        *flood[number::50], solicitation(link.client_ip[6]))])
    assert weir.counts("near") == (0, 0)
