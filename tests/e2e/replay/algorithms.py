"""The algorithms of the model, each for one key, in exact arithmetic."""

import re
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

PERIODS_NS = {"ms": 10**6, "s": 10**9, "min": 60 * 10**9, "hour": 3600 * 10**9}


def duration_ns(text):
    count, unit = re.fullmatch(r"(\d+)(\w+)", text).groups()
    return int(count) * PERIODS_NS[unit]


@dataclass(frozen=True)
class Rate:
    count: int
    period_ns: int
    in_bytes: bool

    @classmethod
    def parse(cls, text):
        if text == 0:
            return cls(0, PERIODS_NS["s"], False)
        count, unit, periods, period = re.fullmatch(r"(\d+)(B?)/(\d*)(\w+)", text).groups()
        return cls(int(count), int(periods or 1) * PERIODS_NS[period], unit == "B")


class TokenBucket:
    def __init__(self, rate, keys):
        self.per_ns = Fraction(rate.count, rate.period_ns)
        self.burst = int(str(keys.get("burst", rate.count)).rstrip("B"))
        self.tokens, self.time_ns = self.burst, 0

    def admits(self, cost, time_ns):
        self.tokens = min(self.burst, self.tokens + (time_ns - self.time_ns) * self.per_ns)
        self.time_ns = time_ns
        return self.tokens >= min(cost, self.burst)

    def charge(self, cost):
        self.tokens -= cost


class FixedWindow:
    def __init__(self, rate, keys):
        self.rate = rate
        self.used, self.period = 0, 0

    def admits(self, cost, time_ns):
        period = time_ns // self.rate.period_ns
        self.used = max(0, self.used - (period - self.period) * self.rate.count)
        self.period = period
        return self.used + min(cost, self.rate.count) <= self.rate.count

    def charge(self, cost):
        self.used += cost


class SlidingWindow:
    def __init__(self, rate, keys):
        self.most, self.slots = rate.count, keys.get("slots", 10)
        self.slot_ns = -(-rate.period_ns // self.slots)
        self.used, self.slot = Counter(), 0

    def admits(self, cost, time_ns):
        self.slot = time_ns // self.slot_ns
        used = sum(self.used[self.slot - age] for age in range(self.slots))
        return used + min(cost, self.most) <= self.most

    def charge(self, cost):
        self.used[self.slot] += cost


class SlidingLog:
    def __init__(self, rate, keys):
        self.rate = rate
        self.log, self.time_ns = [], 0

    def admits(self, cost, time_ns):
        self.time_ns = time_ns
        self.log = [then for then in self.log if time_ns - then < self.rate.period_ns]
        return len(self.log) < self.rate.count

    def charge(self, cost):
        self.log.append(self.time_ns)


class LeakyBucket:
    """`delay_ns` is the wait of the packet that it was last asked about."""

    def __init__(self, rate, keys):
        self.unit_ns = Fraction(rate.period_ns, rate.count)
        self.max_delay_ns = duration_ns(keys.get("max-delay", "100ms"))
        self.free_ns = self.delay_ns = 0

    def admits(self, cost, time_ns):
        self.free_ns = max(self.free_ns, time_ns)
        self.delay_ns = self.free_ns - time_ns
        return self.delay_ns <= self.max_delay_ns

    def charge(self, cost):
        self.free_ns += cost * self.unit_ns


def warm_up_amount(per_second, warm_up_s, seconds):
    """What a cold key passes under load: its rate climbs evenly from a third to the whole."""
    climb_s = min(seconds, warm_up_s)
    return per_second * (climb_s / 3 + climb_s**2 / (3 * warm_up_s) + seconds - climb_s)


ALGORITHMS = {"token-bucket": TokenBucket, "fixed-window": FixedWindow,
              "sliding-window": SlidingWindow, "sliding-log": SlidingLog,
              "leaky-bucket": LeakyBucket}
