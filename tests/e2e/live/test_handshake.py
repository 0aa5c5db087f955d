"""`handshake: true`, and `connections` under forged SYNs: only real clients count."""

import select
import socket

import pytest

from lab.challenges import CHALLENGE, PORT, connect_all, needs_cookies, spend
from lab.flood import SPOOFED
from lab.packets import ACK, SYN, TCP, ether, ip, tcp
from lab.peers import family_of, introduce, tcp_listener, transfer
from lab.wait import wait_for

TWO = {"proto": "tcp", "port": PORT, "handshake": True, "rate": "1/day", "burst": 2}


@pytest.fixture
def link(lab):
    made = lab.link()
    introduce(made)
    made.route_strangers()
    return made


@pytest.fixture
def listener(link):
    return tcp_listener(link.server, "::", PORT)


def call(link, family=4):
    caller = link.client.socket(family_of(link.server_ip[family]), socket.SOCK_STREAM)
    caller.connect((link.server_ip[family], PORT))
    return caller


def has_waiting(listener):
    return bool(select.select([listener], [], [], 0)[0])


def test_excess_never_reaches_the_server(weir, link, listener, probe, mode, family):
    weir.start(TWO, mode=mode)
    for _ in range(2):
        with call(link, family) as caller, listener.accept()[0] as accepted:
            assert transfer(caller, accepted, limit_bytes=100_000)[0] == 100_000
    assert weir.counts() == (2, 0)

    call(link, family).send(b"let me in")
    assert weir.judged(4)[0] == 2
    probe.deliver([])
    assert not has_waiting(listener)


def test_forger_spends_nothing(weir, link, listener, probe, mode):
    weir.start({**TWO, "ban_after": "1/min", "ban_for": "1h"}, mode=mode)
    link.client.run("nft add table ip f", "nft 'add chain ip f in { type filter hook input "
                    "priority 0; }'", "nft add rule ip f in tcp dport 1-100 drop")
    probe.deliver([ether(ip(link.client_ip[4], link.server_ip[4], TCP,
                            tcp(port, PORT, flags, seq=int(flags == ACK), ack=port << 24)))
                   for port in range(1, 100) for flags in (SYN, ACK)])
    call(link)
    listener.accept()
    assert (weir.counts(), weir.banned()) == ((1, 0), {})


def test_excess_earns_a_ban_which_spares_open_connections(weir, link, listener):
    weir.start({**TWO, "burst": 1, "ban_after": "1/min", "ban_for": "1h"})
    caller, accepted = call(link), listener.accept()[0]
    with accepted:
        call(link)
        wait_for(lambda: link.client_ip[4] in weir.banned(), "the ban")
        assert transfer(caller, accepted, limit_bytes=100_000)[0] == 100_000


def test_rejected_client_is_told_at_once(weir, link, listener, mode):
    weir.start({"handshake": True, "rate": 0, "action": "reject", "ban_after": "1/min"}, mode=mode)
    for _ in "refused", "banned":
        with pytest.raises(ConnectionResetError):
            call(link).recv(1)
    assert not has_waiting(listener)


@needs_cookies
def test_cookies_handshake_counts_too(weir, link, listener, probe, mode):
    weir.start({**CHALLENGE, "name": "syns"}, TWO, mode=mode)
    spend(link, 4)
    for _ in range(3):
        call(link)
    assert weir.judged(3)[0] == 2
    probe.deliver([])
    for _ in range(2):
        listener.accept()[0].close()
    assert not has_waiting(listener)


def test_forged_syns_hold_no_places(lab, weir, link, listener, mode):
    weir.start({"port": PORT, "per": "total", "algorithm": "connections", "limit": 30}, mode=mode)
    with lab.flooding(link, proto="syn", port=PORT, rate=1000, **SPOOFED):
        weir.judged(300)
        assert len(connect_all(link.client, (link.server_ip[4], PORT), 30)) == 30
        accepted = [link.server.cleanup.enter_context(listener.accept()[0]) for _ in range(30)]
        assert not connect_all(link.client, (link.server_ip[4], PORT), 1, patience_s=0.3)
    assert len(accepted) == 30
