"""Every shipped policy against every kind of flood, mixed with the real traffic of its job.

Each cap is cut to a burst of CAP packets, so that a small flood spends it.
"""

import json
import random
import subprocess
from dataclasses import dataclass
from itertools import count

import pytest
import yaml

from lab import packets as wire
from lab.packets import ACK, ESP, GRE, RST, SYN, TCP, UDP, ether, ip
from replay.conftest import Replay
from replay.conversation import Link, over_tcp, over_udp
from replay.traffic import HOST, HOST6, HOSTS, HOUR, MS, SECOND, at_once, spaced

from .support import BUILTIN, EXAMPLES, INFO_QUERY
from .test_all import RECIPES, is_cap

CAP, PACKETS = 20, 150
SSH, SCTP = 22, 132
SERVICE_PORTS = [53, 80, 443, 8080, 27015]
CDN = {4: "192.0.2.77", 6: "2001:db8:cd::77"}


@dataclass(frozen=True)
class Flood:
    proto: str
    kind: str = ""
    port: int = None  # None for any


FLOODS = [
    *(Flood("tcp", kind, port) for kind in ("syn", "ack", "rst", "syn-ack")
      for port in (SSH, 9, *SERVICE_PORTS)),
    *(Flood("udp", "plain", port) for port in (SSH, 9, *SERVICE_PORTS)),
    *(Flood("udp", "reflected", port) for port in (SSH, 123, None)),
    Flood("udp", "query", 27015), Flood("udp", "fragments", 9), Flood("udp", "fragments", 53),
    Flood("udp", "orphans"), Flood("tcp", "fragments", 8080),
    Flood("icmp", "ping"), Flood("icmp", "pong"), Flood("icmp", "error"),
    Flood("sctp", "plain", SSH), Flood("sctp", "plain", 443), Flood("gre"), Flood("esp"),
]
TCP_FLAGS = {"syn": SYN, "ack": ACK, "rst": RST, "syn-ack": SYN | ACK, "fragments": ACK}


def flood_packets(flood, rng, source, host):
    """What one forged source sends."""
    link = Link(host, source, source)
    ports = rng.randrange(1024, 65536), flood.port or rng.randrange(1024, 27000)
    if flood.kind == "reflected":
        ports = rng.choice([19, 53, 123, 389, 1900, 4500, 11211, 37810, ports[0]]), ports[1]
    data = INFO_QUERY if flood.kind == "query" else bytes(60)
    message = {
        "tcp": (TCP, wire.tcp(*ports, TCP_FLAGS.get(flood.kind, 0), data, ack=rng.getrandbits(32))),
        "udp": (UDP, wire.udp(*ports, data)),
        "sctp": (SCTP, bytes(wire.udp(*ports, data))),
        "gre": (GRE, data),
        "esp": (ESP, data),
        "icmp": {"ping": link.ping(7), "pong": link.pong(7)}.get(flood.kind)
        or link.icmp(3, 1, code=3, data=link.out(over_udp(*ports))),
    }[flood.proto]
    if flood.kind in ("fragments", "orphans"):
        return wire.fragments(source, host, *message, size=48)[flood.kind == "orphans":]
    return [link.back(message)]


def all_but_ssh(flood):
    return (flood.proto, flood.port) != ("tcp", SSH)


def own_traffic(link, number):
    """What any host does: a DNS query, a download, a ping, and an error about the download."""
    port = 40000 + number
    syn = link.out(over_tcp(port, 443, SYN))
    return [link.out(over_udp(port, 53)), link.back(over_udp(53, port)), syn,
            link.back(over_tcp(443, port, SYN | ACK)), link.out(over_tcp(port, 443)),
            link.back(over_tcp(443, port, data=b"x")), link.too_big(syn),
            link.out(link.ping(port)), link.back(link.pong(port)),
            ip(link.peer, link.host, wire.VRRP, bytes(20), ttl=255)]


