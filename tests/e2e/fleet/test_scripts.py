"""The fleet's arithmetic, in a real Redis, on a clock that the tests move."""

import collections
import itertools

import pytest

from lab.redis import RedisError

from .scripted import (LEASE_MS, STEP_MS, WHOLE, Network, CountShareHost, QuotaHost, SourcesHost,
                       TotalHost, max_min, settle)

LIMIT = 10_000
DAY_MS = 86_400_000


@pytest.mark.parametrize("seed, size", [(1, 3), (2, 6), (3, 6), (4, 24)])
def test_shares_never_exceed_the_whole_and_settle_to_max_min(script, redis, seed, size):
    network, names = Network(script, seed), map(str, itertools.count())
    chance, hosts, away, most = network.random, [], {}, 0
    doubted, doubts_end_ms = set(), 0

    def demand():
        return chance.choice([0, LIMIT / size / 2, LIMIT]) * chance.uniform(0.5, 2)

    for step in range(2400 // size):
        script.now_ms += STEP_MS
        if len(hosts) < size and chance.random() < size / 20:
            hosts.append(TotalHost(next(names), LIMIT, weight=chance.randint(1, 4)))
        for host in chance.sample(hosts, len(hosts)):
            fate = chance.random()
            if fate < 0.005:
                hosts.remove(host)
                if chance.random() < 0.5:
                    script.run(host.request(leaving=True))
                continue
            if fate < 0.01:
                away[host] = step + chance.randint(5, 50)
            if fate > 0.9:
                host.demand, host.tokens = demand(), host.tokens // 2
            if away.get(host, 0) <= step:
                network.step(host)
            # With no data, Redis cannot tell a share that had run out from one that had not.
            if script.now_ms > doubts_end_ms:
                doubted.clear()
            elif host.share and not network.is_leased(host):
                doubted.add(host)
            leased = [each for each in hosts if network.is_leased(each) and each not in doubted]
            most = max(most, sum(each.share for each in leased))
            assert most <= WHOLE
        if step % 90 == 60:
            redis.command("FLUSHALL")
            doubted = {host for host in hosts if host.share and not network.is_leased(host)}
            doubts_end_ms = script.now_ms + 2 * LEASE_MS

    assert most > 0.99 * WHOLE
    hosts[0].demand = 2 * LIMIT
    settle(script, hosts, rounds=45)
    for host, fair in zip(hosts, max_min(hosts, LIMIT)):
        assert host.share / WHOLE == pytest.approx(fair / LIMIT, abs=0.012)


@pytest.mark.parametrize("demands, weights, shares", [
    ([0], [1], [1]),
    ([0, 0, 0, 0], [1, 1, 1, 1], [0.25, 0.25, 0.25, 0.25]),
    ([0.6, 0], [1, 1], [0.8, 0.2]),
    ([3, 3], [1, 3], [0.25, 0.75]),
    ([2.91, 0.03, 0.03, 0.03], [1, 1, 1, 1], [0.91, 0.03, 0.03, 0.03]),
    ([3, 0], [1, 1], [0.995, 0.005]),
], ids=["alone", "idle", "surplus", "weighted", "skewed", "idle_under_contention"])
def test_shares_are_fair(script, demands, weights, shares):
    hosts = [TotalHost(str(number), LIMIT, demand=demand * LIMIT, weight=weight)
             for number, (demand, weight) in enumerate(zip(demands, weights))]
    settle(script, hosts)
    assert [host.share / WHOLE for host in hosts] == pytest.approx(shares, rel=0.02)


def test_burst_moves_with_shares_and_is_not_made(script):
    hosts = [TotalHost(name, 1, period_ms=DAY_MS, burst=LIMIT) for name in "abc"]
    for joined in 1, 2, 3:
        settle(script, hosts[:joined])
        assert sum(host.tokens for host in hosts) == pytest.approx(WHOLE, rel=0.01)
    hosts[0].tokens = 0
    for busy in hosts * 2:
        for host in hosts:
            host.demand = LIMIT * (host is busy)
        settle(script, hosts, rounds=4)
        assert busy.share > 0.98 * WHOLE
        assert sum(host.tokens for host in hosts) < 0.67 * WHOLE


def test_joiner_gets_something_at_its_first_sync(script):
    settle(script, [TotalHost(name, LIMIT, demand=LIMIT) for name in "ab"])
    assert TotalHost("c", LIMIT).sync(script)["share"] > 0


def test_no_share_grows_for_a_lease_after_data_is_lost(script, redis):
    hosts = survivor, _ = [TotalHost(name, LIMIT, demand=LIMIT) for name in "ab"]
    settle(script, hosts)
    before, newcomer = survivor.share, TotalHost("c", LIMIT)
    redis.command("FLUSHALL")
    for _ in range(LEASE_MS // STEP_MS):
        settle(script, [newcomer, survivor], rounds=1)
        assert (newcomer.share, survivor.share) == (0, before)
    settle(script, [newcomer, survivor], rounds=2)
    assert survivor.share > 0.98 * WHOLE


def test_shares_that_add_up_to_too_much_shrink_while_none_may_grow(script, redis):
    hosts = heir, _ = [TotalHost(name, LIMIT, demand=LIMIT) for name in "ab"]
    settle(script, hosts)
    settle(script, [heir], rounds=LEASE_MS // STEP_MS + 2)
    assert heir.share == WHOLE
    redis.command("FLUSHALL")
    settle(script, hosts, rounds=2)
    assert sum(host.share for host in hosts) <= WHOLE


def test_first_host_back_from_an_outage_leaves_room_for_the_others(script):
    hosts = [TotalHost(name, LIMIT, demand=LIMIT) for name in "ab"]
    settle(script, hosts)
    before = hosts[0].share
    script.now_ms += 3 * LEASE_MS
    # The others may wait for 2 s before they connect again.
    settle(script, hosts[:1], rounds=25)
    assert hosts[0].share == before


def test_strictest_rate_and_burst_hold_until_their_hosts_relent(script):
    hosts = lax, slow, small = [TotalHost("lax", 900), TotalHost("slow", 6000, 60_000),
                                TotalHost("small", 800, burst=5)]
    settle(script, hosts)
    for host in hosts:
        assert host.rule["terms"] == {"count": 6000, "period_ns": "60000000000", "burst": 5}
        assert host.rule["dissent"]["host"] != host.name
    slow.sync(script, leaving=True)
    small.count = small.burst = 900
    settle(script, [small, lax], rounds=1)
    assert lax.rule["terms"]["count"] == 900 and "dissent" not in lax.rule


def test_live_namesake_is_noticed_but_a_reboot_is_not_one(script):
    first, second = TotalHost("a", LIMIT), TotalHost("b", LIMIT)

    def sync_second():
        keys, request, terms = second.request()
        script.now_ms += STEP_MS
        return script.run((keys, request.replace('"name": "b"', '"name": "a"'), terms))

    settle(script, [first])
    assert not sync_second()["namesake"] and not sync_second()["namesake"]
    settle(script, [first], rounds=1)
    assert first.answer["namesake"] and sync_second()["namesake"]


@pytest.mark.parametrize("seed, period_ms, count", [(1, 1000, 1000), (2, 5000, 40),
                                                    (3, 10_000, 20_000)])
def test_quota_is_never_exceeded(script, seed, period_ms, count):
    network = Network(script, seed)
    chance, passed = network.random, collections.Counter()
    hosts = [QuotaHost(name, count, period_ms, weight=chance.randint(1, 3)) for name in "abcd"]
    for _ in range(500):
        script.now_ms += STEP_MS
        for host in chance.sample(hosts, len(hosts)):
            if chance.random() < 0.1:
                host.demand = chance.choice([0, 0.2, 3]) * count * 1000 / period_ms
            passed[script.now_ms // period_ms] += host.spend(
                script.now_ms, int(host.demand * STEP_MS / 1000 + chance.random()))
            if chance.random() < 0.01:
                network.replies.pop(host, None)
                host.reboot()
            network.step(host)
    assert 0.95 * count <= max(passed.values()) <= count


def drain(script, hosts, steps):
    """Returns what passed in each window."""
    passed = collections.Counter()
    for _ in range(steps):
        script.now_ms += STEP_MS
        for host in hosts:
            passed[script.now_ms // host.period_ms] += host.spend(
                script.now_ms, host.demand * STEP_MS // 1000)
            host.sync(script)
    return list(passed.values())


@pytest.mark.parametrize("count, others_die", [(10, False), (LIMIT, False), (LIMIT, True)])
def test_one_host_can_use_nearly_all_of_a_quota(script, count, others_die):
    hosts = [QuotaHost(name, count, DAY_MS) for name in "abcd"]
    settle(script, hosts)
    hosts[0].demand = count
    [passed] = drain(script, hosts[:1] if others_die else hosts, 30)
    assert 0.99 * count <= passed <= count


@pytest.mark.parametrize("demands", [(1000, 0, 0, 0), (750, 750, 750, 750), (2910, 30, 30, 30)])
def test_short_windows_have_no_gap(script, demands):
    hosts = [QuotaHost(str(number), 1000, demand=demand) for number, demand in enumerate(demands)]
    assert all(970 <= passed <= 1000 for passed in drain(script, hosts, 50)[2:-1])


@pytest.mark.parametrize("reboots, loses_data", [(True, False), (False, True), (True, True)])
def test_usage_of_a_quota_is_neither_forgotten_nor_doubled(script, redis, reboots, loses_data):
    host = QuotaHost("a", LIMIT, DAY_MS, demand=2000)
    [before] = drain(script, [host], 25)
    if reboots:
        host.sync(script, leaving=True)
        host.reboot()
    if loses_data:
        redis.command("FLUSHALL")
    [after] = drain(script, [host], 100)
    assert before > LIMIT / 3 and before + after == LIMIT


def test_usage_of_a_source_adds_up_counts_once_and_expires(script, redis):
    hosts = [SourcesHost(name, 1, burst=100) for name in "ab"]
    for host in hosts:
        host.usage = {"heavy": 40}
        request = host.request()
        host.hear(script.run(request))
        with pytest.raises(RedisError, match="came twice"):
            script.run(request)
    assert hosts[1].debts["heavy"] == pytest.approx(80, abs=3)
    assert all(redis.command("PTTL", key) > 0 for key in redis.keys())

    script.now_ms += 100_000
    hosts[0].usage = {"other": 2}
    hosts[0].sync(script)
    assert redis.command("HKEYS", "debts") == redis.command("ZRANGE", "expiries", 0, -1)
    assert redis.command("HKEYS", "debts") == ["other"]


@pytest.mark.parametrize("meter", ["bucket", "window"])
def test_source_at_its_rate_is_never_held_back(script, meter):
    hosts = [SourcesHost(name, 1000, burst=5 if meter == "bucket" else 1000) for name in "abcd"]
    script.now_ms += 10
    for _ in range(30):
        script.now_ms += STEP_MS
        for host in hosts:
            host.meter, host.usage = meter, {"steady": 25}
            host.sync(script)
            assert host.debts["steady"] <= host.burst


def test_number_of_sources_is_bounded(script, redis):
    host = SourcesHost("a", 1, DAY_MS)
    for batch in range(66):
        host.usage = {f"{batch}.{number}": 2 for number in range(1024)}
        host.sync(script)
    assert redis.command("HLEN", "debts") == redis.command("ZCARD", "expiries") == 65536


@pytest.mark.parametrize("kind, key", [(TotalHost, "members"), (TotalHost, "allocations"),
                                       (QuotaHost, "allocations"), (CountShareHost, "allocations"),
                                       (SourcesHost, "debts")])
def test_junk_is_refused_by_name(script, redis, kind, key):
    host = kind("a", LIMIT)
    field = "heavy" if kind is SourcesHost else "*"
    for command, *junk in [("SET", "text"), ("HSET", field, "text"), ("HSET", field, b"\xc1"),
                           ("HSET", field, b"\x93\x01\xff\x01"), ("HSET", field, "")]:
        redis.command("DEL", key)
        redis.command(command, key, *junk)
        host.usage = {"heavy": 2}
        with pytest.raises(RedisError, match=f"the key {key} (has the wrong type|holds junk)"):
            host.sync(script)
    redis.command("DEL", key)
    assert host.sync(script)
    assert all(redis.command("PTTL", each) > 0 for each in redis.keys())
