"""The owner of all that a test makes."""

import contextlib
import itertools
import os

from .flood import Flood
from .hosts import Host, Link
from .weir import MODES, Weir

__all__ = ["MODES", "Lab"]

_serial = itertools.count()


def _unique_name():
    return f"weir-test-{os.getpid()}-{next(_serial)}"


class Lab(contextlib.ExitStack):
    """Leaving it removes what it made, last first."""

    def __init__(self, build, folder):
        super().__init__()
        self.build, self.folder = build, folder

    def host(self):
        return Host(_unique_name(), self)

    def link(self, server=None, client=None, **options):
        """Joins two hosts, which are new unless given."""
        return Link(server or self.host(), client or self.host(), **options)

    def weir(self, host):
        made = Weir(self.build / "weir", host, _unique_name(), self.folder)
        self.callback(made.close)
        return made

    def router(self, link):
        """Makes the server a router to a new host. Returns their link, of which that is client."""
        behind = self.link(server=link.server, number=1)
        link.server.sysctl("net.ipv4.ip_forward", 1)
        link.server.sysctl("net.ipv6.conf.all.forwarding", 1)
        for each in link, behind:
            for address in each.server_ip.values():
                each.client.run(f"ip route add default via {address}")
        return behind

    def flood(self, link, **options):
        """Floods the server over IPv4 with these options of tests/tools/flood.c.

        Returns how many packets were sent.
        """
        return Flood(self.build, link, options).wait()

    def flooding(self, link, **options):
        """The same flood in the background, for as long as a `with` block lasts."""
        return Flood(self.build, link, {"seconds": 60, "count": 10**9, "rate": 20_000, **options})