def visit(port):
    def packets(link, number):
        ports = 50000 + number, port
        return [link.back(over_tcp(*ports, SYN)),
                link.out(over_tcp(*ports[::-1], SYN | ACK, seq=9)),
                link.back(over_tcp(*ports, ack=10, data=b"x")),
                link.out(over_tcp(*ports[::-1], RST))]
    return packets


def exchange(port):
    def packets(link, _):
        return [link.out(over_udp(port, 50000)), link.back(over_udp(50000, port))]
    return packets


def tunnel(link, _):
    return [link.out((ESP, bytes(40))), link.back((ESP, bytes(40)))]


# Each policy: the floods that it says it caps, and what its clients do. They came before the flood.
JOBS = {
    "cdn-origin": (all_but_ssh, [visit(443)]),
    "dns": (all_but_ssh, [visit(53), exchange(53)]),
    "docker": (all_but_ssh, [visit(8080), exchange(51820), tunnel]),
    "game": (all_but_ssh, [exchange(27015)]),
    "nginx-429": (lambda flood: False, [visit(80)]),
    "ping": (lambda flood: flood.kind == "ping", [visit(443), exchange(53)]),
    "reflection": (lambda flood: flood.proto == "udp", [visit(443), exchange(51820), tunnel]),
    "router": (lambda flood: False, [visit(443), exchange(53), tunnel]),
    "ssh": (lambda flood: False, [visit(443)]),
    "web": (all_but_ssh, [visit(443), visit(80), exchange(443)]),
    "builtin": (lambda flood: True, [visit(443), exchange(53), exchange(51820), tunnel]),
    "suggested": (all_but_ssh, [visit(443), exchange(53), exchange(SSH), tunnel]),
}
LINKS = [Link(HOST, CDN[4], "203.0.113.1"), Link(HOST6, CDN[6], "2001:db8:2::1")]


def real_frames(name, number):
    return [ether(packet) for link in LINKS for job in (own_traffic, visit(SSH), *JOBS[name][1])
            for packet in job(link, number)]


def policy_text(name, weir_binary):
    if name == "builtin":
        return BUILTIN.read_text()
    if name != "suggested":
        return (EXAMPLES / name / "weir.yaml").read_text()
    normal = spaced([frame for number in range(300) for frame in real_frames(name, number)], MS)
    return subprocess.run([weir_binary, "suggest", "-", "--host", HOST, "--host", HOST6],
                          input=wire.pcap(normal), capture_output=True, check=True).stdout


def with_small_caps(text, cap=CAP):
    limits = yaml.safe_load(text)
    for rule in limits["rules"]:
        if is_cap(rule):
            rule.update(rate=f"{cap}/s", burst=cap)
    return {**json.loads(json.dumps(limits)), "interfaces": ["eth0"]}


def test_every_recipe_has_a_job():
    assert set(RECIPES) <= JOBS.keys()


@pytest.mark.parametrize("name", JOBS)
def test_every_cap_that_admits_something_is_adaptive(weir_binary, name):
    assert [rule["name"] for rule in yaml.safe_load(policy_text(name, weir_binary))["rules"]
            if is_cap(rule) and rule["rate"] != 0 and not rule.get("adaptive")] == []


@pytest.mark.parametrize("name", JOBS)
def test_floods_are_capped_as_promised_and_real_traffic_passes(lab, weir_binary, tmp_path, name):
    limits = with_small_caps(policy_text(name, weir_binary))
    (tmp_path / "cdn-ranges.txt").write_text("\n".join(CDN.values()))
    rng, numbers, records, spans = random.Random(0), count(), [], []
    for turn, (flood,
               family) in enumerate((flood, family) for flood in FLOODS for family in (4, 6)):
        start_ns = turn * HOUR
        for seconds in 0, 10:
            records += at_once(real_frames(name, next(numbers)), start_ns + seconds * SECOND)
        forged = [f"10.{n}.{turn}.1" if family == 4 else f"2001:db8:f{n:03x}:{turn}::1"
                  for n in range(PACKETS)]
        frames = [ether(packet) for source in forged
                  for packet in flood_packets(flood, rng, source, HOST if family == 4 else HOST6)]
        spans.append((flood, family, len(records), len(frames)))
        records += at_once(frames + real_frames(name, next(numbers)), start_ns + 20 * SECOND)

    verdicts = Replay(weir_binary, tmp_path)(limits, records, HOSTS).verdicts
    wrong, real_from = [], 0
    for flood, family, start, size in spans:
        passed = verdicts[start:start + size].count("+")
        if passed > CAP if JOBS[name][0](flood) else passed != size:
            wrong.append((flood, family, f"{passed} of {size} passed"))
        if "-" in verdicts[real_from:start]:
            wrong.append((flood, family, "real traffic was dropped before it"))
        real_from = start + size
    assert wrong == [] and "-" not in verdicts[real_from:]


