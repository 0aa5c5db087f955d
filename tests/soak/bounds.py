"""Holds what really arrives against each limit, over every stretch of measured time."""

import collections
import contextlib
import ipaddress
import math
import time

from lab.fleet import IN_FLIGHT
from lab.peers import udp_socket

from stage import CAP, HEAVY, HEAVY_SOURCES, SHARED, SOURCE_LIMITS

# One source has only a few of the packets that were admitted, and have yet to reach their socket.
IN_FLIGHT_OF_A_SOURCE = 4


class Bound:
    """`counters` are the (host, port, source) whose arrivals the limit covers together."""

    def __init__(self, limit, what, counters, in_flight):
        self.limit, self.what, self.counters, self.in_flight = limit, what, counters, in_flight
        self.lowest, self.largest, self.count, self.count_before = math.inf, 0, 0, 0

    def note(self, before_s, counts, after_s):
        rate, burst = self.limit.rate, self.limit.burst
        self.count = sum(counts[counter] for counter in self.counters)
        excess = self.count - rate * after_s - self.lowest
        assert excess <= burst + self.in_flight, \
            f"rule {self.limit.name}, {self.what}: {excess:.0f} beyond {rate:.0f}/s, not {burst}"
        self.largest = max(self.largest, excess)
        self.lowest = min(self.lowest, self.count - rate * before_s)

    def check_served(self, seconds):
        """A limiter that drops all would keep every bound."""
        passed, self.count_before = self.count - self.count_before, self.count
        assert passed >= self.limit.rate * seconds / 4, \
            f"rule {self.limit.name}, {self.what}: only {passed} passed in {seconds:.0f} s"


class Arrivals:
    """Counts at sockets and in the IP stack. weir is not asked."""

    def __init__(self, sites, leases):
        sources = [str(ipaddress.ip_address(HEAVY["from"]) + n) for n in range(HEAVY_SOURCES)]
        self.sites, self.leases, self.counts = sites, leases, collections.Counter()
        self.sockets = {(site.name, limit.port): udp_socket(site.server, "0.0.0.0", limit.port)
                        for site in sites for limit in (*SOURCE_LIMITS, SHARED)}
        for receiver in self.sockets.values():
            receiver.setblocking(False)
        self.shared = Bound(SHARED, "all hosts", [(site.name, SHARED.port, source) for site in sites
                                                  for source in sources], IN_FLIGHT / 4)
        self.bounds = [Bound(limit, f"{source} at {site.name}", [(site.name, limit.port, source)],
                             IN_FLIGHT_OF_A_SOURCE)
                       for limit in SOURCE_LIMITS for site in sites for source in sources]
        self.bounds += [Bound(CAP, site.name, [(site.name, CAP.port, None)], IN_FLIGHT)
                        for site in sites] + [self.shared]

    def sample(self):
        before_s = time.monotonic()
        for place, receiver in self.sockets.items():
            with contextlib.suppress(BlockingIOError):
                while True:
                    self.counts[(*place, receiver.recvfrom(64)[1][0])] += 1
        for site in self.sites:
            self.counts[site.name, CAP.port, None] = site.passed
        after_s = time.monotonic()
        if self.leases.are_doubtful():
            self.shared.lowest = math.inf
        for bound in self.bounds:
            bound.note(before_s, self.counts, after_s)

    @property
    def total(self):
        return sum(bound.count for bound in self.bounds)

    def summary(self, seconds):
        """A line for each rule."""
        for limit in *SOURCE_LIMITS, CAP, SHARED:
            own = [bound for bound in self.bounds if bound.limit is limit]
            rate = max(bound.count for bound in own) / seconds
            yield (f"{limit.name:<8} passed {rate:6.1f}/s of {limit.rate:6.1f}/s; largest burst "
                   f"{max(bound.largest for bound in own):3.0f} of {limit.burst}")
