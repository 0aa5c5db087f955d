"""weir beside nftables and iptables hashlimit, with real packets over veth.

A veth does the receiver's kernel work on the sender's core. So the time of a packet is that of
sending, judging and delivering it, and only the differences between limiters are theirs.
"""

import contextlib
import itertools
import math
import os
import re
import statistics
import subprocess

from figures import Compared
from lab.flood import Flood
from lab.nginx import start_nginx
from lab.peers import udp_socket
from limiters import TABLE_SIZE, Limit, guarded_links

PORT = 9
RUN_PACKETS = TABLE_SIZE
SYNS_A_SECOND = 100_000
UNITS_MS = {"us": 0.001, "ms": 1, "s": 1000}

# A flood takes the first core that it may use.
FLOODED_CORE, OTHER_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

_spoofed_runs = itertools.count()


def spoofed():
    """Options for a flood from sources that no recent one has used."""
    return {"from": f"{11 + next(_spoofed_runs) % 100}.0.0.0", "sources": 1 << 24}


def one_source():
    return {"from": "10.0.0.1"}


def as_many_as_fit():
    return {"from": "10.0.0.0", "sources": TABLE_SIZE}


@contextlib.contextmanager
def on_core(core):
    """Moves this thread, and what it starts meanwhile."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def medians(subjects, measure, rounds):
    """Measures the subjects in turn. For each figure that measure() returns, a dict of medians."""
    runs = [{name: measure(subject) for name, subject in subjects.items()} for _ in range(rounds)]
    by_name = {name: map(statistics.median, zip(*(run[name] for run in runs))) for name in subjects}
    return [dict(zip(subjects, figures)) for figures in zip(*by_name.values())]


class Sink:
    """A UDP socket on a link's server, which is read on another core than the flood's.

    The reader never sleeps. Waking it costs the sender more than any limiter does, and a slower
    sender would have to wake it more often.
    """

    def __init__(self, lab, link):
        self.lab, self.link = lab, link
        self.socket = udp_socket(link.server, link.server_ip[4], PORT)
        self.socket.setblocking(False)

    def read_all(self):
        receive, count = self.socket.recv, 0
        with contextlib.suppress(BlockingIOError):
            while receive(1):
                count += 1
        return count

    def flood(self, count, options):
        """Returns the finished flood, and how many of its packets reached the socket."""
        passed = -self.link.server.udp_counter("RcvbufErrors")
        flood = Flood(self.lab.build, self.link,
                      {"port": PORT, "count": count, "seconds": 60, **options})
        with on_core(OTHER_CORE):
            while flood.process.poll() is None:
                passed += self.read_all()
        flood.wait()
        passed += self.read_all()
        return flood, passed + self.link.server.udp_counter("RcvbufErrors")


def sinks(lab, *arguments):
    return {name: Sink(lab, link) for name, link in guarded_links(lab, *arguments).items()}


def to_a_socket(load):
    def measure(sink):
        flood, passed = sink.flood(RUN_PACKETS, load())
        return 1e9 * flood.seconds / flood.sent, 100 * passed / flood.sent

    def row(lab):
        times_ns, passed = medians(sinks(lab, Limit()), measure, rounds=15)
        yield "a packet", Compared(times_ns, "ns")
        yield "passed", Compared(passed, "%", ".1f")

    return row


def request_pages(link):
    """(requests a second, their 99th percentile in ms), of a client that keeps its connections."""
    words = "wrk --threads 1 --connections 16 --duration 1 --latency".split()
    with on_core(OTHER_CORE):
        report = subprocess.run(link.client.command(*words, f"http://{link.server_ip[4]}/"),
                                capture_output=True, text=True, timeout=60, check=True).stdout
    rate = float(re.search(r"Requests/sec: *([\d.]+)", report)[1])
    number, unit = re.search(r"99% *([\d.]+)(\w+)", report).groups()
    return rate, float(number) * UNITS_MS[unit] if rate else math.inf


def nginx_under(load):
    """nginx shares its core with the flood. The limit is on SYNs, of which the client sends 16."""
    def row(lab):
        def measure(link):
            if not load:
                return request_pages(link)
            with lab.flooding(link, proto="syn", port=80, rate=SYNS_A_SECOND, **load()) as flood:
                served = request_pages(link)
            return *served, flood.sent / flood.seconds

        links = guarded_links(lab, Limit(only_syns=True))
        with on_core(FLOODED_CORE):
            for link in links.values():
                start_nginx(lab, link, "keepalive_requests 1000000000;")
        rates, slowest_ms, *flood_rates = medians(links, measure, rounds=7)
        yield "requests", Compared(rates, "/s")
        yield "99th percentile", Compared(slowest_ms, "ms", ".2f")
        if load:
            yield "SYNs sent", Compared(*flood_rates, "/s")

    return row


def full_table(lab):
    def measure(sink):
        sink.flood(1_200_000, spoofed())
        return (sink.flood(2000, one_source())[1],
                sink.flood(200, {"from": "10.1.0.0", "sources": 200})[1])

    limit = Limit(count=10, period="hour", burst=10, expiry_s=3600)
    heavy, quiet = medians(sinks(lab, limit, ["nftables", "hashlimit", "weir"]), measure, rounds=1)
    yield "a new heavy sender, allowed 10", Compared(heavy, "of 2,000")
    yield "new quiet clients", Compared(quiet, "of 200")


ROWS = {
    "veth, one source": to_a_socket(one_source),
    "veth, 65,536 sources": to_a_socket(as_many_as_fit),
    "veth, spoofed": to_a_socket(spoofed),
    "nginx, no flood": nginx_under(None),
    "nginx, SYNs of one source": nginx_under(one_source),
    "nginx, spoofed SYNs": nginx_under(spoofed),
    "after 1.2M spoofed sources": full_table,
}
