"""Changes, lists and exemptions under flood, and what they cost in memory."""

import random
import socket
import statistics
import time

from lab.flood import SPOOFED
from lab.footprint import Footprint, cpu_seconds, resident_bytes
from lab.peers import connects, introduce, tcp_connection, tcp_listener, transfer
from lab.probe import Probe
from lab.wait import Stopwatch, wait_for

LIMIT = {"rate": "1000/s"}
UNPACED = 10**9


def start(lab, *rules, **settings):
    link = lab.link()
    introduce(link)
    link.route_strangers()
    weir = lab.weir(link.server)
    weir.start(*rules, **settings)
    return link, weir


def timed(action, *arguments):
    watch = Stopwatch()
    action(*arguments)
    return watch.seconds


def set_a_rate(lab):
    """The command ends after the change is in force, so its whole run is an upper bound."""
    link, weir = start(lab, LIMIT)
    watch = Stopwatch()
    with lab.flooding(link, rate=UNPACED, **SPOOFED) as flood:
        times = [timed(weir.command, "set", "r", f"rate={1001 + n}/s") for n in range(100)]
    under = f"under {flood.sent / watch.seconds / 1000:.0f} kpps"
    yield "process start to in force, median", f"{1000 * statistics.median(times):.1f} ms {under}"
    yield "process start to in force, worst of 100", f"{1000 * max(times):.1f} ms"


def change_programs(lab):
    """Each of 16 rules has its own matches and exemptions, and the changes add a feature each."""
    kinds = [{"proto": "tcp", "syn": True, "exempt": ["known"]}, {"ban_after": "100/min"},
             {"proto": "udp", "per": "total", "exempt": ["replies", "established", "ongoing"]},
             {"proto": "udp", "payload": {"offset": 0, "hex": "ff"}, "per": ["source", "port"]}]
    _, weir = start(lab, *({"name": f"r{n}", "port": 1000 + n, "rate": "100/s", **kinds[n % 4]}
                           for n in range(16)))
    times = [timed(weir.command, "set", "r1", *keys) for keys in (
        ["length=0-999"], ["from=10.0.0.0/8"], ["source-port=53"], ["ban-scope=all"],
        ["rate=1/s", "--source", "10.0.0.1"], ["algorithm=sliding-window"])]
    yield "process start to in force, least and most", f"{min(times):.2f} to {max(times):.2f} s"


def write_list(path, entries):
    """Scattered addresses in no order, one in ten of them IPv6. Returns the last."""
    chance = random.Random(entries)
    with open(path, "w") as file:
        for number in range(entries):
            if number % 10:
                entry = socket.inet_ntoa(chance.randrange(11 << 24, 127 << 24).to_bytes(4, "big"))
            else:
                entry = socket.inet_ntop(socket.AF_INET6, b"\x2a" + chance.randbytes(15))
            print(entry, file=file)
    return entry


def load_list(lab, link, weir, entries):
    path = lab.folder / "drop.netset"
    last = write_list(path, entries)
    seconds = timed(weir.command, "apply", weir.write_policy(LIMIT, deny_files=path.name))
    assert not Probe(link).through(last), "the list is not in force"
    return seconds


def load_lists(lab):
    for entries in 100_000, 1_000_000, 4_000_000:
        seconds = load_list(lab, *start(lab, LIMIT), entries)
        yield f"apply, {entries:,} entries", f"{seconds:.2f} s"


def syn_flood(lab):
    cap = 1000
    link, weir = start(lab, {"proto": "tcp", "per": "total", "rate": f"{cap}/s",
                             "exempt": ["replies", "established", "known"]})
    door = tcp_listener(link.server, link.server_ip[4]).getsockname()
    client, server = tcp_connection(link.client, link.server, link.server_ip[4], 80)
    quiet_bytes, quiet_s = transfer(client, server, limit_s=2)

    watch = Stopwatch()
    with lab.flooding(link, proto="syn", port=443, rate=50 * cap, **SPOOFED) as flood:
        wait_for(lambda: weir.counts()[1] > cap, "the flood to drain the cap")
        connected = sum(connects(link.client, door) for _ in range(100))
        flooded_bytes, flooded_s = transfer(client, server, limit_s=2)
    yield "times the cap", f"{flood.sent / watch.seconds / cap:.0f}"
    yield "a returning client connects at the first try", f"{connected} of 100"
    yield "an open upload", (f"{flooded_bytes / flooded_s / 1e6:.0f} MB/s, "
                             f"{quiet_bytes / quiet_s / 1e6:.0f} MB/s with no flood")


def usage(pid, seconds=3):
    watch, before = Stopwatch(), cpu_seconds(pid)
    time.sleep(seconds)
    share = (cpu_seconds(pid) - before) / watch.seconds
    return f"{resident_bytes(pid) / 1e6:.1f} MB resident, {share:.1%} of a core"


def controller(lab):
    link, weir = start(lab, LIMIT)
    for entries in 0, 4_000_000:
        if entries:
            load_list(lab, link, weir, entries)
        yield f"idle, {entries:,} listed", usage(weir.process.pid)
        with lab.flooding(link, rate=UNPACED, repeat=2000, **SPOOFED):
            yield f"under flood, {entries:,} listed", usage(weir.process.pid)
    yield f"kernel memory, {entries:,} listed", f"{Footprint(weir).map_bytes / 1e6:.1f} MB"


def kernel_memory(lab):
    small, large = 1 << 16, 1 << 20

    def map_bytes(sources=small, flows=small):
        limit = {**LIMIT, "max_sources": sources, "exempt": ["replies", "established", "known"]}
        return Footprint(start(lab, limit, max_flows=flows)[1]).map_bytes

    base = map_bytes()
    yield "one rule with every exemption, default sizes", f"{base / 1e6:.1f} MB"
    for size in "sources", "flows":
        growth = map_bytes(**{size: large}) - base
        yield f"for each of max-{size}", f"{growth / (large - small):.1f} bytes"


ROWS = {
    "set a rate": set_a_rate,
    "weir set that needs new programs, 16 rules": change_programs,
    "load a list": load_lists,
    "SYN flood": syn_flood,
    "controller": controller,
    "kernel memory": kernel_memory,
}
