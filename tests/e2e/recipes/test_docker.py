"""examples/docker, on a host that publishes a container's port as Docker does."""

import select
import socket

import pytest

from lab.packets import SYN, TCP, ether, ip, tcp
from lab.peers import connects, tcp_connection, tcp_listener, transfer
from lab.wait import Stopwatch

from .support import adopt, spend, start

OTHER = "198.51.100.7"


@pytest.fixture
def container(lab, weir, link):
    """Its link to the host, which publishes its port 80 as 8080 and masquerades its calls."""
    bridge = lab.router(link)
    link.server.run(
        "nft add table ip nat",
        "nft 'add chain ip nat pre { type nat hook prerouting priority dstnat; }'",
        "nft 'add chain ip nat post { type nat hook postrouting priority srcnat; }'",
        f"nft add rule ip nat pre iifname eth0 tcp dport 8080 dnat to {bridge.client_ip[4]}:80",
        "nft add rule ip nat post oifname eth0 masquerade")
    adopt(link, OTHER)
    start(weir, "docker")
    return bridge


def test_published_port_is_limited_for_each_client(weir, link, container):
    site = tcp_listener(container.client, container.client_ip[4], 80)
    published = (link.server_ip[4], 8080)
    callers = [link.client.socket(socket.AF_INET, socket.SOCK_STREAM) for _ in range(200)]
    watch = Stopwatch()
    for caller in callers:
        caller.setblocking(False)
        caller.connect_ex(published)
    weir.judged(200, "client")
    assert connects(link.client, published, OTHER, patience_s=10)

    sources = []
    while len(sources) < 51 or select.select([site], [], [], 0)[0]:
        accepted, (source, _) = site.accept()
        accepted.close()
        sources.append(source)
    assert 50 <= sources.count(link.client_ip[4]) <= 50 + 10 * watch.seconds


def test_spent_cap_delays_new_clients_but_not_returning_ones_or_own_calls(weir, link, container):
    site = tcp_listener(container.client, container.client_ip[4], 80)
    published = (link.server_ip[4], 8080)
    assert connects(link.client, published, patience_s=10)
    site.accept()[0].close()
    spend(weir, link, "published", [ether(ip("10.1.0.7", published[0], TCP, tcp(4000, 8080, SYN)))])

    assert not connects(link.client, published, OTHER, patience_s=0.1)
    assert connects(link.client, published, OTHER, patience_s=10)
    assert connects(link.client, published, patience_s=10)
    caller, remote = tcp_connection(container.client, link.client, link.client_ip[4], 8080)
    assert transfer(remote, caller, limit_bytes=1 << 20)[0] == 1 << 20
