"""Real sockets on test hosts: UDP clients and servers, TCP transfers, and raw frames."""

import select
import socket
import threading
import time

from .wait import Stopwatch, wait_for

UDP_SEGMENT = 103


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def udp_socket(host, address, port=0):
    made = host.socket(family_of(address), socket.SOCK_DGRAM)
    made.bind((address, port))
    return made


def drain(receiver):
    """The datagrams that wait in a socket."""
    datagrams = []
    while select.select([receiver], [], [], 0)[0]:
        datagrams.append(receiver.recv(65536))
    return datagrams


def receive(receiver, count):
    """Waits for `count` datagrams, and returns them with any more that came."""
    return [receiver.recv(65536) for _ in range(count)] + drain(receiver)


def send_aggregate(link, direction, family, segment_bytes, segments=40):
    """Sends datagrams as one GSO packet, and returns the socket at which they may arrive."""
    server = udp_socket(link.server, link.server_ip[family])
    client = udp_socket(link.client, link.client_ip[family])
    sender, receiver = (client, server) if direction == "in" else (server, client)
    sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, segment_bytes)
    sender.sendto(bytes(segments * segment_bytes), receiver.getsockname())
    return receiver


def send_frames(link, frames):
    """Puts Ethernet frames on the wire at the client's end."""
    sender = link.client.socket(socket.AF_PACKET, socket.SOCK_RAW)
    sender.bind((link.device, 0))
    for frame in frames:
        sender.send(frame)
    sender.close()


def introduce(link):
    """Fills both neighbour caches, so that later packets never wait for an answer."""
    for family in 4, 6:
        with udp_socket(link.server, link.server_ip[family]) as server, \
                udp_socket(link.client, link.client_ip[family]) as client:
            client.sendto(b"hello", server.getsockname())
            server.sendto(*server.recvfrom(16))
            client.recv(16)


class EchoServer:
    """A UDP server that answers every datagram. `senders` has the address of each."""

    def __init__(self, host, address, port):
        self.socket = udp_socket(host, address, port)
        self.address = (address, port)
        self.senders = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()
        host.cleanup.callback(self._stop)

    def _serve(self):
        while not self._stopping.is_set():
            if select.select([self.socket], [], [], 0.02)[0]:
                data, sender = self.socket.recvfrom(65536)
                self.socket.sendto(data, sender)
                self.senders.append(sender[0])

    def _stop(self):
        self._stopping.set()
        self._thread.join()

    def wait_until_answered(self, count):
        wait_for(lambda: len(self.senders) >= count, f"the server to answer {count} datagrams")


def tcp_listener(host, address, port=443):
    made = host.socket(family_of(address), socket.SOCK_STREAM)
    made.bind((address, port))
    made.listen(4096)
    return made


def connects(caller, address, source="", patience_s=0.9):
    """Whether a connection to (address, port) opens at the first try: TCP's second is at 1 s."""
    with caller.socket(family_of(address[0]), socket.SOCK_STREAM) as calling:
        calling.bind((source, 0))
        calling.settimeout(patience_s)
        return calling.connect_ex(address) == 0


def tcp_connection(caller, listener, address, port=443):
    """Connects one host to `address` on another. Returns the caller's end and the listener's."""
    listening = tcp_listener(listener, address, port)
    calling = caller.socket(family_of(address), socket.SOCK_STREAM)
    calling.connect((address, port))
    accepted = listener.cleanup.enter_context(listening.accept()[0])
    accepted.settimeout(10)
    listening.close()
    return calling, accepted


def transfer(sender, receiver, limit_bytes=float("inf"), limit_s=20):
    """Streams over a connection until either limit. Returns (bytes received, seconds taken)."""
    chunk = bytes(256 << 10)
    sent = received = 0
    watch = Stopwatch()
    deadline = watch.start + limit_s
    while received < limit_bytes and (left_s := deadline - time.monotonic()) > 0:
        writers = [sender] if sent < limit_bytes else []
        readable, writable, _ = select.select([receiver], writers, [], left_s)
        if writable:
            sent += sender.send(chunk[:min(len(chunk), limit_bytes - sent)])
        if readable:
            received += len(receiver.recv(1 << 20))
    return received, watch.seconds
