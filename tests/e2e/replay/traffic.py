"""Short words for the traffic that replay tests send. A record is (UTC nanoseconds, frame)."""

import pytest

from lab.packets import TCP, UDP, ether, ip, tcp, udp

US, MS, SECOND = 10**3, 10**6, 10**9
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
MIDNIGHT = 20000 * DAY

HOST, PEER, OTHER = "192.0.2.1", "198.51.100.7", "203.0.113.9"
HOST6, PEER6, OTHER6 = "2001:db8::1", "2001:db8:1::7", "2001:db8:2::9"
HOSTS = (HOST, HOST6)


def host_for(peer):
    return HOST6 if ":" in peer else HOST


def datagram(src=PEER, dst=None, sport=4000, dport=53, size=None):
    """A UDP frame, by default to the host; size is in IP bytes."""
    data = bytes(size - (48 if ":" in src else 28) if size else 0)
    return ether(ip(src, dst or host_for(src), UDP, udp(sport, dport, data)))


def segment(flags, src=PEER, dst=None, sport=4000, dport=80):
    return ether(ip(src, dst or host_for(src), TCP, tcp(sport, dport, flags)))


def numbered_source(number):
    """One of 16 million distinct addresses."""
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def at_once(frames, at=0):
    return [(MIDNIGHT + at, frame) for frame in frames]


def spaced(frames, gap, at=0):
    """gap may be a Fraction of nanoseconds."""
    return [(MIDNIGHT + at + index * gap.numerator // gap.denominator, frame)
            for index, frame in enumerate(frames)]


def rule(rate, name="r", **keys):
    return {"name": name, "rate": rate, **{k.replace("_", "-"): v for k, v in keys.items()}}


def allowance(packets, **keys):
    """A rule that admits so many packets, and refills too slowly to matter."""
    return rule("1/day", burst=packets, **keys) if packets else rule(0, **keys)


def policy(*rules, **keys):
    return {"rules": list(rules), **{k.replace("_", "-"): v for k, v in keys.items()}}


def cases(names, table):
    """Parametrizes a test by a dict from each case's name to its arguments."""
    return pytest.mark.parametrize(names, list(table.values()), ids=list(table))


def passed_by_source(replay, limits, sources, count=1):
    """How many of `count` datagrams pass from each of the sources, which send in turn."""
    frames = [datagram(source) for source in sources for _ in range(count)]
    verdicts = replay(limits, at_once(frames)).verdicts
    return {source: verdicts[n * count:(n + 1) * count].count("+")
            for n, source in enumerate(sources)}


def check_trains(replay, limit, steps):
    """Each step is (time after midnight UTC, IP bytes, the verdicts of that many such packets)."""
    records = [record for at, size, verdicts in steps
               for record in at_once([datagram(size=size)] * len(verdicts), at)]
    outcome = replay(policy(limit), records)
    assert outcome.verdicts == "".join(step[2] for step in steps)
    return outcome
