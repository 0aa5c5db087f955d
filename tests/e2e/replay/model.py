"""What a policy means, in exact arithmetic. It shares no code with the product.

The model reads the same mapping that weir gets as a policy file. A new match is a row of MATCHES,
a new part of a key a row of KEY_PARTS, and a new algorithm a class in algorithms.py.

It has room for every key, and its flows never expire. A list file is a name in `files`. As in
a replay, every packet is on every interface.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_network

from .algorithms import ALGORITHMS, Rate, duration_ns

ICMP, TCP, UDP, GRE, ICMPV6 = 1, 6, 17, 47, 58
SYN, RST, ACK = 0x02, 0x04, 0x10
TCP_FLAGS = {"syn": SYN, "rst": RST, "ack": ACK}
FIRST_CLIENT_PORT, WELL_KNOWN_PORTS = 32768, 1024
PROTOCOLS = {"tcp": {TCP}, "udp": {UDP}, "icmp": {ICMP, ICMPV6}}
ECHO_TYPES = {(ICMP, "request"): 8, (ICMP, "reply"): 0,
              (ICMPV6, "request"): 128, (ICMPV6, "reply"): 129}
TCP_ONLY = {"syn", "tcp-flags", "tcp-window"}
ONGOING_AFTER_NS = 3 * 10**9


@dataclass(frozen=True)
class Packet:
    time_ns: int
    direction: str
    source: object
    destination: object
    proto: int
    size: int
    source_port: int = None
    port: int = None
    flags: int = 0
    window: int = 0
    ttl: int = 64
    echo: str = None  # "request" or "reply"
    echo_id: int = None
    data: bytes = b""  # how a UDP payload starts; zeroes follow
    fragment: str = None  # "first" or "later"; a later one has the ports of its first, if any

    @property
    def is_syn(self):
        return self.proto == TCP and self.flags & (SYN | ACK) == SYN

    @property
    def remote(self):
        return self.source if self.direction == "in" else self.destination

    @property
    def flow(self):
        """The same for both directions."""
        ends = [(self.source, self.source_port), (self.destination, self.port)]
        local, remote = ends if self.direction == "out" else reversed(ends)
        return self.proto, local, remote, self.echo_id


network = lru_cache(maxsize=None)(ip_network)


def listed(value):
    return value if isinstance(value, list) else [value]


def in_prefixes(address, prefixes):
    return any(address in network(prefix) for prefix in listed(prefixes))


def in_ranges(port, ranges):
    ends = (str(each).split("-") for each in listed(ranges))
    return port is not None and any(int(end[0]) <= port <= int(end[-1]) for end in ends)


def has_proto(packet, protos):
    return any(packet.proto in PROTOCOLS.get(name, {name}) for name in listed(protos))


def has_port(packet, ports):
    items = (str(each).rpartition("/") for each in listed(ports))
    return any(in_ranges(packet.port, numbers) and (not proto or has_proto(packet, proto))
               for proto, _, numbers in items)


def has_tcp_flags(packet, words):
    return packet.proto == TCP and all(
        bool(packet.flags & TCP_FLAGS[word.removeprefix("no-")]) != word.startswith("no-")
        for word in listed(words))


def has_icmp_type(packet, types):
    own = (f"echo-{packet.echo}", ECHO_TYPES.get((packet.proto, packet.echo)))
    return packet.echo and any(each in own for each in listed(types))


def has_payload(packet, payload):
    """Every datagram of the generator is long enough for every pattern."""
    pattern, offset = bytes.fromhex(payload["hex"]), payload["offset"]
    return (packet.proto == UDP and packet.fragment != "later"
            and packet.data.ljust(64, b"\0")[offset:].startswith(pattern))


MATCHES = {
    "proto": has_proto,
    "except-proto": lambda packet, value: not has_proto(packet, value),
    "tcp-flags": has_tcp_flags,
    "tcp-window": lambda packet, value: packet.proto == TCP and in_ranges(packet.window, value),
    "ttl": lambda packet, value: in_ranges(packet.ttl, value),
    "port": has_port,
    "source-port": lambda packet, value: in_ranges(packet.source_port, value),
    "syn": lambda packet, value: packet.is_syn,
    "from": lambda packet, value: in_prefixes(packet.source, value),
    "to": lambda packet, value: in_prefixes(packet.destination, value),
    "except": lambda packet, value: not in_prefixes(packet.remote, value),
    "except-port": lambda packet, value: not has_port(packet, value),
    "except-files": lambda packet, value: not in_prefixes(packet.remote, value),
    "from-files": lambda packet, value: in_prefixes(packet.remote, value),
    "icmp-type": has_icmp_type,
    "length": lambda packet, value: in_ranges(packet.size, value),
    "fragment": lambda packet, value: bool(packet.fragment) == value,
    "payload": has_payload,
    "interface": lambda packet, value: True,
}


def prefixes_of(items, files):
    names = (item["file"] if isinstance(item, dict) else item for item in listed(items))
    return [prefix for name in names for prefix in files[name]]


def with_files_read(keys, files):
    """A rule with prefixes in place of names. Inbound, `from` adds to `from-files`."""
    keys = {key: prefixes_of(value, files) if key.endswith("-files") else value
            for key, value in keys.items()}
    if "from-files" in keys and keys.get("direction", "in") == "in":
        keys["from-files"] += listed(keys.pop("from", []))
    return keys


def masked(address, keys, shortest=0):
    length = keys.get("ipv4-prefix", 32) if address.version == 4 else keys.get("ipv6-prefix", 64)
    length = max(length, shortest)
    return address.version, length, int(address) >> address.max_prefixlen - length


KEY_PARTS = {
    "total": lambda packet, keys: None,
    "source": lambda packet, keys: masked(packet.source, keys),
    "destination": lambda packet, keys: masked(packet.destination, keys),
    "port": lambda packet, keys: packet.port,
    "source-port": lambda packet, keys: packet.source_port,
    "interface": lambda packet, keys: None,
}


class Bans:
    """The Nth refusal in a period that starts at a key's first bans the key."""

    def __init__(self, keys):
        self.after = Rate.parse(keys["ban-after"])
        self.for_ns = duration_ns(keys.get("ban-for", "10min"))
        self.scope = keys.get("ban-scope", "rule")
        self.strikes, self.until_ns = defaultdict(list), Counter()

    def holds(self, key, time_ns):
        return time_ns < self.until_ns[key]

    def strike(self, key, time_ns):
        strikes = self.strikes[key]
        if strikes and time_ns >= strikes[0] + self.after.period_ns:
            strikes.clear()
        strikes.append(time_ns)
        if len(strikes) == self.after.count:
            strikes.clear()
            self.until_ns[key] = time_ns + self.for_ns


