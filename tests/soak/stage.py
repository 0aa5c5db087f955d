"""The hosts of a soak, their policy, and the floods that they get."""

import threading
from collections import namedtuple

from lab.fleet import Member
from lab.flood import SPOOFED
from lab.probe import PORT, Probe

HEAVY_SOURCES = 4
HEAVY = {"from": "10.200.0.1", "sources": HEAVY_SOURCES}
UNHEARD_PORT = 9
MAX_SOURCES = 1024

# A rule, and the bound that it promises each key: burst + rate x t. Live changes only lower it.
Limit = namedtuple("Limit", "name port rate burst keys")
SOURCE_LIMITS = [
    Limit("bucket", 6001, 40, 40, {"rate": "40/s", "burst": 40, "port": [6001, UNHEARD_PORT],
                                   "max-sources": MAX_SOURCES}),
    Limit("warming", 6002, 20, 20, {"rate": "20/s", "burst": 20, "warm-up": "2s"}),
    Limit("fixed", 6003, 20, 40, {"rate": "20/s", "algorithm": "fixed-window"}),
    Limit("sliding", 6004, 20 / 0.9, 20, {"rate": "20/s", "algorithm": "sliding-window"}),
    Limit("log", 6005, 20, 20, {"rate": "20/s", "algorithm": "sliding-log"}),
]
CAP = Limit("cap", UNHEARD_PORT, 2000, 200, {"per": "total", "rate": "2000/s", "burst": 200})
SHARED = Limit("shared", 6006, 400, 100,
               {"per": "total", "rate": "400/s", "burst": 100, "scope": "fleet"})

RULES = [{"name": limit.name, "port": limit.port, "scope": "host", **limit.keys}
         for limit in (*SOURCE_LIMITS, CAP, SHARED)]
RULES += [{"name": "probed", "port": PORT, "scope": "host", "rate": "100000/s"}]
DENIED = "10.100.0.0/24"

# What eth0 and eth1 of each host get: about 20,000 packets a second in all.
STEADY_FLOODS = [{**HEAVY, "port": limit.port, "rate": 400} for limit in SOURCE_LIMITS]
STEADY_FLOODS += [{**HEAVY, "port": SHARED.port, "rate": 600},
                  {**SPOOFED, "port": UNHEARD_PORT, "rate": 6000}]
SECOND_FLOOD = {**HEAVY, "port": SOURCE_LIMITS[0].port, "rate": 1000}


class Site(Member):
    """A host whose eth0 flaps, whose eth1 is made again and again, and whose eth2 is probed."""

    def __init__(self, lab, name, url):
        super().__init__(lab, name, url)
        self.server, self.client = self.link.server, self.link.client
        self.second = lab.link(self.server, self.client, number=1)
        self.probe = Probe(lab.link(self.server, self.client, number=2))
        self.probing = threading.Lock()
        self.list_file = lab.folder / f"{name}.netset"
        self.list_file.write_text("10.101.0.1\n")
        # Held while its controller is being replaced. `lives` counts both ends of that.
        self.replacing, self.lives = threading.Lock(), 0

    def write_policy(self, *rules):
        return super().write_policy(*rules, interfaces=["eth*"], deny=DENIED,
                                    deny_files=str(self.list_file))

    def attempt(self, *words):
        """Whether a command was acknowledged. Only a kill, or else a lost Redis, may fail it."""
        lives = self.lives
        done = self.weir.command(*words, expect=None)
        excused = lives % 2 or lives != self.lives or "--fleet" in words and "Redis" in done.stderr
        assert done.returncode == 0 or excused, f"{self.name}: {' '.join(words)}: {done.stderr}"
        return done.returncode == 0


class Floods:
    """Keeps floods going on a link, since one run of the tool lasts a minute at most."""

    def __init__(self, lab, link, plans):
        self.lab, self.link, self.plans = lab, link, plans
        self.running, self.sent = {}, 0

    def renew(self):
        for number, plan in enumerate(self.plans):
            if number in self.running and self.running[number].process.poll() is not None:
                self.sent += self.running.pop(number).wait()
            if number not in self.running:
                self.running[number] = self.lab.flooding(self.link, **plan).__enter__()

    def stop(self):
        while self.running:
            _, flood = self.running.popitem()
            flood.__exit__()
            self.sent += flood.sent
