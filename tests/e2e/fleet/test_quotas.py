"""A quota is never exceeded, and nearly all of it can be used."""

import signal
import subprocess
import time

import pytest

from lab.clock import WallClock
from lab.fleet import PACKET_BYTES, TOTAL
from lab.probe import PORT, Probe
from lab.proxy import LossyProxy
from lab.wait import wait_for

SIZE = 5000
QUOTA = {"per": "total", "algorithm": "fixed-window", "rate": f"{SIZE}/day"}

pytestmark = pytest.mark.usefixtures("not_at_midnight")


def spend(member, packets):
    """Gets exactly that many more packets through."""
    goal = member.passed + packets

    def reached():
        member.lab.flood(member.link, count=goal - member.passed)
        member.wait_for_syncs(1)
        return member.passed >= goal

    wait_for(reached, f"{member.name} to let {packets} packets through")


def exhaust(fleet, *members, usable=0.97):
    for member in members:
        member.load(10_000)
    wait_for(lambda: fleet.passed >= usable * SIZE, f"{usable:.0%} of the quota to pass")
    for member in members:
        member.wait_for_syncs(4)
    assert fleet.passed <= SIZE


def windows_since(start_s, period_s):
    """How many periods have been touched since that time of day."""
    return int(time.time() // period_s - start_s // period_s) + 1


def test_hosts_that_race_for_a_byte_quota_never_exceed_it(make_fleet):
    fleet = make_fleet(3)
    fleet.start({**QUOTA, "rate": f"{SIZE * PACKET_BYTES // 1000}kB/day"})
    exhaust(fleet, *fleet)


def test_one_host_can_use_what_the_others_leave(make_fleet):
    fleet = a, b, c = make_fleet(3)
    fleet.start(QUOTA)
    spend(a, 1000)
    spend(b, 1)
    exhaust(fleet, c)


def test_restarts_neither_forget_nor_double_usage(make_fleet):
    fleet = a, b = make_fleet(2)
    fleet.start(QUOTA)
    for restart, how in [(a.weir.restart, signal.SIGKILL), (a.weir.reboot, signal.SIGTERM),
                         (a.weir.reboot, signal.SIGKILL)]:
        spend(a, 1000)
        a.wait_for_syncs()
        held = a.rule()
        restart(how)
        a.wait_until("leased")
    # After a power cut nobody knows how much of the last block was spent.
    exhaust(fleet, a, b, usable=0.97 - (held["allowance"] - held["used"]) / SIZE)


def test_each_short_window_has_its_own_quota(make_fleet):
    fleet = make_fleet(2)
    fleet.start({**QUOTA, "rate": "500/s"})
    start_s = time.time() - 0.05
    fleet.load(2000, 2000)

    def third_window_is_used():
        passed = fleet.passed
        assert passed <= 500 * windows_since(start_s, 1)
        return passed > 1400

    wait_for(third_window_is_used, "three windows' worth")


@pytest.mark.parametrize("on_outage, least, most", [
    ("share", 500 + (SIZE - 500) * 0.45, SIZE * 0.65), ("closed", 500, SIZE * 0.3)])
def test_outage_leaves_an_even_part_of_the_rest(make_fleet, redis, on_outage, least, most):
    fleet = a, _ = make_fleet(2)
    fleet.start({**QUOTA, "on-outage": on_outage})
    spend(a, 500)
    wait_for(lambda: a.rule()["drawn"] < 700, "the idle host to hand its block back")
    redis.pause()
    a.wait_until("outage")
    wait_for(lambda: a.rule()["allowance"] >= least, "the even part")
    a.lab.flood(a.link, count=2 * SIZE)
    a.weir.judged(2 * SIZE + 500)
    assert least <= a.passed <= most

    redis.resume()
    exhaust(fleet, a)


def test_outage_gives_an_even_part_of_each_later_window(make_fleet, redis):
    fleet = a, _ = make_fleet(2)
    fleet.start({**QUOTA, "rate": "100/s"})
    redis.kill()
    a.wait_until("outage")
    start_s = time.time()
    a.load(2000)
    wait_for(lambda: a.passed >= 4 * 50, "four windows' parts")
    assert a.passed <= 50 * windows_since(start_s, 1) + 2


@pytest.mark.parametrize("algorithm", ["token-bucket", "fixed-window", "sliding-window"])
def test_new_rule_starts_with_an_even_part(make_fleet, redis, algorithm):
    fleet = a, _ = make_fleet(2)
    fleet.start({**TOTAL, "port": 9})
    redis.pause()
    a.weir.command("add", "new", f"port={PORT}", "per=total", "rate=20/day", "scope=fleet",
                   f"algorithm={algorithm}")
    assert Probe(a.link).passed() == 10


def test_usage_is_reported_again_after_redis_loses_it(make_fleet, redis):
    fleet = a, b = make_fleet(2)
    fleet.start(QUOTA)
    spend(a, 3000)
    b.load(2000)
    redis.command("FLUSHALL")
    exhaust(fleet, b)


def test_usage_counts_once_when_replies_are_lost(lab, make_fleet, redis):
    fleet = a, b = make_fleet(2)
    proxy = LossyProxy(lab, redis)
    a.redis["url"] = proxy.url
    fleet.start(QUOTA)
    a.load(1000)
    for _ in range(3):
        before = a.passed
        wait_for(lambda: a.passed > before + 100 or a.passed > 0.97 * SIZE, "more usage to report")
        proxy.lose_a_reply()
    a.load(0)
    assert a.report["redis"]["errors"] >= 1
    exhaust(fleet, b)


@pytest.mark.unsanitized("the clock cannot be replaced by a preload")
def test_clocks_a_minute_apart_change_nothing(make_fleet, tmp_path):
    fleet = _, ahead = make_fleet(2)
    WallClock(ahead.weir, tmp_path, ahead_s=60)
    assert int(subprocess.check_output(["date", "+%s"], env=ahead.weir.environment)) \
        > time.time() + 50
    fleet.start(TOTAL, {**QUOTA, "name": "quota", "port": PORT, "rate": "500/min"})
    with fleet.held_to(1000, burst=100):
        fleet.load(2000, 2000)
        fleet.wait_for_rates(500, 500)

    probes, start_s, passed = [Probe(member.link) for member in fleet], time.time() - 0.05, []

    def offer():
        passed.extend(probe.passed(count=200) for probe in probes)
        ahead.wait_for_syncs(1)
        return sum(passed)

    wait_for(lambda: offer() >= 485, "97% of the quota to pass")
    assert max(offer() for _ in range(4)) <= 500 * windows_since(start_s, 60)
