"""A step of Redis's clock grants no extra allowance, and holds nobody back."""

import itertools

import pytest

from lab.clock import WallClock
from lab.probe import PORT, SOURCE, Probe
from lab.wait import wait_for

from .scripted import LEASE_MS, STEP_MS, WHOLE, QuotaHost, SourcesHost, TotalHost, settle

LIMIT = 10_000
MINUTE_MS, DAY_MS = 60_000, 86_400_000

steps = pytest.mark.parametrize("step_ms", [DAY_MS + 17_020, -DAY_MS - 17_020],
                                ids=["forward", "back"])


@steps
def test_dead_hosts_share_lasts_for_its_lease_and_no_longer(script, step_ms):
    hosts = live, _ = [TotalHost(name, LIMIT, demand=LIMIT) for name in "ab"]
    settle(script, hosts)
    script.wrong_ms = step_ms
    settle(script, [live], rounds=(LEASE_MS - 500) // STEP_MS)
    assert live.share <= WHOLE / 2
    settle(script, [live], rounds=10)
    assert live.share == WHOLE


@steps
def test_debt_is_paid_off_at_the_rate(script, step_ms):
    host = SourcesHost("a", 10, burst=100)
    host.usage = {"heavy": 100}
    settle(script, [host], rounds=1)
    before = host.debts["heavy"]
    script.wrong_ms = step_ms
    settle(script, [host], rounds=20)
    assert host.debts["heavy"] == pytest.approx(before - 20, abs=5)


@steps
@pytest.mark.parametrize("loses_data_at_s", [None, 0, 70])
def test_quota_has_one_longer_window_and_is_aligned_again(script, redis, step_ms, loses_data_at_s):
    host, windows = QuotaHost("a", LIMIT, MINUTE_MS), []
    script.now_ms += 500
    settle(script, [host], rounds=10)
    script.wrong_ms = step_ms
    for second in range(250):
        if second == loses_data_at_s:
            redis.command("FLUSHALL")
        script.now_ms += 1000
        windows.append(host.sync(script)["window"])
    numbers, lengths_s = zip(*((number, len(list(run)))
                               for number, run in itertools.groupby(windows)))
    assert numbers == tuple(range(numbers[0], numbers[-1] + 1))
    assert lengths_s[:3] == (58, 60 + -round(step_ms / 1000) % 60, 60)
    ends_ms = script.now_ms + script.wrong_ms + host.rule["left_us"] / 1000
    assert ends_ms % MINUTE_MS == 0


@pytest.fixture
def clock(redis, tmp_path):
    """Redis's own."""
    clock = WallClock(redis, tmp_path)
    # libfaketime cannot start under jemalloc, so libc's allocator goes first.
    redis.environment["LD_PRELOAD"] += " libc.so.6"
    redis.restart()
    return clock


@pytest.mark.parametrize("mishap", ["PING", "FLUSHALL", "CONFIG SET maxmemory 1"])
def test_unconfirmed_fleet_change_goes_back_after_a_step_back(clock, redis, make_fleet, mishap):
    fleet = (host,) = make_fleet(1)
    fleet.start({"name": "r", "rate": "20/s", "burst": 7})
    host.weir.command("set", "r", "burst=1", "--confirm", "3s", "--fleet")
    clock.step(-DAY_MS // 1000)
    host.wait_for_syncs(2)
    redis.command(*mishap.split())
    wait_for(lambda: host.weir.shown()["r"]["burst"] == 7, "the change to go back")
    redis.command("CONFIG", "SET", "maxmemory", "0")
    host.weir.command("set", "r", "burst=9", "--fleet")
    host.weir.command("reload")
    assert host.weir.shown()["r"]["burst"] == 9


def test_host_that_joins_after_a_step_back_has_the_same_time(clock, make_fleet):
    fleet = early, late = make_fleet(2)
    fleet.start({"rate": "20/s"}, only=[early])
    early.weir.command("ban", SOURCE, "--for", "1h", "--fleet")
    clock.step(-2 * DAY_MS // 1000)
    early.wait_for_syncs(10)
    fleet.launch({"rate": "20/s"}, only=[late])
    wait_for(lambda: SOURCE in late.weir.banned(), "the ban to arrive")
    assert 3500 < late.weir.banned()[SOURCE]["expires_in"] <= 3600


def test_controller_keeps_its_quota_through_a_step(clock, make_fleet, redis, not_at_midnight):
    fleet = (host,) = make_fleet(1)
    fleet.start({"port": PORT, "per": "total", "algorithm": "fixed-window", "rate": "20/day"})
    probe = Probe(host.link)
    wait_for(lambda: probe.passed() == 0 and host.rule()["used"] == 20, "the quota to be spent")
    before_s = int(redis.command("TIME")[0])
    clock.step(DAY_MS // 1000)
    assert int(redis.command("TIME")[0]) - before_s >= DAY_MS // 1000
    host.wait_for_syncs(4)
    assert (probe.passed(), host.rule()["used"]) == (0, 20)


@pytest.mark.parametrize("held_up", [False, True], ids=["silence", "stalled_request"])
def test_outage_is_not_taken_for_a_step(script, held_up):
    host = QuotaHost("a", LIMIT, MINUTE_MS)
    settle(script, [host])
    request = host.request(now_ms=script.now_ms)
    script.now_ms += 90_400
    if held_up:
        script.run(request)
    settle(script, [host], rounds=1)
    assert host.answer["time_ms"] == script.now_ms
    assert (host.window, host.shift_ms) == (script.now_ms // MINUTE_MS, 0)


def test_host_from_another_fleet_does_not_move_the_time(script):
    native, stranger = TotalHost("a", LIMIT), TotalHost("b", LIMIT)
    settle(script, [native, stranger])
    stranger.answer.update(origin=1, time_ms=script.now_ms + DAY_MS)
    settle(script, [stranger], rounds=1)
    assert stranger.answer["time_ms"] == script.now_ms


def test_time_is_kept_for_as_long_as_allocations(script, redis):
    settle(script, [QuotaHost("a", LIMIT, DAY_MS)])
    assert redis.command("PTTL", "members") > DAY_MS
