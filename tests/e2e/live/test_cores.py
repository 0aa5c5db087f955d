"""Floods from two cores at once stay within burst + rate x t, and every packet is counted once."""

import os

import pytest

from lab.peers import introduce
from lab.wait import Stopwatch

SPOOFED = {"from": "10.0.0.0"}
FLOOD = {"proto": "udp", "port": 9}

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


def flood_from_two_cores(lab, link, weir, **options):
    """Returns how many packets passed, and a time that is no shorter than the flood."""
    watch = Stopwatch()
    sent = lab.flood(link, threads=2, **options)
    passed, limited = weir.judged(sent)
    assert passed + limited == sent
    assert weir.counts(unit="bytes") == (40 * passed, 40 * limited)
    return passed, watch.seconds


@pytest.mark.parametrize("per, rate, burst, sources", [
    ("source", 1000, 100, 1),
    ("source", 50_000, 1000, 1),
    ("total", 1000, 100, 100_000),
    ("total", 50_000, 1000, 100_000),
])
def test_one_bucket_keeps_its_bound(lab, link, weir, mode, per, rate, burst, sources):
    weir.start({**FLOOD, "per": per, "rate": f"{rate}/s", "burst": burst}, mode=mode)
    passed, seconds = flood_from_two_cores(lab, link, weir, count=100_000, sources=sources,
                                           **SPOOFED)
    assert burst < passed <= burst + rate * seconds


@pytest.mark.parametrize("per", ["source", "total"])
def test_racing_for_one_large_burst_admits_none_too_many(lab, link, weir, per):
    weir.start({**FLOOD, "per": per, "rate": "1/min", "burst": 50_000})
    passed, seconds = flood_from_two_cores(lab, link, weir, count=50_000, **SPOOFED)
    assert 0.99 * 50_000 - 1 <= passed <= 50_000 + seconds / 60


@pytest.mark.parametrize("burst", [1, 5])
def test_sources_that_are_new_on_both_cores_get_one_burst_each(lab, link, weir, mode, burst):
    sources = 5000
    weir.start({**FLOOD, "rate": "1/hour", "burst": burst}, mode=mode)
    passed, _ = flood_from_two_cores(lab, link, weir, sources=sources, repeat=2 * burst,
                                     count=sources * 2 * burst, **SPOOFED)
    assert 0.99 * sources * burst <= passed <= sources * burst


def test_spoofed_flood_past_the_table_frees_no_heavy_sender(lab, link, weir):
    introduce(link)
    weir.start({**FLOOD, "rate": "1/hour", "burst": 10, "max_sources": 1024})
    assert weir.judged(lab.flood(link, count=100)) == (10, 90)

    newcomers, _ = weir.judged(100 + lab.flood(link, count=100_000, sources=100_000, **SPOOFED))
    assert newcomers - 10 >= 100_000 - 10
    assert weir.rule()["table"]["evictions"] > 0

    passed, _ = weir.judged(100_100 + lab.flood(link, count=100))
    assert passed == newcomers


def test_busy_core_gives_each_newcomer_its_whole_burst(lab, link, weir):
    weir.start({**FLOOD, "rate": "1/hour", "burst": 5})
    sent = lab.flood(link, sources=5000, repeat=5, count=25_000, **SPOOFED)
    _, limited = weir.judged(sent)
    assert limited <= 5  # one newcomer may be taken for another
