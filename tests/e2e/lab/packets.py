"""Builders for frames with valid checksums, and writers for capture files.

Layers nest from the inside out: ether(ipv4(a, b, UDP, udp(1000, 53, b"hi"))). The IP builders
fill in the checksum of a TCP, UDP or ICMPv6 message, since it depends on the addresses.
"""

import socket
import struct

HOP_BY_HOP, ICMP, TCP, UDP, ROUTING, FRAGMENT = 0, 1, 6, 17, 43, 44
IGMP, OSPF, VRRP = 2, 89, 112
GRE, ESP, AH, ICMPV6, NO_NEXT_HEADER, DESTINATION_OPTIONS = 47, 50, 51, 58, 59, 60

FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10

ETH_IPV4, ETH_ARP, ETH_IPV6, ETH_PPPOE = 0x0800, 0x0806, 0x86DD, 0x8864
ETH_8021Q, ETH_8021AD, ETH_MPLS = 0x8100, 0x88A8, 0x8847

LINK_NULL, LINK_ETHERNET, LINK_RAW, LINK_LOOP = 0, 1, 101, 108
LINK_COOKED, LINK_IPV4, LINK_IPV6, LINK_COOKED2 = 113, 228, 229, 276

SOURCE_MAC, DESTINATION_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"

_CHECKSUM_OFFSETS = {TCP: 16, UDP: 6, ICMPV6: 2}


class Unsummed(bytes):
    """A transport message whose checksum the IP layer has yet to fill in."""


def address(text):
    """An IPv4 or IPv6 address in network order."""
    text = str(text)
    return socket.inet_pton(socket.AF_INET6 if ":" in text else socket.AF_INET, text)


def mac(value):
    return value if isinstance(value, bytes) else bytes.fromhex(value.replace(":", ""))


def checksum(data):
    """The Internet checksum: 2**16 is 1 modulo 0xFFFF, so one remainder sums all the words."""
    number = int.from_bytes(data + b"\0" * (len(data) % 2), "big")
    return -number % 0xFFFF if number else 0xFFFF


def _with_checksum(data, offset, value):
    return data[:offset] + struct.pack("!H", value) + data[offset + 2:]


def _summed(src, dst, proto, message):
    if not isinstance(message, Unsummed) or proto not in _CHECKSUM_OFFSETS:
        return bytes(message)
    value = checksum(address(src) + address(dst) + struct.pack("!II", len(message), proto)
                     + message)
    if proto == UDP and value == 0:
        value = 0xFFFF
    return _with_checksum(message, _CHECKSUM_OFFSETS[proto], value)


def udp(sport, dport, data=b""):
    return Unsummed(struct.pack("!HHHH", sport, dport, 8 + len(data), 0) + data)


def tcp(sport, dport, flags=ACK, data=b"", seq=0, ack=0, window=65535, options=b""):
    options += b"\0" * (-len(options) % 4)
    words = 5 + len(options) // 4
    header = struct.pack("!HHIIBBHHH", sport, dport, seq, ack, words << 4, flags, window, 0, 0)
    return Unsummed(header + options + data)


