"""One limit over four hosts: weir beside the two usual answers, all at once under the same loads.

"1/N" gives each host a fixed quarter, as a host rule of weir. "counter" is shared_counter.py.
"""

import contextlib
import time

from figures import side_by_side
from lab.fleet import Fleet
from lab.redis import Redis
from shared_counter import CounterHost

HOSTS = 4
LIMIT = 2000
LOAD = 3 * LIMIT
QUOTA = 20_000
PERIODS_S = {"s": 1, "day": 86400}
EVEN = [LOAD // HOSTS] * HOSTS
SKEWED = [LOAD * percent // 100 for percent in (97, 1, 1, 1)]

# A whole second's burst would hide how long a share takes to move.
SMALL_BURST = LIMIT // 10
# The shortest time over which each has a steady rate: the counter spends a second's worth at once.
STEADY_OVER_S = {"weir": 0.25, "1/N": 0.25, "counter": 1}


def all_on(host):
    return [LOAD * (number == host) for number in range(HOSTS)]


class Contest:
    """The three fleets, by name."""

    def __init__(self, lab, limit=LIMIT, period="s", burst=None, **keys):
        def rule(parts):
            return {"per": "total", "rate": f"{limit // parts}/{period}", **keys,
                    **({"burst": burst // parts} if burst else {})}

        redis, counters = Redis(lab), Redis(lab)
        self.fleets = {"weir": Fleet(lab, redis.url, HOSTS), "1/N": Fleet(lab, None, HOSTS),
                       "counter": Fleet(lab, None, HOSTS, kind=CounterHost)}
        self.fleets["weir"].start(rule(1))
        for host in self.fleets["1/N"]:
            host.weir.start({"proto": "udp", **rule(HOSTS)})
        for number, host in enumerate(self.fleets["counter"]):
            host.serve(counters, limit, PERIODS_S[period], phase=number / HOSTS)

    def load(self, rates):
        for fleet in self.fleets.values():
            fleet.load(*rates)

    def record(self, steps, step_s):
        """Takes each fleet through the steps, which are functions of it. Returns its samples."""
        samples = {}
        with contextlib.ExitStack() as recordings:
            start_s = time.monotonic()
            for number, step in enumerate(steps, 1):
                for name, fleet in self.fleets.items():
                    step(fleet)
                    if name not in samples:
                        samples[name] = recordings.enter_context(fleet.recording())
                time.sleep(max(0, start_s + number * step_s - time.monotonic()))
        return samples


def loading(rates):
    return lambda fleet: fleet.load(*rates)


def part_of_limit(first, last):
    return (sum(last.counts) - sum(first.counts)) / (last.after_s - first.before_s) / LIMIT


def stretches(samples, seconds):
    """(first, last) for each stretch of that length."""
    for index, first in enumerate(samples):
        last = next((each for each in samples[index:] if each.after_s >= first.after_s + seconds),
                    None)
        if last:
            yield first, last


def use_over_ten_seconds(contest, loads, after_s):
    contest.load(loads[0])
    time.sleep(after_s)
    figures = {}
    for name, samples in contest.record(map(loading, loads), 10 / len(loads)).items():
        figures[name] = f"{part_of_limit(samples[0], samples[-1]):.1%}"
    return side_by_side(figures)


def settling_s(samples, over_s):
    """From when on every stretch of `over_s` passes 90% of the limit, or infinity."""
    settled_s = 0
    for first, last in stretches(samples, over_s):
        if part_of_limit(first, last) < 0.9:
            settled_s = float("inf")
        else:
            settled_s = min(settled_s, first.after_s - samples[0].before_s)
    return settled_s


def slowest(recordings):
    times = {name: max(settling_s(each[name], over_s) for each in recordings)
             for name, over_s in STEADY_OVER_S.items()}
    return side_by_side({name: "never" if seconds == float("inf") else f"{seconds:.2f} s"
                         for name, seconds in times.items()})


def total_rate(lab):
    contest = Contest(lab)
    for what, loads in [("even", [EVEN]), ("97/1/1/1", [SKEWED]),
                        ("moving every 2 s", [all_on(step % HOSTS) for step in range(5)])]:
        yield f"use of the limit, {what}", use_over_ten_seconds(contest, loads, after_s=4)


def load_jumps(lab):
    contest = Contest(lab, burst=SMALL_BURST)
    contest.load(all_on(0))
    time.sleep(4)
    yield "time to 90% of the limit, worst of 4", slowest(
        [contest.record([loading(all_on(host))], 3) for host in (1, 2, 3, 0)])


def host_dies(lab):
    contest = Contest(lab, burst=SMALL_BURST)
    contest.load(EVEN)
    time.sleep(4)
    yield "time until the others pass 90%", slowest(
        [contest.record([lambda fleet: fleet[0].switch_off()], 8)])


def one_source(lab):
    contest = Contest(lab, per="source")
    yield "use of its rate after 1 s, even", use_over_ten_seconds(contest, [EVEN], after_s=1)
    yield "use of its rate, 97/1/1/1", use_over_ten_seconds(contest, [SKEWED], after_s=1)


def quota(loads):
    def row(lab):
        contest = Contest(lab, limit=QUOTA, period="day", algorithm="fixed-window")
        recorded = contest.record([loading(loads)], QUOTA / LOAD + 5)
        yield "part that passed", side_by_side({name: f"{sum(samples[-1].counts) / QUOTA:.2%}"
                                                for name, samples in recorded.items()})

    return row


ROWS = {
    "fleet, total rate": total_rate,
    "fleet, all load jumps": load_jumps,
    "fleet, a host is switched off": host_dies,
    "fleet, one source": one_source,
    "fleet, quota from one host": quota(all_on(0)),
    "fleet, quota from all hosts": quota(EVEN),
}
