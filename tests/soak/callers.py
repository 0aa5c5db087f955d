"""Real TCP connections that keep a `connections` rule full, and try for one more."""

import socket
import struct

from lab.peers import connects, tcp_listener

import journal
from stage import PLACES, PLACES_PORT


class Caller:
    """Uses the link that never flaps, since a RST that cannot leave frees no place."""

    def __init__(self, site):
        self.site, self.open = site, []
        self.listener = tcp_listener(site.server, site.probe.link.server_ip[4], PLACES_PORT)
        self.door = self.listener.getsockname()

    def step(self, chance):
        name, client = self.site.name, self.site.client
        assert len(self.open) < PLACES or not connects(client, self.door, patience_s=0.1), \
            f"rule places, {name}: a connection opened beside {PLACES} others"
        journal.note(name, "replaces connections")
        for _ in range(min(chance.randint(1, 2), len(self.open))):
            self._end(*self.open.pop(0))
        while len(self.open) < PLACES:
            calling = client.socket(socket.AF_INET, socket.SOCK_STREAM)
            calling.settimeout(30)
            assert calling.connect_ex(self.door) == 0, \
                f"rule places, {name}: no connection opens beside {len(self.open)} others"
            self.open.append((calling, self.listener.accept()[0]))
        return "refills of connections"

    @staticmethod
    def _end(calling, accepted):
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        accepted.close()
        calling.close()
