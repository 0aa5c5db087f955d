"""examples/web, in front of a real nginx."""

import socket

import pytest

from lab.challenges import HAS_COOKIES, retransmissions
from lab.flood import SPOOFED
from lab.nginx import start_nginx
from lab.probe import Probe

from .shop import Shop
from .support import adopt, start

VISITORS = [f"198.51.100.{number}" for number in range(1, 21)]


@pytest.mark.parametrize("proto, cap", [("syn", "syn"), ("ack", "stray"), ("udp", "rest")])
def test_first_time_visitors_are_served_during_a_flood(lab, weir, link, proto, cap):
    link.route_strangers()
    adopt(link, *VISITORS)
    start_nginx(lab, link, "")
    start(weir, "web")
    with lab.flooding(link, proto=proto, port=80, rate=30_000, **SPOOFED):
        weir.judged(10_000, cap)
        repeated = 0
        for visitor in VISITORS:
            with link.client.socket(socket.AF_INET, socket.SOCK_STREAM) as browser:
                browser.bind((visitor, 0))
                browser.connect((link.server_ip[4], 80))
                browser.send(b"GET / HTTP/1.0\r\n\r\n")
                assert browser.recv(12) == b"HTTP/1.1 200"
                repeated += bool(retransmissions(browser))
    assert weir.counts(cap)[1] > 5000
    assert repeated <= 2 or not HAS_COOKIES  # a busy machine's veth may lose a few


def test_bots_that_nginx_refuses_are_banned_and_shoppers_are_not(lab, weir, link):
    shop = Shop(lab, link, weir, bots=10, shoppers=3)
    _, refused = shop.flood()
    assert refused == 0
    assert {address: ban["by"] for address, ban in weir.banned().items()} \
        == dict.fromkeys(shop.bots, "fail2ban/nginx-limit-req")
    assert Probe(link).through(*shop.bots, *shop.shoppers) == shop.shoppers
