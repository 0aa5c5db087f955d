"""A relay in front of a test's Redis, which can lose a reply that Redis has already given."""

import contextlib
import select
import socket
import threading

from .wait import wait_for


class LossyProxy:
    """Listens at `url`, and serves one connection at a time."""

    def __init__(self, lab, redis):
        path = redis.folder / "proxy"
        self.url, self._target = f"unix://{path}", str(redis.socket)
        self._listener = lab.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.bind(str(path))
        self._listener.listen()
        self._losing = self._stopping = False
        thread = threading.Thread(target=self._serve)
        thread.start()
        lab.callback(thread.join)
        lab.callback(setattr, self, "_stopping", True)

    def lose_a_reply(self):
        """Hangs up in place of the next reply to a script."""
        self._losing = True
        wait_for(lambda: not self._losing, "a reply to lose")

    def _readable(self, *sockets):
        while not self._stopping:
            if ready := select.select(sockets, [], [], 0.05)[0]:
                return ready[0]
        return None

    def _serve(self):
        while self._readable(self._listener):
            with self._listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as server, \
                    contextlib.suppress(ConnectionError):
                server.connect(self._target)
                self._relay(client, server)

    def _relay(self, client, server):
        doomed = False
        while (sender := self._readable(client, server)) and (data := sender.recv(65536)):
            if sender is client:
                doomed = doomed or self._losing and b"EVAL" in data
                server.sendall(data)
            elif doomed:
                self._losing = False
                return
            else:
                client.sendall(data)
