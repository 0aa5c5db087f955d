"""Random policies and packet sequences, from pools small enough that they meet often."""

from dataclasses import replace
from ipaddress import ip_address
from itertools import chain, count

from lab import packets as wire
from lab.packets import ACK, GRE, ICMP, ICMPV6, RST, SYN, TCP, UDP

from .model import WELL_KNOWN_PORTS, Packet, listed
from .traffic import DAY, MIDNIGHT, MS, SECOND, US

LOCALS = {4: ["192.0.2.1", "192.0.2.130"], 6: ["2001:db8::1", "2001:db8:0:1::1"]}
LOCAL_PREFIXES = ["192.0.2.0/24", "2001:db8::/48"]
NEAR_PREFIXES = LOCALS[4] + LOCALS[6] + ["192.0.2.128/25", "2001:db8:0:1::/64"]
REMOTES = ["198.51.100.7", "198.51.100.8", "198.51.100.200", "198.51.101.7", "203.0.113.9",
           "2001:db8:1::7", "2001:db8:1::8", "2001:db8:1:1::7", "2001:db8:2::9", "c633:6407::"]
REMOTE_PREFIXES = ["198.51.100.7", "198.51.100.0/25", "198.51.100.0/23", "203.0.113.0/24",
                   "2001:db8:1::7", "2001:db8:1::/64", "2001:db8:1::/48", "2001:db8:2::/47"]
PORTS = [22, 53, 80, 443, 7999, 8000, 8100, 8101]
PORT_RANGES = [22, 53, 443, "1-1023", "8000-8100", "8100-9000", "40000-40020"]
FIRST_CLIENT_PORT, FIRST_LOW_PORT = 40000, 8980
RATES = [("10ms", 3), ("250ms", 30), ("s", 100), ("3s", 200), ("min", 300)]
# Rules are in no order, so no two of these set one bit differently.
MARKS = ["0x1/0x1", "0x20/0xf0", "0x80000000/0xff000000"]
LENGTHS = ["0-80", 100, "81-99", "101-700", "700-65535"]
TCP_FLAGS = ["ack", "no-syn", ["ack", "no-syn"], ["syn", "ack"], ["rst", "no-ack"]]
WINDOWS, WINDOW_RANGES = [0, 512, 513, 65535], [0, "0-512", "513-65535", 1024]
TTLS, TTL_RANGES = [1, 63, 64, 255], [64, "0-63", "64-254", 255]
ICMP_TYPES = ["echo-request", "echo-reply", 8, 129, 13]
DATA = [b"", b"\xff\xff\xff\xffTSource Engi", b"\xff\xff\xff\xffU", b"\0\0\0\0T"]
PAYLOADS = [(0, DATA[1]), (0, DATA[1][:5]), (0, DATA[1][:4]), (4, b"T"), (13, b"\0\0\0")]
PERS = [None] * 5 + ["total", "total", "source", "destination", ["source", "destination"],
                     ["source", "port"], ["destination", "port"], ["source", "source-port"],
                     ["port"], ["port", "source-port"], ["interface"], ["source", "interface"]]
FILES = ["list0", "list1", "list2"]
# Each spell of packets is under 3 s long and over 3 s from the next, so that none comes just as a
# flow becomes ongoing.
SPELLS, SPELL_GAP_NS = 3, 31 * SECOND // 10


def some(rng, pool):
    return rng.sample(pool, rng.randint(1, 3))


def add_matches(rng, rule):
    near, far = ("to", "from") if rule.get("direction", "in") == "in" else ("from", "to")
    protos = rng.choice([None, None, None, "tcp", "udp", ["tcp", "udp"], "icmp", [GRE, "icmp"]])
    if protos:
        rule["proto"] = protos
    if protos in (None, "tcp", "udp", ["tcp", "udp"]):
        for key, chance in (("port", 0.3), ("source-port", 0.15)):
            if rng.random() < chance:
                rule[key] = some(rng, PORT_RANGES)
    if protos in (None, "tcp") and rng.random() < 0.15:
        rule["syn"] = True
    if rng.random() < 0.25:
        rule[far] = some(rng, REMOTE_PREFIXES)
    if rng.random() < 0.15:
        # A rule whose two ends share no family is an error.
        families = {":" in prefix for prefix in rule.get(far, REMOTE_PREFIXES)}
        rule[near] = some(rng, [prefix for prefix in NEAR_PREFIXES if (":" in prefix) in families])


