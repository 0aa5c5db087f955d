"""examples/ping: echo requests are limited, and "packet too big" is not."""

from lab.packets import ICMP, ICMPV6, TCP, ether, icmp, icmpv6, ip, tcp
from lab.peers import tcp_connection, transfer
from replay.traffic import HOST, OTHER, OTHER6, PEER, PEER6, at_once, host_for, numbered_source

from .support import FAMILIES, echo_request, spend, start


def test_echo_requests_are_limited_and_too_big_is_not(replay, family):
    peer, other = {4: (PEER, OTHER), 6: (PEER6, OTHER6)}[family]
    host = host_for(peer)
    quoted = ip(host, other, TCP, tcp(443, 4000))
    too_big = {4: (ICMP, icmp(3, 4, quoted, seq=1300)), 6: (ICMPV6, icmpv6(2, 0, quoted, seq=1300))}
    frames = [echo_request(peer, host)] * 100 + [ether(ip(peer, host, *too_big[family]))] * 2000
    verdicts = replay("ping", at_once(frames + [echo_request(other, host)])).verdicts
    assert verdicts == "+" * 20 + "-" * 80 + "+" * 2001


def test_spoofed_pings_are_capped(replay):
    flood = [echo_request(numbered_source(number), HOST) for number in range(1500)]
    assert replay("ping", at_once(flood)).passed == 1000


def test_path_mtu_discovery_works_with_the_cap_spent(lab, weir, link):
    router = link.client
    beyond = lab.link(client=router, number=1)
    router.sysctl("net.ipv4.ip_forward", 1)
    router.sysctl("net.ipv6.conf.all.forwarding", 1)
    link.route_strangers()
    beyond.route_strangers()
    start(weir, "ping")
    spend(weir, link, "all-pings", [echo_request(link.client_ip[4], link.server_ip[4])])
    for family in FAMILIES:
        far_ip = beyond.server_ip[family]
        router.run(f"ip route add {far_ip} dev eth1 mtu lock 1300")
        # The far host calls, so that the errors cannot pass as `replies`.
        visitor, site = tcp_connection(beyond.server, link.server, link.server_ip[family])
        assert transfer(site, visitor, limit_bytes=200_000, limit_s=10)[0] == 200_000
        assert "mtu 1300" in link.server.run(f"ip route get {far_ip}")
