"""Many simulated hosts that run the real sync script on one real Redis, in real time."""

import heapq
import random
import time

from fleet.scripted import WHOLE, Script, TotalHost
from lab.redis import Redis

LIMIT = 1_000_000
SETTLING_S, MEASURED_S = 4, 10


class Simulation:
    """Hosts sync when a controller would. What passes is each one's demand, up to its share."""

    def __init__(self, lab, count):
        self.redis = Redis(lab)
        self.script = Script(lab, self.redis, own_clock=False)
        self.random = random.Random(count)
        self.hosts = [TotalHost(f"host-{number}", LIMIT) for number in range(count)]
        self.due = sorted((time.monotonic() + self.random.random() / 2, number)
                          for number in range(count))
        # A long tail that adds up to three times the limit.
        sizes = [self.random.lognormvariate(0, 1.5) for _ in self.hosts]
        for host, size in zip(self.hosts, sizes):
            host.demand = 3 * LIMIT * size / sum(sizes)

    def sync_next(self):
        due_s, number = heapq.heappop(self.due)
        time.sleep(max(due_s - time.monotonic(), 0))
        host = self.hosts[number]
        before = host.share
        short = host.sync(self.script)["short"]
        delay_s = 0 if host.share < before else host.answer["interval_ms"] / (1000 + 1000 * short)
        heapq.heappush(self.due, (time.monotonic() + delay_s, number))

    def run(self, seconds, moving=False):
        """Returns what passed and the sum of the shares, as parts of the limit, every 100 ms."""
        samples, start_s = [], time.monotonic()
        while len(samples) < seconds * 10:
            self.sync_next()
            if time.monotonic() - start_s < (len(samples) + 1) / 10:
                continue
            samples.append((sum(min(host.demand / LIMIT, host.share / WHOLE)
                                for host in self.hosts),
                            sum(host.share for host in self.hosts) / WHOLE))
            for _ in range(len(self.hosts) // 1000 if moving else 0):
                one, other = self.random.sample(self.hosts, 2)
                one.demand, other.demand = other.demand, one.demand
        return samples

    def totals(self):
        info = self.redis.info()
        script = dict(pair.split("=") for pair in info["cmdstat_evalsha"].split(","))
        return {"seconds": time.monotonic(), "syncs": int(script["calls"]),
                "script_us": int(script["usec"]), "commands": int(info["total_commands_processed"]),
                "cpu_s": float(info["used_cpu_user"]) + float(info["used_cpu_sys"])}

    def measure(self, seconds, **options):
        self.run(SETTLING_S)
        before = self.totals()
        samples = self.run(seconds, **options)
        return samples, {key: value - before[key] for key, value in self.totals().items()}


def thousand_hosts(lab):
    samples, spent = Simulation(lab, 1000).measure(MEASURED_S, moving=True)
    passed, shares = zip(*samples)
    yield "passed, of the limit", f"{sum(passed) / len(passed):.1%}"
    yield "largest sum of shares", f"{max(shares):.1%}"
    yield "syncs a second", f"{spent['syncs'] / spent['seconds']:,.0f}"
    yield "commands a second, scripts' too", f"{spent['commands'] / spent['seconds']:,.0f}"
    yield "Redis's CPU", f"{spent['cpu_s'] / spent['seconds']:.0%} of a core"


def cost_of_a_sync(lab):
    for count in 10, 100, 1000:
        _, spent = Simulation(lab, count).measure(2)
        yield f"{count:,} hosts", f"{spent['script_us'] / spent['syncs']:.0f} us in Redis"


ROWS = {"1,000 simulated hosts": thousand_hosts, "a sync among simulated hosts": cost_of_a_sync}