def add_rare_matches(rng, rule):
    """None that would leave the rule nothing to match, which is an error."""
    def chance(odds):
        return rng.random() < odds

    protos, has_ports = rule.get("proto"), rule.keys() & {"port", "source-port", "syn"}
    has_addresses = rule.keys() & {"from", "to"}
    if protos in (None, "icmp") and not has_ports and not has_addresses and chance(0.2):
        rule["icmp-type"] = some(rng, ICMP_TYPES)
    elif protos in (None, "udp") and "syn" not in rule and chance(0.25):
        offset, pattern = rng.choice(PAYLOADS)
        rule["payload"] = {"offset": offset, "hex": pattern.hex()}
    elif protos in (None, "tcp", "udp") and chance(0.25):
        rule["except-port"] = [80, 8100] if "port" in rule else some(rng, PORT_RANGES)
    if chance(0.2):
        rule["except"] = (["198.51.100.8", "2001:db8:1::8"] if has_addresses
                          else some(rng, REMOTE_PREFIXES))
    for key, name in zip(("from-files", "except-files"), rng.sample(FILES, 2)):
        if chance(0.15):
            rule[key] = name
    if chance(0.15):
        rule["length"] = some(rng, LENGTHS)
    if chance(0.12):
        rule["fragment"] = chance(0.5)
    if chance(0.1):
        rule["interface"] = "eth0"


def add_header_matches(rng, rule):
    is_plain = not rule.keys() & {"payload", "icmp-type", "syn"}
    if is_plain and rule.get("proto") in (None, "tcp") and rng.random() < 0.25:
        rule.update(rng.choice([{"tcp-flags": flags} for flags in TCP_FLAGS]
                               + [{"tcp-window": some(rng, WINDOW_RANGES)}]))
    elif is_plain and "proto" not in rule:
        for key in sorted(rule.keys() & {"port", "except-port"}):
            rule[key] = [f"{rng.choice(['', 'tcp/', 'udp/'])}{each}" for each in rule[key]]
        if "port" not in rule and rng.random() < 0.2:
            rule["except-proto"] = some(rng, ["tcp", "udp", "icmp", GRE])
    if rng.random() < 0.15:
        rule["ttl"] = some(rng, TTL_RANGES)


def add_key(rng, rule):
    per = rng.choice(PERS)
    if "icmp" in listed(rule.get("proto")) or "icmp-type" in rule:
        per = rng.choice([each for each in PERS if "port" not in str(each)])
    if per:
        rule["per"] = per
    if {None, "source", "destination"} & set(listed(per)) and rng.random() < 0.4:
        rule["ipv4-prefix"] = rng.choice([8, 23, 24, 25, 31, 32])
        rule["ipv6-prefix"] = rng.choice([32, 47, 48, 64, 127, 128])
    if "direction" not in rule and (isinstance(per, list) or rng.random() < 0.3):
        rule["exempt"] = rng.choice([[], ["replies"]])
    if "direction" not in rule and "udp" in listed(rule.get("proto", "udp")):
        if not rule.keys() & {"syn", "icmp-type"} and rng.random() < 0.3:
            rule["exempt"] = ["ongoing"]


