"""`action: challenge` for UDP: which datagrams get a truncated DNS answer, byte for byte."""

import pytest

from lab.answers import Capture, answer, back
from lab.challenges import FORGED, proof_of
from lab.packets import UDP, dns_query, ether, fragments, ip, udp
from lab.peers import drain, introduce, send_frames, tcp_connection, udp_socket

QUERIES = {"proto": "udp", "port": [53, 54], "per": "total", "rate": 0, "action": "challenge",
           "exempt": ["known"]}
EDNS = b"\0\0\x29\x04\xd0" + bytes(6)
REVERSE = ".".join("0123456789abcdef" * 2) + ".ip6.arpa"
LONGEST = ".".join(["x" * 63] * 3 + ["x" * 61])
TRUNCATED = 0x8200


@pytest.fixture
def link(lab):
    made = lab.link()
    introduce(made)
    return made


@pytest.fixture
def server(link):
    return udp_socket(link.server, "::", 53)


def asking(link, family, query, source_port=4000, port=53, **framing):
    return ether(ip(FORGED[family], link.server_ip[family], UDP, udp(source_port, port, query)),
                 **framing)


def test_query_gets_its_question_back(weir, link, server, mode, family):
    weir.start(QUERIES, mode=mode)
    capture = Capture(link.client)
    for vlans in (), (7,):
        for name in "", "a", "www.example.test", REVERSE, LONGEST:
            for flags, more in (0, b""), (0x0120, EDNS), (0x0100, EDNS + bytes(700)):
                query = dns_query(name, 0xBEEF, flags, (1, 0, 0, int(bool(more))), more)
                send_frames(link, [asking(link, family, query, vlans=vlans)])
                cut = dns_query(name, 0xBEEF, flags & 0x0100 | TRUNCATED)
                assert capture.next() == back(answer(link.server_ip[family], FORGED[family], UDP,
                                                     udp(53, 4000, cut)), vlans=vlans)
    assert (weir.rule()["challenged"], drain(server)) == (30, [])
    assert proof_of(weir, 53, "udp")[0] == "truncation"


def test_all_else_is_dropped_in_silence(weir, link, server, mode):
    weir.start(QUERIES, mode=mode)
    capture, good = Capture(link.client), dns_query()
    bad = [b"", good[:12], good[:-1], good[:20], dns_query(flags=0x8000), dns_query(flags=0x2800),
           dns_query(flags=0x0200), dns_query(counts=(2, 0, 0, 0)), dns_query(counts=(0, 0, 0, 0)),
           dns_query(counts=(1, 1, 0, 0)), good[:12] + b"\xc0\x0c\0\1\0\1",
           dns_query(LONGEST + "x")]
    pieces = fragments(FORGED[4], link.server_ip[4], UDP, udp(4000, 53, good + bytes(2000)))
    send_frames(link, [*(asking(link, 4, query) for query in bad), *map(ether, pieces),
                       asking(link, 4, good, port=54), asking(link, 4, good, source_port=0),
                       asking(link, 4, good, dst="ff:ff:ff:ff:ff:ff"),
                       *(ether(ip(FORGED[4], other, UDP, udp(4000, 53, good)))
                         for other in ("198.18.0.77", "198.18.0.255")),
                       asking(link, 4, dns_query(ident=0xBEEF))])
    assert capture.next()[42:44] == b"\xbe\xef"
    assert (weir.rule()["challenged"], drain(server)) == (1, [])


def test_resolver_that_comes_back_over_tcp_is_known(weir, link, server, mode, family):
    weir.start(QUERIES, mode=mode)
    resolver = udp_socket(link.client, link.client_ip[family])
    resolver.sendto(dns_query(), (link.server_ip[family], 53))
    assert resolver.recv(512) == dns_query(flags=0x0100 | TRUNCATED)

    tcp_connection(link.client, link.server, link.server_ip[family], 53)
    resolver.sendto(dns_query(), (link.server_ip[family], 53))
    assert server.recv(512) == dns_query()
    assert (weir.rule()["challenged"], weir.rule()["proven"]) == (1, 1)
