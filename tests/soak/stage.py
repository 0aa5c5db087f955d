"""The hosts of a soak, their policy, and the floods that they get."""

import threading
from collections import namedtuple

from lab.fleet import Member
from lab.flood import SPOOFED
from lab.probe import PORT, Probe

import journal

HEAVY_SOURCES = 4
HEAVY = {"from": "10.200.0.1", "sources": HEAVY_SOURCES}
UNHEARD_PORT = 9
MAX_SOURCES = 1024

# A rule, and what it promises each key: at most burst + rate x t in any time t, and at most the
# burst in less than window_s.
Limit = namedtuple("Limit", "name port rate burst keys window_s", defaults=[0])
TUNED = Limit("bucket", 6001, 40, 40, {"rate": "40/s", "burst": 40, "port": [6001, UNHEARD_PORT],
                                       "max-sources": MAX_SOURCES})
SOURCE_LIMITS = [
    TUNED,
    Limit("warming", 6002, 20, 20, {"rate": "20/s", "burst": 20, "warm-up": "2s"}),
    Limit("fixed", 6003, 20, 2 * 20, {"rate": "20/s", "algorithm": "fixed-window"}, 1),
    Limit("sliding", 6004, 20 / 0.9, 20, {"rate": "20/s", "algorithm": "sliding-window"}, 0.9),
    Limit("log", 6005, 20, 20, {"rate": "20/s", "algorithm": "sliding-log"}, 1),
]
# A dry run, since not every kernel has the fq qdisc. One packet leaves at once, and ten may wait.
LEAKY = Limit("leaky", 6007, 20, 1 + 10, {"rate": "20/s", "algorithm": "leaky-bucket",
                                          "max-delay": "500ms", "action": "count"})
PLACES, PLACES_PORT = 8, 6008
CAP = Limit("cap", UNHEARD_PORT, 2000, 200, {"per": "total", "rate": "2000/s", "burst": 200})
SHARED = Limit("shared", 6006, 400, 100,
               {"per": "total", "rate": "400/s", "burst": 100, "scope": "fleet"})
CHALLENGED_PORT, STRANGERS_PORT = 6009, 6012
WAVE_SOURCES = 50
WAVES = [{"from": first, "sources": WAVE_SOURCES, "port": port, "rate": 2000}
         for first, port in (("10.210.0.1", 6010), ("10.220.0.1", 6011))]
ADAPTIVE = Limit("adaptive", [*(wave["port"] for wave in WAVES), STRANGERS_PORT], 200, 100,
                 {"per": "total", "rate": "200/s", "burst": 100, "adaptive": True, "exempt": []})

RULES = [{"name": limit.name, "port": limit.port, "scope": "host", **limit.keys}
         for limit in (*SOURCE_LIMITS, LEAKY, CAP, SHARED, ADAPTIVE)]
RULES += [{"name": "probed", "port": PORT, "scope": "host", "rate": "100000/s"},
          {"name": "places", "proto": "tcp", "port": PLACES_PORT, "scope": "host",
           "algorithm": "connections", "limit": PLACES},
          {"name": "syns", "proto": "tcp", "syn": True, "port": CHALLENGED_PORT, "scope": "host",
           "per": "total", "rate": "20/s", "burst": 5, "action": "challenge", "exempt": []}]
DENIED = "10.100.0.0/24"

# What eth0 and eth1 of each host get: about 20,000 packets a second in all.
STEADY_FLOODS = [{**HEAVY, "port": limit.port, "rate": 400} for limit in SOURCE_LIMITS]
STEADY_FLOODS += [{**HEAVY, "port": SHARED.port, "rate": 600},
                  {**HEAVY, "sources": 1, "port": LEAKY.port, "rate": 100},
                  {**HEAVY, "proto": "syn", "port": PLACES_PORT, "rate": 200},
                  {**SPOOFED, "port": UNHEARD_PORT, "rate": 6000}]
SECOND_FLOOD = {**HEAVY, "port": TUNED.port, "rate": 1000}


class Terms(namedtuple("Terms", "rate burst since_s earlier", defaults=[0, 0])):
    """A rate and a burst that hold from some time on, and the tokens that were granted earlier."""

    def granted(self, time_s):
        return self.earlier + self.rate * (time_s - self.since_s)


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
        # Of the rule that live changes retune; None while one is under way.
        self.tuning = Terms(TUNED.rate, TUNED.burst)

    def write_policy(self, *rules):
        return super().write_policy(*rules, interfaces=["eth*"], deny=DENIED,
                                    deny_files=str(self.list_file), ban_group="daemon")

    def wait_for_controller(self):
        with self.replacing:
            pass

    def was_killed_since(self, lives):
        return lives % 2 or lives != self.lives

    def attempt(self, *words):
        """Whether a command was acknowledged. Only a kill, or else a lost Redis, may fail it."""
        lives = self.lives
        journal.note(self.name, "is told:", *words)
        done = self.weir.command(*words, expect=None)
        journal.note(self.name, "answers:", done.stderr.strip() if done.returncode else "done")
        excused = self.was_killed_since(lives) or "--fleet" in words and "Redis" in done.stderr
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
