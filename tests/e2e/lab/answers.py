"""The packets that weir itself sends: catching them, and building what they should be."""

import socket
import struct

from .packets import DESTINATION_MAC, ICMPV6, SOURCE_MAC, checksum, ether, ip
from .probe import SOL_PACKET
from .wait import Stopwatch

ETH_ALL = 3
PACKET_AUXDATA, PACKET_IGNORE_OUTGOING = 8, 23
CHECKSUM_PENDING, VLAN_VALID = 0x08, 0x10


class Capture:
    """The frames that come in at a device, with their VLAN tags put back.

    `checksums` says that none of them leaves its checksum to the device.
    """

    def __init__(self, host, device="eth0", checksums=True):
        self.checksums = checksums
        self.socket = host.socket(socket.AF_PACKET, socket.SOCK_RAW)
        for option in PACKET_AUXDATA, PACKET_IGNORE_OUTGOING:
            self.socket.setsockopt(SOL_PACKET, option, 1)
        self.socket.bind((device, ETH_ALL))

    def next(self):
        """The next frame that is not multicast or neighbour discovery."""
        watch = Stopwatch()
        while True:
            assert watch.seconds < 10, "no answer came"
            frame, [(_, _, details)], _, _ = self.socket.recvmsg(65536, 64)
            neighbourly = frame[12:14] == b"\x86\xdd" and frame[20:22] == bytes([ICMPV6, 255])
            if not (frame[0] & 1 or frame[12:14] == b"\x08\x06" or neighbourly):
                break
        status, tag, kind = struct.unpack("I12xHH", details)
        assert not (self.checksums and status & CHECKSUM_PENDING)
        return frame[:12] + struct.pack("!HH", kind, tag) * bool(status & VLAN_VALID) + frame[12:]


def answer(source, destination, proto, message):
    packet = ip(source, destination, proto, message)
    if ":" in source:
        return packet
    start = packet[:6] + b"\x40\0" + packet[8:10]  # don't fragment
    return start + struct.pack("!H", checksum(start + packet[12:20])) + packet[12:]


def back(payload, **options):
    return ether(payload, src=DESTINATION_MAC, dst=SOURCE_MAC, **options)