class Ongoing:
    """UDP flows and tunnels in which each side has sent 3 s after the first packet that left."""

    def __init__(self):
        self.start_ns, self.late = {}, defaultdict(set)

    def follow(self, packet):
        if packet.proto in (UDP, GRE) and packet.direction == "out" and packet.fragment != "later":
            self.start_ns.setdefault(packet.flow, packet.time_ns)
        if packet.time_ns - self.start_ns.get(packet.flow, packet.time_ns) >= ONGOING_AFTER_NS:
            self.late[packet.flow].add(packet.direction)

    def holds(self, packet):
        return len(self.late[packet.flow]) == 2


class Rule:
    def __init__(self, keys):
        self.keys = keys
        self.name = keys["name"]
        self.rate = Rate.parse(keys["rate"])
        self.direction = keys.get("direction", "in")
        self.per = listed(keys.get("per", "source" if self.direction == "in" else "destination"))
        self.action = keys.get("action", "drop")
        self.drops = self.action in ("drop", "reject")
        spares_replies = (self.direction == "in" and not self.rate.in_bytes
                          and self.per in (["source"], ["total"]))
        self.exempt = set(listed(keys.get("exempt", ["replies"] if spares_replies else [])))
        self.algorithm = ALGORITHMS[keys.get("algorithm", "token-bucket")]
        self.overrides = {network(prefix): limit
                          for prefix, limit in keys.get("overrides", {}).items()}
        self.bans = Bans(keys) if "ban-after" in keys else None
        self.limiters = {}

    def matches(self, packet):
        return packet.direction == self.direction and all(
            match(packet, self.keys[key]) for key, match in MATCHES.items() if key in self.keys)

    def serves(self, port, only_udp):
        """Whether it names the port as that of a service."""
        ports = listed(self.keys.get("port", [])) if self.direction == "in" else []
        if not only_udp:
            return in_ranges(port, [str(each).rpartition("/")[2] for each in ports])
        datagram = Packet(0, "in", None, None, UDP, 0, port=port)
        return has_port(datagram, ports) and not self.keys.keys() & TCP_ONLY and all(
            MATCHES[key](datagram, self.keys[key])
            for key in ("proto", "except-proto") if key in self.keys)

    def spares(self, packet, earned):
        return bool(self.exempt & earned) or self._override(packet)[1] == "unlimited"

    def has_banned(self, packet):
        return self.bans and self.bans.holds(self._remote_key(packet), packet.time_ns)

    def admits(self, packet):
        limiter = self._limiter(packet)
        return (limiter and not self.has_banned(packet)
                and limiter.admits(self._cost(packet), packet.time_ns))

    def refuse(self, packet):
        if self.bans and not self.has_banned(packet):
            self.bans.strike(self._remote_key(packet), packet.time_ns)

    def charge(self, packet):
        """Returns how long the packet waits."""
        limiter = self._limiter(packet)
        limiter.charge(self._cost(packet))
        return 0 if self.action == "count" else getattr(limiter, "delay_ns", 0)

    def marked(self, mark):
        value, _, mask = self.keys["mark"].partition("/")
        return mark & ~int(mask or "0xffffffff", 16) | int(value, 16)

    def _override(self, packet):
        """(prefix length, limit) of the longest override for the packet, or of the rule itself."""
        return max(((prefix.prefixlen, limit) for prefix, limit in self.overrides.items()
                    if packet.remote in prefix), key=lambda each: each[0], default=(0, self.keys))

    def _remote_key(self, packet):
        return masked(packet.remote, self.keys, shortest=self._override(packet)[0])

    def _limiter(self, packet):
        """None if the rate is 0."""
        _, limit = self._override(packet)
        parts = {part: KEY_PARTS[part](packet, self.keys) for part in self.per}
        if limit is not self.keys:
            remote = "source" if self.direction == "in" else "destination"
            parts[remote] = limit.get("group") or self._remote_key(packet)
        key = tuple(parts.values())
        if key not in self.limiters:
            rate = Rate.parse(limit["rate"])
            keys = {**self.keys, "burst": rate.count, **limit}
            self.limiters[key] = self.algorithm(rate, keys) if rate.count else None
        return self.limiters[key]

    def _cost(self, packet):
        return packet.size if self.rate.in_bytes else 1


