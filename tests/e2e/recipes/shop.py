"""All of examples/web at work: nginx, fail2ban and weir, with bots and shoppers."""

import contextlib
import socket
import time

from lab.ban_socket import addresses
from lab.banners import Fail2ban
from lab.nginx import start_nginx
from lab.wait import Stopwatch

from .support import EXAMPLES, adopt, start

BOT_RATE = 18
# Every two seconds, a shopper loads a page with its pictures, and its script makes five calls.
VISIT = ["/", *["/picture.png"] * 30, *["/basket"] * 5]


def request(path):
    return f"HEAD {path} HTTP/1.1\r\nHost: shop\r\n\r\n".encode()


class Shop:
    def __init__(self, lab, link, weir, bots, shoppers):
        self.link, self.weir = link, weir
        self.bots = addresses("198.51.100.1", bots)
        self.shoppers = addresses("203.0.113.1", shoppers)
        adopt(link, *self.bots, *self.shoppers)
        log = lab.folder / "error.log"
        start_nginx(lab, link, f"include {EXAMPLES}/web/nginx.conf; error_log {log}; "
                    "keepalive_requests 100000; server { listen 80 default_server; "
                    "server_name shop; location / { empty_gif; } }")
        start(weir, "web")
        jail = (EXAMPLES / "web/fail2ban.conf").read_text()
        Fail2ban(lab, weir, f"{jail}logpath = {log}\n").start()

    def connect(self, source):
        connection = self.link.client.socket(socket.AF_INET, socket.SOCK_STREAM)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.bind((source, 0))
        connection.connect((self.link.server_ip[4], 80))
        return connection

    def visit(self, shopper):
        """Returns how many of the requests were refused."""
        with self.connect(shopper) as connection:
            connection.sendall(b"".join(map(request, VISIT)))
            answers = b""
            while answers.count(b"\r\n\r\n") < len(VISIT):
                data = connection.recv(65536)
                assert data, "nginx closed a shopper's connection"
                answers += data
        return len(VISIT) - answers.count(b"HTTP/1.1 200")

    def flood(self, limit_s=60):
        """Runs until every bot is banned. Returns the seconds, and the shoppers' refusals."""
        bots = [self.connect(bot) for bot in self.bots]
        for bot in bots:
            bot.setblocking(False)
        watch, refused = Stopwatch(), 0
        for tick in range(limit_s * BOT_RATE):
            time.sleep(max(0, tick / BOT_RATE - watch.seconds))
            for bot in bots:
                with contextlib.suppress(BlockingIOError):
                    bot.send(request("/search"))
                    bot.recv(65536)
            refused += sum(map(self.visit, self.shoppers[tick % (2 * BOT_RATE)::2 * BOT_RATE]))
            if tick % 6 == 0 and self.weir.banned().keys() >= set(self.bots):
                return watch.seconds, refused
        raise AssertionError(f"{len(self.weir.banned())} bans after {limit_s} s")
