"""examples/cdn-origin: the CDN is unlimited on the web ports only, and alone there."""

from lab.packets import ACK, SYN
from lab.peers import connects, tcp_listener
from replay.traffic import at_once, datagram, segment

from .support import FAMILIES, adopt, start

CDN = {4: "203.0.113.9", 6: "2001:db8:cd::9"}


def test_only_the_cdn_connects_to_the_web_ports(weir, link):
    adopt(link, *CDN.values())
    start(weir, "cdn-origin")
    for family in FAMILIES:
        for port in 80, 443:
            site = tcp_listener(link.server, link.server_ip[family], port).getsockname()[:2]
            assert connects(link.client, site, CDN[family], patience_s=10)
            assert not connects(link.client, site, link.client_ip[family], patience_s=0.05)
    passed, limited = weir.judged(4, "direct")
    assert passed == 0 and limited >= 4


def test_cdn_is_unlimited_on_the_web_ports_only(replay, family):
    cdn = CDN[family]
    web = [segment(SYN, cdn, dport=80), segment(ACK, cdn, dport=443), datagram(cdn, dport=443)]
    others = [segment(SYN, cdn, dport=22)] * 50 + [segment(SYN, cdn, dport=3306)] * 1500
    verdicts = replay("cdn-origin", at_once(others + web * 11_000)).verdicts
    assert verdicts == "+" * 10 + "-" * 40 + "+" * 1000 + "-" * 500 + "+" * 33_000
