"""Exchanges between the host and a peer, for the tests of exemptions."""

from lab.packets import ACK, ICMP, ICMPV6, TCP, UDP, ether, icmp, icmpv6, ip, tcp, udp

from .traffic import HOSTS, MIDNIGHT, MS, SECOND, spaced


class Link:
    """Packets between the host and one peer, in one family."""

    def __init__(self, host, peer, stranger):
        self.host, self.peer, self.stranger = host, peer, stranger
        self.is_ipv6 = ":" in host

    def out(self, message):
        return ip(self.host, self.peer, *message)

    def back(self, message, source=None):
        return ip(source or self.peer, self.host, *message)

    def icmp(self, ipv4_type, ipv6_type, **fields):
        if self.is_ipv6:
            return ICMPV6, icmpv6(ipv6_type, **fields)
        return ICMP, icmp(ipv4_type, **fields)

    def ping(self, ident):
        return self.icmp(8, 128, ident=ident)

    def pong(self, ident):
        return self.icmp(0, 129, ident=ident)

    def nobody_listens(self, quoted):
        """The host's own "port unreachable"."""
        return self.out(self.icmp(3, 1, code=4 if self.is_ipv6 else 3, data=quoted))

    def too_big(self, quoted):
        """From a router on the path, which quotes as little as it may."""
        kept = quoted[:48 if self.is_ipv6 else 28]
        message = self.icmp(3, 2, code=0 if self.is_ipv6 else 4, seq=1280, data=kept)
        return self.back(message, self.stranger)


def over_tcp(sport, dport, flags=ACK, **fields):
    return TCP, tcp(sport, dport, flags, **fields)


def over_udp(sport, dport):
    return UDP, udp(sport, dport)


def timed_verdicts(replay, limits, timed_packets):
    """Each is (seconds, an IP packet)."""
    records = [(MIDNIGHT + int(seconds * SECOND), ether(packet))
               for seconds, packet in timed_packets]
    return replay(limits, records, HOSTS).verdicts


def check_steps(replay, limits, steps):
    """Each step is (what it shows, an IP packet, its verdict). Steps are 1 ms apart."""
    records = spaced([ether(packet) for _, packet, _ in steps], MS)
    outcome = replay(limits, records, HOSTS)
    assert [name for (name, _, wanted), got in zip(steps, outcome.verdicts) if got != wanted] == []
