"""`exempt: established` and `known` take real clients round a cap, and no forger."""

import contextlib
import signal
import socket
from types import SimpleNamespace

import pytest

from lab.flood import SPOOFED
from lab.packets import ACK, ETH_IPV4, FIN, PSH, RST, SYN, TCP, UDP, address, ether, ip, tcp, udp
from lab.peers import connects, introduce, tcp_connection, tcp_listener, transfer
from lab.wait import wait_for

# Once a flood has drained it, only exempt packets pass.
CAP = {"proto": "tcp", "per": "total", "rate": "1/hour", "burst": 300}
SIZE = 1 << 20


@pytest.fixture(params=["local", "forwarded"])
def service(request, lab, link):
    """Where the listeners are: on weir's host, or on one behind it."""
    introduce(link)
    link.route_strangers()
    if request.param == "local":
        return SimpleNamespace(host=link.server, ip=link.server_ip)
    behind = lab.router(link)
    introduce(behind)
    return SimpleNamespace(host=behind.client, ip=behind.client_ip)


@contextlib.contextmanager
def cap_drained(lab, link, weir, target):
    with lab.flooding(link, proto="syn", port=443, to=target, **SPOOFED):
        wait_for(lambda: weir.counts()[1] > 100, "the flood to drain the cap")
        yield


def moves(sender, receiver, size=SIZE):
    return transfer(sender, receiver, limit_bytes=size, limit_s=5)[0] == size


def test_open_connections_go_round_the_cap(lab, link, weir, service, mode):
    weir.start({**CAP, "exempt": "established"}, mode=mode)
    connections = [tcp_connection(link.client, service.host, service.ip[family], 80)
                   for family in (4, 6)]
    listener = tcp_listener(service.host, service.ip[4])
    with cap_drained(lab, link, weir, service.ip[4]):
        for client, server in connections:
            assert moves(client, server) and moves(server, client)
        assert not connects(link.client, listener.getsockname(), patience_s=0.05)
    assert weir.rule()["exempt"]["bytes"] > 2 * SIZE


def test_connections_from_before_weir_started_go_round_the_cap(lab, link, weir, service):
    kinds = ["busy upload", "busy download", "idle download"]
    if service.host is link.server:
        # Behind a router, nothing shows that an idle upload is real until some of it gets through.
        kinds.append("idle upload")
    streams = {}
    for port, kind in enumerate(kinds, 80):
        for family in 4, 6:
            ends = tcp_connection(link.client, service.host, service.ip[family], port)
            streams[kind, family] = ends if "upload" in kind else ends[::-1]

    weir.start({**CAP, "exempt": "established"})
    for (kind, _), ends in streams.items():
        assert "idle" in kind or moves(*ends, size=50_000), kind
    with cap_drained(lab, link, weir, service.ip[4]):
        assert [name for name, ends in streams.items() if not moves(*ends)] == []


def test_returning_client_connects_and_a_new_one_does_not(lab, link, weir, service):
    newcomer = "198.18.0.3"
    link.client.run(f"ip address add {newcomer}/24 dev eth0")
    weir.start({**CAP, "exempt": ["established", "known"]})
    listeners = [tcp_listener(service.host, service.ip[family]) for family in (4, 6)]
    doors = [listener.getsockname()[:2] for listener in listeners]
    assert all(connects(link.client, door) for door in doors)
    with cap_drained(lab, link, weir, service.ip[4]):
        assert all(connects(link.client, door) for door in doors * 20)
        assert not connects(link.client, doors[0], newcomer, patience_s=0.05)


@pytest.mark.parametrize("ending", ["restart", "reboot"])
def test_known_client_is_remembered(lab, link, weir, ending):
    link.route_strangers()
    weir.start({**CAP, "exempt": "known"})
    with tcp_listener(link.server, link.server_ip[4], 80) as listener:
        assert connects(link.client, listener.getsockname())
        listener.accept()[0].close()
    if ending == "restart":
        weir.restart()
    else:
        weir.reboot(signal.SIGTERM)
    listener = tcp_listener(link.server, link.server_ip[4])
    with cap_drained(lab, link, weir, link.server_ip[4]):
        assert connects(link.client, listener.getsockname())


# What a blind forger sends, as (source port, port, flags, sequence number, data), and the flags of
# the answers that this draws. The listener is on port 443.
FORGERIES = {
    "acks": ([(4000, 443, ACK, 1, b""), (4000, 443, ACK | PSH, 1, b"x")], [RST] * 2),
    "syn_acks": ([(443, 40000, SYN | ACK, 1, b""), (4000, 443, SYN | ACK, 1, b"")], [RST] * 2),
    "source_ports": ([(443, 40000, SYN, 1, b""), (22, 443, SYN, 1, b"")], [RST | ACK, SYN | ACK]),
    "guessed_ack": ([(4000, 443, SYN, 1, b""), (4000, 443, ACK, 2, b"x")], [SYN | ACK, RST]),
    "two_syns": ([(4000, 443, SYN, 1000, b""), (4000, 443, SYN, 900, b"")], [SYN | ACK, ACK]),
    "many_syns": ([(4000, 443, SYN, seq, b"x") for seq in (1000, 900, 10**6, 10**7)],
                  [SYN | ACK, ACK, ACK, ACK]),
    "syn_again_after_a_reset": (
        [(4000, 443, flags, seq, b"") for start in (1000, 2000)
         for flags, seq in ((SYN, start), (SYN, start - 100), (RST, start + 1))],
        [SYN | ACK, ACK] * 2),
}


def answers_to(forged, wire):
    """Yields the flags of each TCP segment for a forged address that crosses the wire."""
    while True:
        packet = wire.recv(2000)
        if packet[9] == TCP and packet[16:20] == address(forged):
            yield packet[33]


def test_forger_earns_no_exemption(link, weir, probe, service):
    # Nothing is dropped, so the listener answers all of it, as when a cap has room.
    weir.start({"rate": 0, "action": "count", "from": "10.0.0.0/8",
                "exempt": ["replies", "established", "known"]},
               {"name": "real", "rate": 0, "action": "count", "exempt": "established"})
    service.host.sysctl("net.ipv4.tcp_invalid_ratelimit", 0)
    listener = tcp_listener(service.host, service.ip[4])
    wire = link.client.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_IPV4))

    for number, (name, (segments, drawn)) in enumerate(FORGERIES.items(), 1):
        forged = f"10.0.0.{number}"

        def frame(proto, message):
            return ether(ip(forged, service.ip[4], proto, message))

        for source_port, port, flags, seq, data in segments:
            probe.deliver([frame(TCP, tcp(source_port, port, flags, data, seq, ack=12345))])
        answers = answers_to(forged, wire)
        assert [next(answers) for _ in drawn] == drawn, name

        probe.deliver([frame(TCP, tcp(source_port, port, flags, seq=2, ack=12345))
                       for source_port, port, *_ in segments for flags in (ACK, FIN | ACK, SYN)]
                      + [frame(UDP, udp(53, 40000))])
        assert weir.rule()["exempt"]["packets"] == 0, name

    assert connects(link.client, listener.getsockname())
    wait_for(lambda: weir.rule("real")["exempt"]["packets"], "a real handshake to earn it")