def first_visit(rng, family, number):
    """What one new client sends, as frames: a SYN, and a list of others.

    No listener is there to be given a cookie, so a SYN is proved by its retransmission.
    """
    link = Link(*((HOST, f"100.{rng.randrange(64, 128)}.{rng.randrange(256)}.{number + 1}")
                  if family == 4 else (HOST6, f"2001:db8:{rng.randrange(16, 4096):x}:{number}::1")),
                None)
    port = rng.randrange(32768, 61000)
    syn = over_tcp(port, rng.choice([SSH, 443]), SYN, seq=rng.getrandbits(32), window=64240,
                   options=bytes.fromhex("020405b4 01010402 01030307"))
    messages = [(UDP, wire.udp(port, 53, wire.dns_query(ident=rng.getrandbits(16)))),
                (UDP, wire.udp(port, 443, b"\xc3" + rng.randbytes(1199))),
                (UDP, wire.udp(port, 27015, rng.randbytes(rng.randrange(30, 200)))),
                link.icmp(8, 128, ident=port, data=rng.randbytes(56)),
                (ESP, rng.randbytes(rng.randrange(80, 400)))]

    def sent(message):
        return ether(ip(link.peer, link.host, *message, ttl=ttl))

    ttl = rng.choice([64, 128]) - rng.randrange(4, 20)
    return sent(syn), [sent(message) for message in messages]


@pytest.mark.parametrize("proto", sorted({flood.proto for flood in FLOODS}))
def test_the_builtin_policy_serves_first_time_clients(lab, weir_binary, tmp_path, family, proto):
    """Each flood comes at 20 times the cap. Clients count from its second second on."""
    cap, clients = 50, 10
    rng, records, spans = random.Random(1), [], []
    host = HOST if family == 4 else HOST6
    for turn, flood in enumerate(flood for flood in FLOODS if flood.proto == proto):
        start_ns, timed = turn * HOUR, []
        for number in range(30 * cap):
            source = (f"10.{rng.randrange(256)}.{rng.randrange(256)}.{rng.randrange(256)}"
                      if family == 4 else f"2001:db8:f{rng.randrange(4096):03x}:{number:x}::1")
            timed += [(number * SECOND // (20 * cap), "flood", ether(packet))
                      for packet in flood_packets(flood, rng, source, host)]
        for number in range(clients):
            at = SECOND + number * 45 * MS
            syn, others = first_visit(rng, family, number)
            timed += [(at, number, syn), (at + SECOND, number, syn),
                      *((at, "other", frame) for frame in others)]
        timed.sort(key=lambda item: item[0])
        spans.append((flood, len(records), [label for _, label, _ in timed]))
        records += [record for at, _, frame in timed for record in at_once([frame], start_ns + at)]

    limits = with_small_caps(BUILTIN.read_text(), cap)
    verdicts = Replay(weir_binary, tmp_path)(limits, records, HOSTS).verdicts
    wrong = []
    for flood, start, labels in spans:
        passed = [label for label, verdict in zip(labels, verdicts[start:]) if verdict == "+"]
        if passed.count("flood") > labels.count("flood") / 5:
            wrong.append((flood, f"{passed.count('flood')} of its packets passed"))
        shut_out = {*range(clients)} - {*passed}
        if lost := labels.count("other") - passed.count("other") + len(shut_out):
            wrong.append((flood, f"{lost} real packets were dropped"))
    assert wrong == []
