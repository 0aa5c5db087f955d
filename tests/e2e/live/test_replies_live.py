"""A packet limit spares what this host asked for, and nothing that only looks like it."""

import pytest

from lab.packets import ACK, RST, SYN, TCP, UDP, ether, ip, tcp, udp
from lab.peers import EchoServer, introduce, send_frames, tcp_connection, transfer, udp_socket
from lab.wait import Stopwatch

TEN = {"rate": "1/hour", "burst": 10}


@pytest.fixture
def link(lab):
    made = lab.link()
    introduce(made)
    return made


def test_own_download_is_never_limited(weir, link, mode, family):
    weir.start({"rate": "100/s"}, mode=mode)
    caller, listener = tcp_connection(link.server, link.client, link.client_ip[family])
    assert transfer(listener, caller, limit_bytes=20 << 20)[0] == 20 << 20
    rule = weir.rule()
    assert rule["limited"]["packets"] == 0
    assert rule["exempt"]["bytes"] > 20 << 20


def test_own_dns_queries_are_all_answered(weir, link, mode, family):
    weir.start({"rate": "100/s"}, mode=mode)
    resolver = EchoServer(link.client, link.client_ip[family], 53)
    for number in range(300):
        with udp_socket(link.server, link.server_ip[family]) as asker:
            asker.connect(resolver.address)
            asker.send(b"%d" % number)
            assert asker.recv(100) == b"%d" % number
    rule = weir.rule()
    assert (rule["exempt"]["packets"], rule["limited"]["packets"]) == (300, 0)


def test_resolver_on_low_ports_is_answered_from_the_start(weir, link, mode, family):
    weir.start({"proto": "udp", **TEN}, mode=mode)
    upstream = EchoServer(link.client, link.client_ip[family], 53)
    for port in range(1024, 32768, 1000):
        with udp_socket(link.server, link.server_ip[family], port) as asker:
            asker.sendto(b"query", upstream.address)
            assert asker.recv(100) == b"query"
    assert weir.rule()["exempt"]["packets"] == 32


@pytest.mark.parametrize("port, socket_port, asked", [
    (27015, 27015, "before"), (27015, 5000, "before"), (51820, 5000, "after")])
def test_answer_to_port_53_opens_no_flow_at_the_start_or_through_nat(
        weir, link, port, socket_port, asked):
    link.server.run("nft 'table ip t { chain c { type nat hook prerouting priority 0; "
                    f"udp dport {port} redirect to {socket_port}; }}; }}'")
    server = udp_socket(link.server, link.server_ip[4], socket_port)
    client = udp_socket(link.client, link.client_ip[4], 53)
    client.connect((link.server_ip[4], port))
    if asked == "after":
        weir.start({"proto": "udp", **TEN})
    client.send(b"ask")
    _, asker = server.recvfrom(100)
    if asked == "before":
        weir.start({"proto": "udp", **TEN})
    server.sendto(b"answer", asker)
    assert client.recv(100) == b"answer"
    seen = sum(weir.counts())
    for _ in range(20):
        client.send(b"ask again")
    assert weir.judged(seen + 20) == (10, seen + 10)


def test_own_download_is_limited_once_the_exemption_is_off(weir, link):
    weir.start({"rate": "100/s", "exempt": []}, mode="native")
    watch = Stopwatch()
    caller, listener = tcp_connection(link.server, link.client, link.client_ip[4])
    received, _ = transfer(listener, caller, limit_s=0.3)
    assert 0 < received <= (100 + 100 * watch.seconds) * 1500
    assert weir.rule()["exempt"]["packets"] == 0


def test_unsolicited_segments_from_port_443_stay_limited(weir, link, mode):
    weir.start({"proto": "tcp", **TEN}, mode=mode)
    caller, _ = tcp_connection(link.server, link.client, link.client_ip[4])
    other_port = caller.getsockname()[1] ^ 1
    segments = [tcp(443, other_port, flags, seq=1, ack=1) for flags in (ACK, SYN | ACK, RST)]
    send_frames(link, [ether(ip(link.client_ip[4], link.server_ip[4], TCP, segment))
                       for segment in segments] * 100)
    assert weir.judged(301) == (11, 290)
    assert weir.rule()["exempt"]["packets"] == 1  # the real connection's SYN-ACK


def test_client_of_a_tcp_server_is_not_exempt(weir, link, mode):
    weir.start({"proto": "tcp", "rate": "100/s"}, mode=mode)
    caller, listener = tcp_connection(link.client, link.server, link.server_ip[4])
    transfer(caller, listener, limit_s=0.2)
    rule = weir.rule()
    assert rule["limited"]["packets"] > 0 and rule["exempt"]["packets"] == 0


def assert_answered_client_stays_limited(weir, link, server, family):
    passed, limited = weir.counts()
    client = udp_socket(link.client, link.client_ip[family])
    client.connect(server.address)
    for _ in range(10):
        client.send(b"ask")
        assert client.recv(100) == b"ask"
    for _ in range(90):
        client.send(b"ask again")
    assert weir.judged(passed + limited + 100) == (passed + 10, limited + 90)
    assert weir.rule()["exempt"]["packets"] == 0


@pytest.mark.parametrize("bound", ["before", "after"])
@pytest.mark.parametrize("port", [27015, 51820])
def test_client_that_a_udp_server_answers_stays_limited(weir, link, family, port, bound):
    if bound == "after":
        weir.start({"proto": "udp", **TEN})
    server = EchoServer(link.server, link.server_ip[family], port)
    if bound == "before":
        weir.start({"proto": "udp", **TEN})
    assert_answered_client_stays_limited(weir, link, server, family)


@pytest.mark.parametrize("port", [27015, 51820])
def test_answered_client_stays_limited_through_a_spoofed_flood(lab, weir, link, mode, port):
    link.route_strangers()
    weir.start({"proto": "udp", **TEN}, mode=mode, max_flows=1024)
    server = EchoServer(link.server, link.server_ip[4], port)
    spoofed = {"from": "10.0.0.0", "sources": 10_000, "port": port}

    # The server is slow: it answers this request after the flood has pushed it out of any table.
    slow = udp_socket(link.server, link.server_ip[4], port + 1)
    request = ether(ip("198.18.0.77", link.server_ip[4], UDP, udp(40000, port + 1, b"ask")))
    send_frames(link, [request])
    _, asker = slow.recvfrom(100)

    sent = lab.flood(link, count=10_000, **spoofed)
    server.wait_until_answered(0.99 * sent)
    weir.judged(sent + 1)
    assert_answered_client_stays_limited(weir, link, server, 4)

    link.server.run("ip neighbour add 198.18.0.77 lladdr 02:00:00:00:00:01 dev eth0")
    slow.sendto(b"late answer", asker)
    seen = sum(weir.counts())
    send_frames(link, [request] * 100)
    weir.judged(seen + 100)
    assert weir.rule()["exempt"]["packets"] == 0
