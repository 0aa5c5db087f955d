"""Devices whose packets have another header before IP at tc. scripts/vm-test has them all."""

import pytest

from lab.hosts import add_device
from lab.peers import drain, receive, udp_socket
from lab.probe import PORT, TEN

pytestmark = pytest.mark.vm

INNER = "198.18.9.{}"


def gre(host, own, other):
    add_device(host, f"tunnel type gre local {own} remote {other} dev eth0")


def multipoint_gre(host, own, other):
    add_device(host, f"tunnel type gre local {own} key 5")
    host.ip("link set tunnel up",
            f"neighbour add {INNER.format(other[-1])} lladdr {other} dev tunnel")


def add_ipsec(host, own, other, mark):
    for way, source, destination in ("out", own, other), ("in", other, own):
        ends = f"src {source} dst {destination} proto esp"
        host.run(f"ip xfrm state add {ends} spi {source[-1]} mode tunnel enc cipher_null '' "
                 + mark * mark.startswith("if_id"),
                 f"ip xfrm policy add dir {way} {mark} tmpl {ends} mode tunnel")


def xfrm(host, own, other):
    add_device(host, "tunnel type xfrm dev eth0 if_id 7")
    add_ipsec(host, own, other, "if_id 7")


def vti(host, own, other):
    add_device(host, f"tunnel type vti local {own} remote {other} key 7")
    add_ipsec(host, own, other, "mark 7")


@pytest.mark.parametrize("make", [gre, multipoint_gre, xfrm, vti])
def test_inner_packet_is_judged_once_beside_the_outer(weir, link, make):
    ends = link.server_ip[4], link.client_ip[4]
    for number, host in enumerate((link.server, link.client), 1):
        make(host, *ends[::1 if number == 1 else -1])
        host.ip(f"address add {INNER.format(number)}/24 dev tunnel", "link set tunnel up")
    weir.start(TEN, {**TEN, "name": "out", "direction": "out", "burst": 5},
               interfaces=["eth0", "tunnel"])
    status = weir.status()
    assert (len(status["interfaces"]), status["skipped"], status["degraded"]) == (2, [], [])

    server = udp_socket(link.server, INNER.format(1), PORT)
    client = udp_socket(link.client, INNER.format(2), PORT)
    for _ in range(30):
        client.sendto(bytes(72), server.getsockname())
    assert weir.judged(30) == (10, 20)
    assert weir.counts(unit="bytes") == (1000, 2000)
    assert len(receive(server, 10)) == 10
    for _ in range(10):
        server.sendto(b"x", client.getsockname())
    assert (weir.judged(10, "out"), len(receive(client, 5)), drain(client)) == ((5, 5), 5, [])
    assert weir.status()["other"]["malformed"]["packets"] == 0
