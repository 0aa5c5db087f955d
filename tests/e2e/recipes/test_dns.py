"""examples/dns: a limit for each network, a cap, and the host's own large answers."""

from lab.packets import UDP, ether, fragments, udp
from lab.peers import drain, udp_socket
from lab.probe import Probe
from replay.traffic import at_once, cases, datagram

from .support import FAMILIES, spend, start, unasked


@cases("network, neighbour", {"ipv4_24": ("198.51.100.{}", "198.51.101.1"),
                              "ipv6_56": ("2001:db8:1:1{:02x}::1", "2001:db8:1:200::1")})
def test_network_shares_one_allowance(replay, network, neighbour):
    queries = [datagram(network.format(number)) for number in range(250)] * 10
    verdicts = replay("dns", at_once(queries + [datagram(neighbour)])).verdicts
    assert verdicts == "+" * 2000 + "-" * 500 + "+"


def test_queries_from_many_networks_are_capped(replay):
    queries = [datagram(f"10.{number >> 8}.{number & 255}.1") for number in range(6000)]
    assert replay("dns", at_once(queries)).packets("queries") == (5000, 1000, 0)


def test_large_answers_to_own_queries_arrive_whole_with_the_caps_spent(weir, link):
    start(weir, "dns")
    spend(weir, link, "queries", [unasked(link, 4000, 53)])
    spend(weir, link, "rest", [unasked(link, 53, 4000)])
    answer = bytes(range(250)) * 16
    for family in FAMILIES:
        upstream = udp_socket(link.client, link.client_ip[family], 53)
        for _ in range(20):
            resolver = udp_socket(link.server, link.server_ip[family])
            resolver.sendto(b"query", upstream.getsockname())
            upstream.sendto(answer, upstream.recvfrom(100)[1])
            assert resolver.recv(65536) == answer

        reflected = fragments({4: "10.1.0.7", 6: "2001:db8:a::7"}[family], link.server_ip[family],
                              UDP, udp(53, resolver.getsockname()[1], answer))
        _, limited = weir.counts("rest")
        Probe(link).deliver(map(ether, reflected))
        assert drain(resolver) == []
        assert weir.counts("rest")[1] == limited + len(reflected)
    assert weir.rule("rest")["exempt"]["packets"] == 2 * 20 * 3  # fragments
