"""The usual way to share a limit: each host adds what it has admitted to one counter in Redis."""

import contextlib
import threading
import time

from lab.fleet import PORT, Member
from lab.peers import udp_socket

SYNC_S = 0.1


class CounterHost(Member):
    """A server that decides on each datagram, in fixed windows.

    It admits one while the counter as it last saw it, and all that it has admitted since, are under
    the limit.
    """

    passed = 0

    def serve(self, redis, limit, window_s, phase):
        """`phase`, from 0 to 1, spreads the hosts' syncs over the period."""
        self._redis, self._limit, self._window_s = redis, limit, window_s
        self._window = self._seen = self._unsent = 0
        self._socket = udp_socket(self.link.server, self.link.server_ip[4], PORT)
        self._socket.settimeout(0.005)
        self._stopping = False
        self._thread = threading.Thread(target=self._run, args=[phase])
        self._thread.start()
        self.lab.callback(self.switch_off)

    def switch_off(self):
        self.load(0)
        self._stopping = True
        self._thread.join()

    def _run(self, phase):
        start_s, syncs = time.monotonic(), phase
        while not self._stopping:
            with contextlib.suppress(TimeoutError):
                self._socket.recv(64)
                self._judge()
            if time.monotonic() >= start_s + syncs * SYNC_S:
                self._seen = self._redis.command("INCRBY", f"count:{self._window}", self._unsent)
                self._unsent = 0
                syncs += 1

    def _judge(self):
        window = int(time.time() // self._window_s)
        if window != self._window:
            self._window, self._seen, self._unsent = window, 0, 0
        if self._seen + self._unsent < self._limit:
            self._unsent += 1
            self.passed += 1
