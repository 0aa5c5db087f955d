"""A program of `ban-group`, as docs/bans.md describes one."""

import ipaddress
import json
import socket
import threading


def addresses(first, count, step=1):
    return [str(ipaddress.ip_address(first) + step * number) for number in range(count)]


def pipeline(weir, requests):
    """Sends the requests on one connection without waiting, and returns all the answers."""
    def send():
        connection.sendall(b"".join(each if isinstance(each, bytes)
                                    else json.dumps(each).encode() + b"\n" for each in requests))
        connection.shutdown(socket.SHUT_WR)

    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        connection.connect(str(weir.ban_socket))
        sender = threading.Thread(target=send)
        sender.start()
        answers = [json.loads(line) for line in connection.makefile()]
        sender.join()
    return answers
