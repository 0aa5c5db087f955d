"""Holds what really arrives against each limit, over every stretch of measured time."""

import collections
import contextlib
import ipaddress
import math
import os
import time

from lab.ban_socket import addresses
from lab.peers import udp_socket

import journal
from stage import (ADAPTIVE, CAP, HEAVY, HEAVY_SOURCES, LEAKY, SHARED, SOURCE_LIMITS, TUNED,
                   WAVE_SOURCES, WAVES, Terms)

# A sample as the start of a stretch. `base` is its count, less all that was granted, plus a burst.
Start = collections.namedtuple("Start", "base time_s count")


def flush_cores():
    """Returns once all that was admitted has been counted, so that a bound needs no slack.

    A packet goes from weir to its socket within one softirq, and no thread runs in between.
    """
    cores = os.sched_getaffinity(0)
    for core in cores:
        os.sched_setaffinity(0, {core})
    os.sched_setaffinity(0, cores)


class Bound:
    """One key of a limit. `counters` are the (host, port, source) that it covers together."""

    def __init__(self, limit, what, counters=()):
        self.limit, self.what, self.counters = limit, what, counters
        self.terms = Terms(limit.rate, limit.burst)
        self.count, self.count_before, self.closest = 0, 0, math.inf
        self.forget()

    def forget(self):
        self.tightest, self.recent = Start(math.inf, 0, 0), collections.deque()

    def note(self, before_s, count, after_s, terms=None):
        """`count` has all that passed before one time, and nothing that passed after the other."""
        terms, self.count = terms or self.terms, count
        self._hold(self.tightest, after_s, self.tightest.base + terms.granted(after_s))
        while self.recent and self.recent[0].time_s <= after_s - self.limit.window_s:
            self.recent.popleft()
        if self.recent:
            self._hold(self.recent[0], after_s, self.recent[0].count + terms.burst)
        start = Start(count - terms.granted(before_s) + terms.burst, before_s, count)
        self.tightest = min(self.tightest, start)
        self.recent.append(start)

    def _hold(self, start, end_s, most):
        assert self.count <= most, (
            f"rule {self.limit.name}, {self.what}: {self.count - start.count} passed from "
            f"{start.time_s:.3f} to {end_s:.3f}, and the bound is {most - start.count:.1f}")
        self.closest = min(self.closest, most - self.count)

    def check_served(self, seconds):
        """A limiter that drops all would keep every bound."""
        passed, self.count_before = self.count - self.count_before, self.count
        assert passed >= self.limit.rate * seconds / 4, \
            f"rule {self.limit.name}, {self.what}: only {passed} passed in {seconds:.0f} s"


class Arrivals:
    """Counts at sockets and in the IP stack. weir is asked only about its dry run."""

    def __init__(self, sites, leases):
        sources = [str(ipaddress.ip_address(HEAVY["from"]) + n) for n in range(HEAVY_SOURCES)]
        self.sites, self.leases, self.counts = sites, leases, collections.Counter()
        self.sockets = {(site.name, limit.port): udp_socket(site.server, "0.0.0.0", limit.port)
                        for site in sites for limit in (*SOURCE_LIMITS, SHARED, LEAKY)}
        self.sockets |= {(site.name, wave["port"]): udp_socket(site.server, "0.0.0.0", wave["port"])
                         for site in sites for wave in WAVES}
        for receiver in self.sockets.values():
            receiver.setblocking(False)
        self.local = [(site, Bound(limit, f"{source} at {site.name}",
                                   [(site.name, limit.port, source)]))
                      for limit in SOURCE_LIMITS for site in sites for source in sources]
        self.local += [(site, Bound(CAP, site.name, [(site.name, CAP.port, None)]))
                       for site in sites]
        # Not among `bounds`, which must be served all the time.
        self.adaptive = [Bound(ADAPTIVE, site.name, [
            (site.name, wave["port"], source)
            for wave in WAVES for source in addresses(wave["from"], WAVE_SOURCES)])
            for site in sites]
        self.leaky = {site: Bound(LEAKY, site.name) for site in sites}

        everywhere = [(site.name, SHARED.port, source) for site in sites for source in sources]
        # A host whose part of the burst is less than a packet still serves one.
        burst = SHARED.burst + len(sites)
        self.shared = Bound(SHARED._replace(burst=burst), "all hosts", everywhere)
        # A host that has outstayed its lease adds its share, which may be the whole.
        self.lapsed = Bound(SHARED._replace(name="lapsed", rate=SHARED.rate * len(sites),
                                            burst=burst * len(sites)), "all hosts", everywhere)
        self.bounds = [*(bound for _, bound in self.local), *self.leaky.values(), self.shared]

    def _count(self):
        flush_cores()
        for place, receiver in self.sockets.items():
            with contextlib.suppress(BlockingIOError):
                while True:
                    self.counts[(*place, receiver.recvfrom(64)[1][0])] += 1
        for site in self.sites:
            self.counts[site.name, CAP.port, None] = site.passed

    def sample(self):
        tunings = {site: site.tuning for site in self.sites}
        before_s = time.monotonic()
        self._count()
        after_s = time.monotonic()
        is_doubtful = self.leases.are_doubtful()
        journal.note(journal.SAMPLE, f"{before_s:.3f} to {after_s:.3f}:", *(
            f"{site.name}:{limit.name}={self._passed(site, limit)}"
            for site in self.sites for limit in (*SOURCE_LIMITS, CAP, SHARED)), self.leases.ledger)

        def note(bound, terms=None):
            bound.note(before_s, sum(self.counts[each] for each in bound.counters), after_s, terms)

        for site, bound in self.local:
            if bound.limit is not TUNED:
                note(bound)
            elif tunings[site] and tunings[site] is site.tuning:
                note(bound, tunings[site])
        for bound in *self.adaptive, self.lapsed:
            note(bound)
        if is_doubtful:
            self.shared.forget()
        note(self.shared)

    def _passed(self, site, limit):
        return sum(count for counter, count in self.counts.items()
                   if counter[:2] == (site.name, limit.port))

    def sample_leaky(self, site, _):
        with site.replacing:
            before_s = time.monotonic()
            flush_cores()
            passed, _ = site.weir.counts(LEAKY.name)
            self.leaky[site].note(before_s, passed, time.monotonic())

    @property
    def total(self):
        return sum(bound.count for bound in self.bounds)

    def summary(self, seconds):
        """A line for each rule."""
        for limit in *SOURCE_LIMITS, LEAKY, CAP, SHARED, ADAPTIVE:
            own = [bound for bound in self.bounds + self.adaptive if bound.limit.name == limit.name]
            rate = max(bound.count for bound in own) / seconds
            yield (f"{limit.name:<8} passed {rate:6.1f}/s of {limit.rate:6.1f}/s, and came within "
                   f"{min(bound.closest for bound in own):.1f} packets of its bound")
