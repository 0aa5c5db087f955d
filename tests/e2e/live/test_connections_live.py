"""`algorithm: connections` with real sockets."""

import select
import socket
import struct

import pytest

from lab.packets import ACK, SYN, TCP, ether, ip, tcp
from lab.peers import connects, introduce, tcp_connection, tcp_listener, transfer
from lab.wait import wait_for


def limit(count, **keys):
    return {"algorithm": "connections", "limit": count, **keys}


class Service:
    """A listener on `host`, and the connections that `caller` has to it."""

    def __init__(self, caller, host, address):
        self.caller, self.host = caller, host
        self.listener = tcp_listener(host, address)
        self.door = self.listener.getsockname()[:2]
        self.open = []

    def knock(self):
        calling = self.caller.socket(self.listener.family, socket.SOCK_STREAM)
        calling.setblocking(False)
        calling.connect_ex(self.door)
        return calling

    def enter(self, calling):
        accepted = self.host.cleanup.enter_context(self.listener.accept()[0])
        assert accepted.getpeername()[1] == calling.getsockname()[1]
        self.open.append((calling, accepted))

    def fill(self, count):
        for _ in range(count):
            self.enter(self.knock())

    def is_full(self):
        return not connects(self.caller, self.door, patience_s=0.05)

    def all_move(self):
        return all(transfer(*ends[::way], limit_bytes=100_000, limit_s=5)[0] == 100_000
                   for ends in self.open for way in (1, -1))


def reset(end):
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    end.close()


def check_each_ending_frees_one_place(service):
    for side in 0, 1:
        for close in socket.socket.close, reset:
            ends = service.open.pop(0)
            close(ends[side])
            assert select.select([ends[1 - side]], [], [], 10)[0]
            ends[1 - side].close()
            service.fill(1)
            assert service.is_full(), (side, close)


def test_21st_connection_waits_and_enters_when_one_closes(link, weir, mode):
    introduce(link)
    weir.start(limit(20), mode=mode)
    service = Service(link.client, link.server, link.server_ip[6 if mode == "tc" else 4])
    service.fill(20)
    assert service.all_move()
    check_each_ending_frees_one_place(service)

    _, refused = weir.counts()
    waiting = service.knock()
    wait_for(lambda: weir.counts()[1] > refused, "the SYN to be refused")
    assert not select.select([service.listener], [], [], 0)[0]
    service.open.pop()[1].close()
    service.enter(waiting)
    assert service.is_full()


@pytest.mark.parametrize("interfaces", [["eth0"], ["eth0", "eth1"]], ids=["outer", "both"])
def test_forwarded_connections_are_limited(lab, link, weir, interfaces):
    behind = lab.router(link)
    introduce(link)
    introduce(behind)
    weir.start(limit(5, port=443), interfaces=interfaces)
    service = Service(link.client, behind.client, behind.client_ip[4])
    service.fill(5)
    assert service.all_move()
    check_each_ending_frees_one_place(service)


def test_outgoing_connections_are_limited_by_an_outbound_rule(link, weir):
    introduce(link)
    weir.start(limit(5, direction="out"))
    service = Service(link.server, link.client, link.client_ip[4])
    service.fill(5)
    assert service.all_move()
    check_each_ending_frees_one_place(service)


def test_connections_from_before_weir_started_are_counted_and_not_cut(link, weir):
    service = Service(link.client, link.server, link.server_ip[4])
    service.fill(5)
    weir.start(limit(3))
    assert service.all_move() and weir.counts()[1] == 0
    for _ in range(3):
        assert service.is_full()
        service.open.pop()[1].close()
    service.fill(1)
    assert service.is_full()


def test_own_outgoing_connections_take_no_place(link, weir):
    earlier = tcp_connection(link.server, link.client, link.client_ip[4], 80)
    weir.start(limit(2))
    own = Service(link.server, link.client, link.client_ip[4])
    own.fill(4)
    own.open.append(earlier)
    assert own.all_move()
    service = Service(link.client, link.server, link.server_ip[4])
    service.fill(2)
    assert service.is_full()


def test_places_stay_taken_through_changes_a_restart_and_unban(link, weir):
    introduce(link)
    weir.start(limit(2))
    service = Service(link.client, link.server, link.server_ip[4])
    service.fill(2)
    weir.apply(limit(3, max_sources=5000), max_flows=150_000)
    service.fill(1)
    assert service.all_move()
    weir.restart()
    weir.command("unban", link.client_ip[4])
    assert service.is_full()
    check_each_ending_frees_one_place(service)


def test_client_that_has_shut_its_half_keeps_its_place_until_the_host_closes(link, weir):
    introduce(link)
    weir.start(limit(20))
    service = Service(link.client, link.server, link.server_ip[4])
    service.fill(20)
    for calling, accepted in service.open:
        calling.send(b"request")
        calling.shutdown(socket.SHUT_WR)
        assert [accepted.recv(100), accepted.recv(100)] == [b"request", b""]
    assert service.is_full()
    service.open.pop()[1].close()
    service.fill(1)
    assert service.is_full() and weir.status()["degraded"] == []


def test_weir_says_so_when_it_sees_only_the_clients_half(link, weir, probe):
    def handshake(address, port=4000):
        probe.deliver([ether(ip(link.client_ip[4], address, TCP, tcp(port, 443, flags, seq=seq)))
                       for flags, seq in ((SYN, 100), (ACK, 101))])

    introduce(link)
    weir.start(limit(20))
    tcp_listener(link.server, link.server_ip[4])
    handshake(link.server_ip[4])  # a forger's, which this host answers
    link.server.run("nft 'table ip t { chain c { type filter hook input priority 0; "
                    "policy drop; }; }'")
    handshake(link.server_ip[4], 4001)  # and one that it does not
    assert weir.status()["degraded"] == []
    handshake("203.0.113.80")  # of a server behind a balancer, which answers by another way
    (reason,) = weir.status()["degraded"]
    assert "rule r cannot count connections whose answers weir does not see" in reason