def random_limit(rng, unit, rule):
    scale = 400 if unit else 1
    period, most = rng.choice(RATES[rule.get("slots", 0) > 10:])
    if "algorithm" in rule:
        most = min(most, rng.choice([5, 30, 100]))
    limit = {"rate": f"{rng.randint(scale // 4 + 1, most * scale)}{unit}/{period}"}
    if "algorithm" not in rule and (unit or rng.random() < 0.7):
        burst = rng.randint(scale // 4 + 1, 12 * scale)
        limit["burst"] = f"{burst}B" if unit else burst
    return limit


def add_limit(rng, rule):
    if rng.random() < 0.04:
        rule["rate"] = 0
        return
    rule.update(rng.choice([
        {}, {}, {"algorithm": "fixed-window"}, {"algorithm": "sliding-log"},
        {"algorithm": "sliding-window", "slots": rng.choice([2, 3, 10, 60])},
        {"algorithm": "leaky-bucket", "max-delay": rng.choice(["7ms", "100ms", "2s"])}]))
    shape = "" if rule.get("algorithm") == "sliding-log" else rng.choice(["", "", "B"]), rule
    rule.update(random_limit(rng, *shape))
    remote = "destination" if "direction" in rule else "source"
    has_own_limits = rule.get("per") in (None, [remote, "port"], [remote, "source-port"])
    if (has_own_limits or rule.get("per") == "total") and rng.random() < 0.5:
        limits = ["unlimited"]
        if has_own_limits:
            group = {**random_limit(rng, *shape), "group": "g"}
            limits += [{"rate": 0}, group, group, *(random_limit(rng, *shape) for _ in range(3))]
        rule["overrides"] = {prefix: rng.choice(limits)
                             for prefix in rng.sample(REMOTE_PREFIXES, rng.randint(1, 5))}


def random_rule(rng, name):
    rule = {"name": name}
    if rng.random() < 0.25:
        rule["direction"] = "out"
    if rng.random() < 0.2:
        rule["action"] = "count"
    elif rng.random() < 0.3:
        rule.update(rng.choice([{"action": "mark", "mark": mark} for mark in MARKS]
                               + [{"action": "reject"}]))
    for add in (add_matches, add_rare_matches, add_header_matches, add_key, add_limit):
        add(rng, rule)
    return rule


def add_banning_rule(rng, rules):
    """Only the rule that is blamed for a drop counts it towards a ban, so this one has no rival."""
    for rule in rules:
        if "direction" not in rule and rule.get("per") != "total" and "mark" not in rule:
            rule["action"] = "count"
    rule = {"name": "bans", "ban-after": f"{rng.choice([1, 2, 5, 20])}/min",
            "ban-for": rng.choice(["1s", "2s", "1min"]), "ban-scope": rng.choice(["rule", "all"]),
            "ipv4-prefix": rng.choice([24, 32])}
    if rng.random() < 0.5:
        add_matches(rng, rule)
    add_limit(rng, rule)
    rules.insert(rng.randint(0, len(rules)), rule)


def random_files(rng):
    return {name: rng.sample(REMOTE_PREFIXES, rng.randint(1, 2)) for name in FILES}


def random_policy(rng, files):
    policy = {"rules": [random_rule(rng, f"r{n}") for n in range(rng.choice([1, 2, 3, 5, 8, 20]))]}
    for key in ("allow", "deny"):
        if rng.random() < 0.3:
            policy[key] = rng.sample(REMOTE_PREFIXES, rng.randint(1, 2))
        if rng.random() < 0.3:
            policy[f"{key}-files"] = rng.sample(sorted(files), rng.randint(1, 2))
    if rng.random() < 0.15:
        policy.setdefault("deny-files", []).append({"file": FILES[0], "interface": ["eth0"]})
    if rng.random() < 0.4:
        add_banning_rule(rng, policy["rules"])
    return policy


def random_ports(rng, proto):
    """Of an inbound packet whose answer could be no request, which the model would take it for."""
    while True:
        source_port, port = rng.choice(PORTS), rng.choice(PORTS)
        if proto != UDP or not source_port < WELL_KNOWN_PORTS <= port:
            return {"source_port": source_port, "port": port}


def random_packet(rng):
    """An inbound packet, at time 0, of no flow that the host opened."""
    source = ip_address(rng.choice(REMOTES))
    icmp = ICMP if source.version == 4 else ICMPV6
    packet = Packet(0, "in", source, ip_address(rng.choice(LOCALS[source.version])),
                    rng.choice([TCP, TCP, UDP, UDP, icmp, GRE]), 0)
    if packet.proto == icmp:
        return replace(packet, echo="request", echo_id=1)
    if packet.proto == GRE:
        return packet
    flags = rng.choice([SYN, SYN | ACK, ACK, RST]) if packet.proto == TCP else 0
    return replace(packet, flags=flags, **random_ports(rng, packet.proto))


def answer_to(packet):
    return replace(packet, direction="in" if packet.direction == "out" else "out",
                   source=packet.destination, destination=packet.source,
                   source_port=packet.port, port=packet.source_port,
                   flags=ACK if packet.proto == TCP else 0, echo=packet.echo and "reply")


def opening(rng, port):
    """The host's first packet of a new conversation."""
    packet = answer_to(random_packet(rng))
    if packet.echo:
        return replace(packet, echo="request", echo_id=port)
    if packet.proto == GRE:
        return packet
    return replace(packet, source_port=port, flags=SYN if packet.proto == TCP else 0)


def train_of(rng, packet, length):
    """Like packets, which may be the pieces of a datagram, or pieces with no first one."""
    if packet.proto != UDP:
        return [packet] * length
    packet, choice = replace(packet, data=rng.choice(DATA)), rng.random()
    later = replace(packet, fragment="later")
    if choice < 0.05:
        return [replace(later, source_port=None, port=None)] * length
    if choice < 0.25:
        return [replace(packet, fragment="first")] + [later] * (length - 1)
    return [packet] * length


def random_packets(rng, total):
    """Trains of packets over a few seconds: strangers, regulars, answers, openings and replies."""
    time_ns = MIDNIGHT + rng.randrange(DAY)
    client_ports = chain.from_iterable(zip(count(FIRST_CLIENT_PORT), count(FIRST_LOW_PORT)))
    opened, packets, spell = [], [], 0
    regulars = [replace(random_packet(rng), proto=UDP, flags=0, echo=None, echo_id=None,
                        **random_ports(rng, UDP)) for _ in range(3)]
    while len(packets) < total:
        if len(packets) * SPELLS // total > spell:
            spell, time_ns = spell + 1, time_ns + SPELL_GAP_NS
        choice, length = rng.random(), rng.choice([1, 1, 2, 5, 15])
        if choice < 0.1:
            packet, length = opening(rng, next(client_ports)), 1
            opened.append(packet)
        elif choice < 0.3 and opened:
            packet = answer_to(rng.choice(opened[-5:]))
        elif choice < 0.45:
            packet = answer_to(random_packet(rng))
        elif choice < 0.65:
            packet = rng.choice(regulars)
            packet = rng.choice([packet, answer_to(packet)])
        else:
            packet = random_packet(rng)
        for each in train_of(rng, packet, length):
            time_ns += rng.randrange(rng.choice([1, 1, 10 * US, MS, MS, 25 * MS]))
            packets.append(replace(each, time_ns=time_ns, ttl=rng.choice(TTLS),
                                   window=rng.choice(WINDOWS),
                                   size=rng.choice([80, 100, rng.randint(80, 1500)])))
    return packets


def transport(packet, size):
    if packet.fragment == "later":
        return packet.data.rjust(8 + len(packet.data), b"\0").ljust(size, b"\0")
    if packet.proto == TCP:
        return wire.tcp(packet.source_port, packet.port, packet.flags, bytes(size - 20),
                        window=packet.window)
    if packet.proto == UDP:
        return wire.udp(packet.source_port, packet.port, packet.data.ljust(size - 8, b"\0"))
    if packet.proto == GRE:
        return bytes(size)
    build, request, reply = (wire.icmp, 8, 0) if packet.proto == ICMP else (wire.icmpv6, 128, 129)
    return build(request if packet.echo == "request" else reply, data=bytes(size - 8),
                 ident=packet.echo_id)


def frame_of(rng, packet):
    """The packet on the wire, in one of the wrappings that must make no difference."""
    extra = rng.choice([0, 0, 8, 16])
    piece = {"ident": int(packet.port is not None), "offset": 1480 * (packet.fragment == "later"),
             "more": bool(packet.fragment)}
    if packet.source.version == 4:
        header, fields = 20, {"options": b"\1" * extra, **piece}
    elif packet.fragment:
        header, extra, fields = 48, 0, {"extensions": [wire.fragment_header(**piece)]}
    else:
        header = 40
        fields = {"extensions": [wire.extension(wire.DESTINATION_OPTIONS)] * (extra // 8)}
    payload = wire.ip(packet.source, packet.destination, packet.proto,
                      transport(packet, packet.size - header - extra), ttl=packet.ttl, **fields)
    if rng.random() < 0.05:
        return wire.labelled(payload, rng.choice([1, 2, 16]))
    if rng.random() < 0.1:
        payload = wire.pppoe(payload)
    return wire.ether(payload, vlans=range(1, rng.choice([1, 1, 1, 2, 3, 5])))
