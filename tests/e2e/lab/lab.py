"""The owner of all that a test makes."""

import contextlib
import itertools
import json
import os

from .hosts import Host, Link
from .packets import DESTINATION_MAC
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

    def flood(self, link, **options):
        """Floods the server over IPv4 with these options of tests/tools/flood.c.

        Returns how many packets were sent.
        """
        options = {"interface": link.device, "mac": DESTINATION_MAC, "from": link.client_ip[4],
                   "to": link.server_ip[4], **options}
        words = " ".join(f"--{name}={value}" for name, value in options.items())
        return json.loads(link.client.run(f"'{self.build}/tests/tools/flood' {words}"))["sent"]
