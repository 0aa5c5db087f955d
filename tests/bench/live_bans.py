"""Manual bans beside ipset and nftables sets, which store nothing."""

import random
import socket
import statistics
import subprocess

from figures import Compared
from lab.ban_socket import addresses, pipeline
from lab.fleet import Fleet
from lab.footprint import Footprint, resident_bytes
from lab.peers import introduce
from lab.redis import Redis
from lab.wait import Stopwatch, wait_for
from live_commands import restart
from live_operation import timed
from live_rivals import RUN_PACKETS, Sink, medians

MILLION = 1_000_000
FLEET_BANS = 100_000
RULE = {"proto": "tcp", "port": 22, "rate": "10/s"}
BANNED_BLOCK = "10.0.0.0"


def million():
    """Scattered, but for one block that a flood can count through."""
    numbers = random.Random(1).sample(range(64 << 24, 192 << 24), MILLION - RUN_PACKETS)
    return addresses(BANNED_BLOCK, RUN_PACKETS) + [socket.inet_ntoa(number.to_bytes(4, "big"))
                                                   for number in numbers]


class Banner:
    """A host with one way to ban. Each ban lasts a day."""

    def __init__(self, lab):
        self.link = lab.link()
        introduce(self.link)
        self.link.route_strangers()

    def run(self, argv, text=None):
        """Returns the seconds that it took."""
        return timed(lambda: subprocess.run(argv, input=text, text=True, check=True,
                                            stdout=subprocess.DEVNULL))


class Ipset(Banner):
    def __init__(self, lab):
        super().__init__(lab)
        self.link.server.run(
            "ipset create bans hash:net maxelem 2000000 hashsize 1048576 timeout 86400",
            "iptables -t raw -A PREROUTING -m set --match-set bans src -j DROP")

    def one(self, address):
        return self.run(self.link.server.command("ipset", "add", "bans", address))

    def many(self, batch):
        return self.run(self.link.server.command("ipset", "restore"),
                        "".join(f"add bans {address}\n" for address in batch))


class Nft(Banner):
    def __init__(self, lab):
        super().__init__(lab)
        self.run(self.link.server.command("nft", "-f", "-"), """table netdev t {
            set bans { type ipv4_addr; timeout 1d; }
            chain c { type filter hook ingress device eth0 priority 0; ip saddr @bans drop; }; }""")

    def one(self, address):
        return self.run(self.link.server.command("nft", f"add element netdev t bans {{{address}}}"))

    def many(self, batch):
        return self.run(self.link.server.command("nft", "-f", "-"),
                        f"add element netdev t bans {{ {', '.join(batch)} }}\n")


class Weir(Banner):
    def __init__(self, lab, *options, mode="tc"):
        super().__init__(lab)
        self.options, self.weir = ("--for", "1d", *options), lab.weir(self.link.server)
        self.weir.start(RULE, mode=mode, ban_group="root")

    def one(self, address):
        return self.run(self.weir.argv("ban", address, *self.options))

    def many(self, batch):
        return self.run(self.weir.argv("ban", "-", *self.options), "\n".join(batch))

    def requests_a_second(self, first):
        requests = [{"command": "ban", "prefixes": [address], "for": "1d"}
                    for address in addresses(first, 20_000)]
        return len(requests) / timed(pipeline, self.weir, requests)


def one_at_a_time(banners, first):
    fresh = addresses(first, 21)
    times = {name: [] for name in banners}
    for address in fresh:
        for name, banner in banners.items():
            times[name].append(1000 * banner.one(address))
    return Compared({name: statistics.median(each) for name, each in times.items()}, "ms", ".1f")


def packet_costs(lab, banners):
    sinks = {name: Sink(lab, banner.link) for name, banner in banners.items()}
    for what, first in ("a banned packet", BANNED_BLOCK), ("a packet that passes", "11.0.0.0"):
        def measure(sink):
            flood, passed = sink.flood(RUN_PACKETS, {"from": first, "sources": RUN_PACKETS})
            assert (passed == 0) == (first == BANNED_BLOCK)
            return [1e9 * flood.seconds / flood.sent]

        yield what, Compared(*medians(sinks, measure, rounds=15), "ns")


def beside_rivals(lab):
    named, plain = Weir(lab, "--by", "feed"), Weir(lab)
    banners = {"ipset": Ipset(lab), "nft": Nft(lab), "weir --by": named, "weir": plain}
    batch = million()
    yield "one command, with none in force", one_at_a_time(banners, "20.0.0.0")
    yield "pipelined, with none", f"{Weir(lab).requests_a_second('21.0.0.0'):,.0f} a second"
    yield "a million", Compared({name: each.many(batch) for name, each in banners.items()}, "s",
                                ".2f")
    yield "restart", Compared({"weir --by": restart(named.weir), "weir": restart(plain.weir)}, "s",
                              ".2f")
    yield "one command, with a million", one_at_a_time(banners, "22.0.0.0")
    yield "pipelined, with a million", f"{named.requests_a_second('21.0.0.0'):,.0f} a second"
    yield "listing them", f"{named.run(named.weir.argv('bans')):.1f} s"
    yield "memory", Compared({"controller": resident_bytes(named.weir.process.pid) / 1e6,
                              "kernel": Footprint(named.weir).map_bytes / 1e6}, "MB")
    del banners["weir --by"]
    yield from packet_costs(lab, banners)


def in_a_fleet(lab):
    def ban_everywhere(first):
        commands, arrivals = [], []
        for address in addresses(first, 20):
            watch = Stopwatch()
            a.weir.command("ban", address, "--fleet")
            commands.append(watch.seconds)
            wait_for(lambda: b.weir.json("explain", address)["bans"], "the ban to arrive")
            arrivals.append(watch.seconds)
        return Compared({"the command, median": 1000 * statistics.median(commands),
                         "on another host, worst of 20": 1000 * max(arrivals)}, "ms")

    def until_all(member):
        wait_for(lambda: member.weir.status()["bans"] >= FLEET_BANS, "the bans", timeout_s=120)

    rule = {**RULE, "scope": "host"}
    fleet = a, b, late = Fleet(lab, Redis(lab).url, 3)
    fleet.launch(rule, only=[a, b])
    wait_for(lambda: not a.degraded and not b.degraded, "Redis")
    yield "one ban, with none in force", ban_everywhere("20.0.0.0")
    watch = Stopwatch()
    a.weir.command("ban", "-", "--fleet", stdin="\n".join(million()[-FLEET_BANS:]))
    until_all(b)
    yield "100,000, until another host has them", f"{watch.seconds:.1f} s"
    yield "one ban, with 100,000", ban_everywhere("22.0.0.0")
    yield "a new host has them", f"{timed(lambda: (late.start(rule), until_all(late))):.1f} s"
    yield "restart", f"{restart(b.weir):.2f} s"


ROWS = {"bans, one host": beside_rivals, "bans, fleet": in_a_fleet}