class Model:
    """Judges packets in order, and counts them.

    counters is keyed by (rule name or "other", counter, "packets" or "bytes"). Where several rules
    could take the blame for a drop, any one may, so each counts it as "maybe limited".
    `mark` and `delay_ns` are those of the last packet, if it passed.
    """

    def __init__(self, policy, files):
        self.policy, self.files = policy, files
        self.rules = [Rule(with_files_read(keys, files)) for keys in policy["rules"]]
        self.flows, self.ongoing = set(), Ongoing()
        self.counters = Counter()
        self.mark = self.delay_ns = 0

    def passes(self, packet):
        self.mark = self.delay_ns = 0
        passed = self._judge(packet)
        if passed and packet.direction == "out" and self._opens_flow(packet):
            self.flows.add(packet.flow)
        if passed and packet.direction == "out":
            self.ongoing.follow(packet)
        return passed

    def _judge(self, packet):
        if packet.direction == "out" and all(rule.direction == "in" for rule in self.rules):
            return True  # With no outbound rule, weir counts nothing that leaves.
        if packet.direction == "in":
            self.ongoing.follow(packet)
        if self._listed(packet, "allow") or self._listed(packet, "allow-files"):
            self._count("other", "allowed", packet)
            return True
        if packet.direction == "in" and (cause := self._shut_out(packet)):
            self._count("other", cause, packet)
            return False
        return self._rules_admit(packet)

    def _listed(self, packet, key):
        entries = listed(self.policy.get(key, []))
        if key.endswith("-files"):
            entries = prefixes_of(entries, self.files)
        return in_prefixes(packet.remote, entries)

    def _shut_out(self, packet):
        if self._listed(packet, "deny"):
            return "denied"
        if any(rule.has_banned(packet) and rule.bans.scope == "all" for rule in self.rules):
            return "banned"
        if self._listed(packet, "deny-files") and "replies" not in self._exemptions(packet):
            return "denied"
        return None

    def _rules_admit(self, packet):
        earned = self._exemptions(packet)
        matching = [rule for rule in self.rules if rule.matches(packet)]
        sparing = [rule for rule in matching if rule.spares(packet, earned)]
        exceeded = [rule for rule in matching if rule not in sparing and not rule.admits(packet)]
        for rule in exceeded:
            if not rule.drops:
                self._count(rule.name, "limited", packet)
            if rule.action == "mark":
                self.mark = rule.marked(self.mark)

        refusing = [rule for rule in exceeded if rule.drops]
        if refusing:
            self._blame(refusing, packet)
            return False
        for rule in matching:
            if rule in exceeded:
                continue
            self._count(rule.name, "passed", packet)
            if rule in sparing:
                self._count(rule.name, "exempt", packet)
            else:
                self.delay_ns = max(self.delay_ns, rule.charge(packet))
        return True

    def _blame(self, refusing, packet):
        suspects = [rule for rule in refusing if rule.per == ["total"]] or refusing
        for rule in suspects:
            self._count(rule.name, "limited" if len(suspects) == 1 else "maybe limited", packet)
            rule.refuse(packet)
        self._count("other", "refused", packet)

    def _exemptions(self, packet):
        earned = {"replies": packet.flow in self.flows, "ongoing": self.ongoing.holds(packet)}
        return {name for name, holds in earned.items() if holds and packet.direction == "in"}

    def _opens_flow(self, packet):
        if packet.proto == UDP and packet.fragment != "later":
            query = packet.port < WELL_KNOWN_PORTS
            first = WELL_KNOWN_PORTS if query else FIRST_CLIENT_PORT
            return packet.source_port >= first and not any(
                rule.serves(packet.source_port, only_udp=query) for rule in self.rules)
        return packet.is_syn or packet.echo == "request"

    def _count(self, owner, counter, packet):
        self.counters[owner, counter, "packets"] += 1
        self.counters[owner, counter, "bytes"] += packet.size
