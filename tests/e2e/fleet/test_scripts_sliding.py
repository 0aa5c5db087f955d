"""The same for whole portions of a count, and for sources under a window, a log or a warm-up."""

import itertools
import random

import pytest

from .scripted import LEASE_MS, STEP_MS, Network, CountShareHost, SourcesHost, settle


@pytest.mark.parametrize("seed, size, count", [(1, 3, 1), (2, 4, 5), (3, 6, 600), (4, 24, 20)])
def test_no_period_has_more_than_the_count(script, seed, size, count):
    network, names = Network(script, seed), map(str, itertools.count())
    chance, hosts, gone, most = network.random, [], [], 0
    for _ in range(1000 // size):
        script.now_ms += STEP_MS
        while len(hosts) < size:
            hosts.append(CountShareHost(next(names), count, 2000, weight=chance.randint(1, 3)))
        for host in gone:
            host.now_ms = script.now_ms
        for host in chance.sample(hosts, size):
            if chance.random() < 0.1:
                host.want = chance.choice([0, 0, 1, count])
            host.spend(script.now_ms, host.want if network.is_leased(host) else 0)
            if chance.random() < 0.005:
                hosts.remove(host)
                gone.append(host)
                script.run(host.request(leaving=True))
            else:
                network.step(host)
        most = max(most, sum(host.used() for host in hosts + gone))
    assert 0.95 * count <= most <= count


@pytest.mark.parametrize("count, wants, portions", [
    (20, [0, 0, 0, 0], [5, 5, 5, 5]),
    (20, [0, 0, 0, 20], [0, 0, 0, 20]),
    (20, [20, 2, 20, 0], [9, 2, 9, 0]),
    (1, [0, 0, 0, 1], [0, 0, 0, 1]),
    (3, [0, 1, 1, 1], [0, 1, 1, 1]),
    (10_000, [10_000, 0], [9950, 50]),
], ids=["idle", "one_host", "max_min", "one_place", "a_place_each", "idle_under_contention"])
def test_portions_are_whole_and_move_within_two_syncs(script, count, wants, portions):
    hosts = [CountShareHost(str(number), count) for number in range(len(wants))]
    settle(script, hosts)
    for host, want in zip(hosts, wants):
        host.want = want
    settle(script, hosts, rounds=1)
    # A host that has given something up says so at once.
    for host in hosts:
        host.sync(script)
        host.sync(script)
    settle(script, hosts, rounds=1)
    assert [host.allowance for host in hosts] == portions


@pytest.mark.parametrize("want", [0, 7])
def test_what_rounding_leaves_is_handed_out_and_stays(script, want):
    hosts = [CountShareHost(name, 7) for name in "abcde"]
    for host in hosts:
        host.want = want
    settle(script, hosts)
    before = [host.allowance for host in hosts]
    settle(script, hosts[::-1], rounds=3)
    assert [host.allowance for host in hosts] == before and sorted(before) == [1, 1, 1, 2, 2]


def test_usage_of_a_dead_host_runs_out_as_it_would_have(script):
    hosts = dead, heir = [CountShareHost(name, 10, 80_000) for name in "ab"]
    settle(script, hosts)
    start_ms, dead.now_ms, heir.want = script.now_ms, script.now_ms, 10
    dead.ends = [start_ms + 15_000] * 2 + [start_ms + 55_000] * 3
    dead.sync(script)
    portions = []
    while script.now_ms < start_ms + 65_000:
        script.now_ms += LEASE_MS // 3
        portions.append(heir.sync(script)["allowance"])
    assert [portions[second - 1] for second in (14, 21, 54, 61)] == [5, 7, 7, 10]


class Sender:
    """One key on one host, whose kernel keeps a log and raises it as it is told."""

    def __init__(self, name, meter, count):
        self.host, self.ends = SourcesHost(name, count), []
        self.host.meter = meter

    def step(self, script, packets):
        """Returns how many pass just before a sync."""
        now_ms, host = script.now_ms, self.host
        self.ends = sorted((end for end in self.ends if end > now_ms), reverse=True)
        passed = min(packets, host.count - len(self.ends))
        self.ends = [now_ms + host.period_ms] * passed + self.ends
        host.usage = {"key": passed}
        host.sync(script)
        steps = host.debts["key"] or []
        for amount, life_ms in zip(steps[::2], steps[1::2]):
            self.ends += [0] * (amount - len(self.ends))
            self.ends[:amount] = [max(end, now_ms + min(life_ms, host.period_ms))
                                  for end in self.ends[:amount]]
        return passed


@pytest.mark.parametrize("meter", ["slots", "log"])
@pytest.mark.parametrize("hosts, load", [(2, 0.4), (3, 0.6), (3, 10), (1, 10)])
def test_source_gets_its_rate_in_the_long_run(script, meter, hosts, load):
    senders, chance = [Sender(str(number), meter, 50) for number in range(hosts)], random.Random(1)
    passed = []
    for _ in range(300):
        script.now_ms += STEP_MS
        passed.append(sum(sender.step(script, round(5 * load))
                          for sender in chance.sample(senders, hosts)))
    offered = 5 * load * hosts
    assert sum(passed) / 300 == pytest.approx(min(offered, 5), rel=0.1 if offered > 5 else 0)


def test_source_warms_up_once_for_all_hosts_and_cools(script):
    hosts = [SourcesHost(name, 1000, burst=100) for name in "ab"]

    def warmth_after(steps, used):
        for _ in range(steps):
            script.now_ms += STEP_MS
            for host in hosts:
                host.meter, host.usage = "warming", {"key": used}
                host.sync(script)
        return hosts[-1].debts["key"][1]

    # A third of the rate is a full load for a cold key.
    assert warmth_after(2, 17) == pytest.approx(0.1, rel=0.1)
    assert warmth_after(20, 50) == 1
    assert warmth_after(50, 0) == 0
