"""Test hosts whose controllers share one Redis, each with a client host that can flood it."""

import contextlib
import math
import threading
import time
from collections import namedtuple

from .wait import Stopwatch, wait_for

PORT = 9
PACKET_BYTES = 40
LEASE_S = 3
# How many packets one poll of a device can have admitted that the IP stack has yet to count.
IN_FLIGHT = 64
TOTAL = {"per": "total", "rate": "1000/s", "burst": 100}

# Packets that had reached each host, counted between two readings of the clock.
Sample = namedtuple("Sample", "before_s counts after_s")


class Member:
    """One host of a fleet. `redis` holds its policy's settings of that name."""

    def __init__(self, lab, name, url):
        self.lab, self.name = lab, name
        self.link = lab.link()
        self.weir = lab.weir(self.link.server)
        self.redis = {"url": url, "host-name": name}
        self._flood, self._rate = contextlib.ExitStack(), 0
        lab.callback(self._flood.close)

    def write_policy(self, *rules, **settings):
        """As Weir.write_policy(), but by default a rule is a fleet rule for what load() sends."""
        rules = ({"proto": "udp", "port": PORT, "scope": "fleet", **rule} for rule in rules)
        return self.weir.write_policy(*rules, redis=self.redis, **settings)

    def start(self, *rules, **settings):
        self.weir.run("-c", self.write_policy(*rules, **settings))

    def load(self, rate, **options):
        """Floods it with that many packets a second from now on. All clients have one address."""
        if rate == self._rate and not options:
            return
        self._flood.close()
        self._rate = rate
        if rate:
            self._flood.enter_context(self.lab.flooding(self.link, rate=rate, **options))

    def switch_off(self):
        """Its load goes too, since with no weir in the way all of that would count as passed."""
        self.load(0)
        self.weir.power_off()

    @property
    def passed(self):
        """How many packets of floods its IP stack has counted. weir is not asked."""
        return self.link.server.unheard_datagrams()

    @property
    def answers(self):
        assert self.weir.running, self.weir.log
        return self.weir.command("status", expect=None).returncode == 0

    @property
    def report(self):
        return self.weir.status()["fleet"]

    @property
    def degraded(self):
        return self.weir.status()["degraded"]

    def rule(self, name="r"):
        """What its status says of a rule's place in the fleet."""
        return next(rule for rule in self.report["rules"] if rule["name"] == name)

    def wait_until(self, state):
        wait_for(lambda: all(rule["state"] == state for rule in self.report["rules"]),
                 f"the rules of {self.name} to be in the state {state}", timeout_s=20)

    def wait_for_syncs(self, count=3):
        """Waits until it has put that many more requests to Redis."""
        goal = self.report["redis"]["requests"] + count
        wait_for(lambda: self.report["redis"]["requests"] >= goal, f"{self.name} to sync")

    def wait_for_share(self, least, most=1):
        wait_for(lambda: least <= self.rule()["share"] <= most,
                 f"{self.name} to have a share from {least} to {most}", timeout_s=20)


class Fleet(list):
    """A list of members, named a, b, c and so on, that are not yet started."""

    def __init__(self, lab, url, hosts, kind=Member):
        super().__init__(kind(lab, chr(ord("a") + number), url) for number in range(hosts))

    def start(self, *rules, only=None, **settings):
        """Starts all members, or `only` some, on one policy, and waits until they have met."""
        self.launch(*rules, only=only, **settings)
        self.wait_until_joined(only)

    def launch(self, *rules, only=None, **settings):
        """The same, but waits only until their controllers answer."""
        for member in only or self:
            member.weir.spawn("-c", member.write_policy(*rules, **settings))
        for member in only or self:
            wait_for(lambda: member.answers, f"{member.name} to answer", timeout_s=30)

    def wait_until_joined(self, members=None):
        members = members or self
        for member in members:
            member.wait_until("leased")
            wait_for(lambda: member.report["hosts"] >= len(members),
                     f"{member.name} to see {len(members)} hosts")

    def load(self, *rates):
        """Sets each member's load in packets a second."""
        for member, rate in zip(self, rates, strict=True):
            member.load(rate)

    @property
    def passed(self):
        return sum(member.passed for member in self)

    def sample(self):
        return Sample(time.monotonic(), [member.passed for member in self], time.monotonic())

    def rates(self, seconds):
        """Waits that long, and returns the packets a second that reached each member."""
        first = self.sample()
        time.sleep(seconds)
        last = self.sample()
        # From middle to middle, since a sample that runs `weir status` takes time itself.
        span_s = (last.before_s + last.after_s - first.before_s - first.after_s) / 2
        return [(new - old) / span_s for old, new in zip(first.counts, last.counts)]

    def wait_for_rates(self, *rates):
        """Waits until each member's rate is right, to within a tenth of the sum of `rates`."""
        self._wait_until_rates(rates, lambda seen: all(
            abs(got - wanted) <= sum(rates) / 10 for got, wanted in zip(seen, rates, strict=True)))

    def wait_for_total(self, rate):
        """The same for the sum over the members."""
        self._wait_until_rates(rate, lambda seen: abs(sum(seen) - rate) <= rate / 10, over_s=1)

    def _wait_until_rates(self, wanted, are_right, over_s=0.4):
        seen, watch = [], Stopwatch()
        while not seen or not are_right(seen[-1]):
            assert watch.seconds < 15, f"waited for {wanted} packets a second, and saw {seen}"
            seen.append([round(rate) for rate in self.rates(over_s)])

    @contextlib.contextmanager
    def recording(self):
        """Yields a list that gains a Sample every 20 ms, and one at each end of the block."""
        samples, stopping = [self.sample()], threading.Event()

        def record():
            while not stopping.wait(0.02):
                samples.append(self.sample())

        thread = threading.Thread(target=record)
        thread.start()
        try:
            yield samples
        finally:
            stopping.set()
            thread.join()
        samples.append(self.sample())

    @contextlib.contextmanager
    def held_to(self, rate, burst):
        """Asserts that in no stretch of the block more than burst + rate x t packets pass."""
        with self.recording() as samples:
            yield
        excess = largest_burst(samples, rate)
        assert excess <= burst + IN_FLIGHT, f"{excess:.0f} passed beyond {rate}/s, not {burst}"


def largest_burst(samples, rate):
    """The most packets beyond rate x t that passed between any two samples."""
    lowest, largest = math.inf, 0
    for sample in samples:
        largest = max(largest, sum(sample.counts) - rate * sample.after_s - lowest)
        lowest = min(lowest, sum(sample.counts) - rate * sample.before_s)
    return largest
