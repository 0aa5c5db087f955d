"""examples/reflection: amplified answers are capped, and the host still gets the time."""

from lab.packets import UDP, ether, ip, udp
from lab.peers import EchoServer, udp_socket
from replay.traffic import HOST, at_once, cases, numbered_source

from .support import FAMILIES, spend, start, unasked

AMPLIFIERS = (19, 53, 123, 1900, 4500, 11211, 37810)
AMPLIFIED = bytes(440)
TIME_REQUEST = b"\x23" + bytes(47)


@cases("source_ports, port, passed", {"at_any_port": (AMPLIFIERS, 40000, 100),
                                      "at_ntpd": (AMPLIFIERS, 123, 100)})
def test_reflectors_share_one_cap(replay, source_ports, port, passed):
    flood = [ether(ip(numbered_source(number), HOST, UDP,
                      udp(source_ports[number % len(source_ports)], port, AMPLIFIED)))
             for number in range(1000)]
    assert replay("reflection", at_once(flood)).passed == passed


def test_own_ntp_clients_work_with_the_cap_spent(weir, link):
    start(weir, "reflection")
    spend(weir, link, "reflected", [unasked(link, 123, 40000, AMPLIFIED)])
    for family in FAMILIES:
        time_server = EchoServer(link.client, link.client_ip[family], 123)
        for port in 0, 123:  # as chrony asks, and as ntpd does
            client = udp_socket(link.server, link.server_ip[family], port)
            for _ in range(8):
                client.sendto(TIME_REQUEST, time_server.address)
                assert client.recv(100) == TIME_REQUEST