def dns_query(name="www.example.test", ident=7, flags=0x0100, counts=(1, 0, 0, 0), more=b""):
    """A question for an address. `more` follows it, as further records do."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split(".") if label)
    return struct.pack("!6H", ident, flags, *counts) + labels + b"\0\0\1\0\1" + more


def icmp(kind, code=0, data=b"", ident=0, seq=0):
    """An ICMP message; ident and seq are the two halves of its second word."""
    message = struct.pack("!BBHHH", kind, code, 0, ident, seq) + data
    return _with_checksum(message, 2, checksum(message))


def icmpv6(kind, code=0, data=b"", ident=0, seq=0):
    return Unsummed(struct.pack("!BBHHH", kind, code, 0, ident, seq) + data)


def ipv4(src, dst, proto, payload, ttl=64, ident=0, options=b"", offset=0, more=False,
         length=None):
    """An IPv4 packet. offset is a fragment's, in bytes; length replaces the true total length."""
    options += b"\0" * (-len(options) % 4)
    size = 20 + len(options)
    header = struct.pack("!BBHHHBBH", 0x40 | size // 4, 0,
                         size + len(payload) if length is None else length,
                         ident, more << 13 | offset // 8, ttl, proto, 0)
    header += address(src) + address(dst) + options
    return _with_checksum(header, 10, checksum(header)) + _summed(src, dst, proto, payload)


def extension(kind, size=8):
    """An IPv6 extension header of `size` bytes, for the `extensions` of ipv6()."""
    if kind == AH:
        return kind, bytes([size // 4 - 2]) + bytes(size - 2)
    if kind == ROUTING:
        return kind, bytes([size // 8 - 1, 253]) + bytes(size - 3)
    return kind, bytes([size // 8 - 1, 1, size - 4]) + bytes(size - 4)


def router_alert():
    """The hop-by-hop header that MLD messages carry."""
    return HOP_BY_HOP, bytes([0, 5, 2, 0, 0, 1, 0])


def fragment_header(ident, offset=0, more=False):
    return FRAGMENT, struct.pack("!BHI", 0, offset | more, ident)


def ipv6(src, dst, proto, payload, ttl=64, extensions=(), length=None):
    """An IPv6 packet. length replaces the true payload length."""
    body = _summed(src, dst, proto, payload)
    for kind, rest in reversed(extensions):
        body, proto = bytes([proto]) + rest + body, kind
    header = struct.pack("!IHBB", 6 << 28, len(body) if length is None else length, proto, ttl)
    return header + address(src) + address(dst) + body


def ip(src, dst, proto, payload, **fields):
    """A packet of the family that the addresses have."""
    return (ipv6 if ":" in str(src) else ipv4)(src, dst, proto, payload, **fields)


def fragments(src, dst, proto, payload, size=1232, ident=1):
    """The IP packets, of either family, that carry a message in pieces of `size` bytes."""
    message = _summed(src, dst, proto, payload)
    packets = []
    for offset in range(0, len(message), size):
        piece, more = message[offset:offset + size], offset + size < len(message)
        if ":" in str(src):
            header = fragment_header(ident, offset, more)
            packets.append(ipv6(src, dst, proto, piece, extensions=[header]))
        else:
            packets.append(ipv4(src, dst, proto, piece, ident=ident, offset=offset, more=more))
    return packets


def pppoe(packet, session=1):
    """A PPPoE session header around an IP packet, for ether()."""
    protocol = 0x0057 if packet[0] >> 4 == 6 else 0x0021
    return struct.pack("!BBHHH", 0x11, 0, session, len(packet) + 2, protocol) + packet


def labelled(packet, labels=1):
    """An Ethernet frame with an IP packet under MPLS labels."""
    stack = [struct.pack("!I", (16 + n) << 12 | (n == labels - 1) << 8 | 64) for n in range(labels)]
    return ether(b"".join(stack) + packet, ethertype=ETH_MPLS)


def arp_request(sender, target, sender_mac=SOURCE_MAC):
    return (struct.pack("!HHBBH", 1, ETH_IPV4, 6, 4, 1) + mac(sender_mac) + address(sender)
            + bytes(6) + address(target))


def ethertype_of(payload):
    """The type of what the builders above return, told by its first four bits."""
    return {0: ETH_ARP, 1: ETH_PPPOE, 4: ETH_IPV4, 6: ETH_IPV6}[payload[0] >> 4]


def ether(payload, vlans=(), ethertype=None, src=SOURCE_MAC, dst=DESTINATION_MAC):
    """An Ethernet frame. Each of vlans, outermost first, is an id or (tag type, id)."""
    tags = b"".join(struct.pack("!HH", *(tag if isinstance(tag, tuple) else (ETH_8021Q, tag)))
                    for tag in vlans)
    kind = ethertype_of(payload) if ethertype is None else ethertype
    return mac(dst) + mac(src) + tags + struct.pack("!H", kind) + payload


def pcap(records, link=LINK_ETHERNET, snap=262144, nanoseconds=True, order="<"):
    """A classic capture of records, each (UTC nanoseconds, frame), as bytes."""
    magic, unit_ns = (0xA1B23C4D, 1) if nanoseconds else (0xA1B2C3D4, 1000)
    parts = [struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, snap, link)]
    header = struct.Struct(order + "IIII")
    for time_ns, frame in records:
        seconds, rest_ns = divmod(time_ns, 10**9)
        kept = frame[:snap]
        parts += header.pack(seconds, rest_ns // unit_ns, len(kept), len(frame)), kept
    return b"".join(parts)


def _block(kind, body):
    body += b"\0" * (-len(body) % 4)
    size = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + size + body + size


def pcapng(records, link=LINK_ETHERNET, snap=262144):
    """The same as pcap(), in the pcapng format with one interface."""
    nanosecond_resolution = struct.pack("<HHB3xI", 9, 1, 9, 0)
    parts = [_block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)),
             _block(1, struct.pack("<HHI", link, 0, snap) + nanosecond_resolution)]
    for time_ns, frame in records:
        kept = frame[:snap]
        header = struct.pack("<IIIII", 0, *divmod(time_ns, 2**32), len(kept), len(frame))
        parts.append(_block(6, header + kept))
    return b"".join(parts)


def write_pcap(path, records, **options):
    with open(path, "wb") as file:
        file.write(pcap(records, **options))
