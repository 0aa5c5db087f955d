"""Both halves of each pair on the page must pass the counts that are written here."""

import time

import pytest

from lab.wait import Stopwatch

from .page import PAIRS, enforce_rival, enforce_weir
from .volleys import SERVER_ALIAS, Target, datagrams, icmp, syns

ONE, SAME_24, SAME_16, FAR = "10.1.0.7", "10.1.0.8", "10.1.9.7", "10.2.0.7"
ONE6, SAME_64 = "2001:db8:a:100::7", "2001:db8:a:100::8"
SAME_56, FAR6 = "2001:db8:a:1ff::7", "2001:db8:a:200::7"
ECHO_REQUEST, TIMESTAMP_REQUEST = 8, 13
QUERY = b"\xff\xff\xff\xffT"

# Nothing refills for 6 s. Each volley is 20 packets, with the number that pass.
SLOW = {
    "ping": [(icmp(ONE, ECHO_REQUEST), 5), (icmp(FAR, ECHO_REQUEST), 0),
             (icmp(ONE, TIMESTAMP_REQUEST), 20)],
    "ssh-set": [(syns(ONE, 22), 5), (syns(SAME_24, 22), 5), (syns(ONE, 80), 20)],
    "ntp": [(datagrams(ONE, 123), 8), (datagrams(SAME_24, 123), 0), (datagrams(SAME_16, 123), 8),
            (datagrams(ONE6, 123), 8), (datagrams(SAME_56, 123), 0), (datagrams(FAR6, 123), 8)],
    "query": [(datagrams(ONE, 27015, data=QUERY), 6), (datagrams(ONE, 27020, data=QUERY), 6),
              (datagrams(ONE, 27015, data=QUERY, source_port=4001), 0),
              (datagrams(FAR, 27015, data=QUERY), 6), (datagrams(ONE, 27015, data=b"play"), 20),
              (datagrams("192.0.2.7", 27015, data=QUERY), 20)],
    "sip": [(datagrams(ONE, 53), 20), (datagrams(ONE, 5060), 10), (datagrams(ONE, 53), 0),
            (datagrams(SAME_24, 5060), 10)],
    "smtp": [(syns(ONE, 25), 12), (syns(FAR, 25), 0), (syns(ONE, 80), 20)],
    "peers": [(syns(ONE, 8333), 5), (syns(SAME_16, 8333), 0), (syns(FAR, 8333), 5)],
    "flows": [(datagrams(ONE6, 53), 5), (datagrams(ONE6, 53), 0), (datagrams(SAME_64, 53), 5),
              (datagrams(ONE6, 54), 5), (datagrams(ONE6, 53, source_port=4001), 5),
              (datagrams(ONE, 53), 20)],
    "ssh-rcheck": [(syns(ONE, 22), 4), (syns(SAME_24, 22), 4), (syns(ONE, 80), 20)],
    "ssh-update": [(syns(ONE, 22), 3), (syns(SAME_24, 22), 3), (syns(ONE, 80), 20)],
    "ssh-ufw": [(syns(ONE, 22), 5), (syns(SAME_24, 22), 5), (syns(ONE, 80), 20)],
}

# 1,199 IP bytes, to which hashlimit's rounding adds the least.
LARGE_BYTES = 1199
LARGE = bytes(LARGE_BYTES - 28)


def floods(sources, port, data=b""):
    return [datagrams(source, port, 150, data) for source in sources]


# The burst and the rate in packets, two floods that share a bucket, and a volley that does not.
FAST = {
    "dns-total": (50, 100, floods([ONE, FAR6], 53), datagrams(ONE, 54)),
    "stream": (96 * 1024 / LARGE_BYTES, 64 * 1024 / LARGE_BYTES, floods([ONE, FAR], 5004, LARGE),
               datagrams(ONE, 53, data=LARGE)),
    "dns-each": (100, 50, floods([ONE, ONE], 53), datagrams(SAME_24, 53)),
    "down": (64 * 1024 / LARGE_BYTES, 64 * 1024 / LARGE_BYTES, floods([ONE, FAR], 53, LARGE),
             datagrams(ONE, 53, data=LARGE, to=SERVER_ALIAS)),
    "police-bytes": (100 * 1024 / LARGE_BYTES, 125_000 / LARGE_BYTES, floods([ONE, FAR], 53, LARGE),
                     datagrams(ONE6, 53, data=LARGE)),
    "police-packets": (40, 20, floods(["203.0.113.7", "203.0.113.8"], 53), datagrams(ONE, 53)),
}
PAUSE_S, TICK_S = 0.2, 0.01

# How many of 20 connections ONE, SAME_24 and FAR can hold.
CONNECTIONS = {
    "web-each": [10, 10, 10],
    "web-total": [15, 0, 0],
    "web-network": [16, 0, 16],
}


def names(cases):
    return [pytest.param(name, marks=[pytest.mark.vm] if PAIRS[name].tool == "tc" else [])
            for name in cases]


def both_halves(lab, name):
    """Yields who is enforcing and a target, first for the other tool and then for weir."""
    for who, enforce in (PAIRS[name].tool, enforce_rival), ("weir", enforce_weir):
        target = Target(lab)
        enforce(lab, target.host, PAIRS[name])
        yield who, target


def test_every_pair_on_the_page_has_a_case():
    assert sorted([*SLOW, *FAST, *CONNECTIONS]) == sorted(PAIRS)


@pytest.mark.parametrize("name", names(SLOW))
def test_both_pass_the_same_count_of_each_volley(lab, name):
    volleys, counts = zip(*SLOW[name])
    for who, target in both_halves(lab, name):
        assert tuple(map(target.passed, volleys)) == counts, who


@pytest.mark.parametrize("name", names(FAST))
def test_both_have_the_same_burst_and_refill(lab, name):
    burst, rate, (early, late), other = FAST[name]
    for who, target in both_halves(lab, name):
        if (who, name) == ("tc", "police-packets"):
            time.sleep(burst / rate)  # its bucket starts empty
        watch = Stopwatch()
        first = target.passed(early)
        assert int(burst) <= first <= burst + rate * (watch.seconds + TICK_S), who
        assert target.passed(other) == len(other.frames), who
        time.sleep(PAUSE_S)
        second = target.passed(late)
        assert second >= int(rate * (PAUSE_S - TICK_S)), who
        assert first + second <= burst + rate * (watch.seconds + TICK_S), who


@pytest.mark.parametrize("name", names(CONNECTIONS))
def test_both_admit_the_same_connections(lab, name):
    for who, target in both_halves(lab, name):
        assert target.connected([ONE, SAME_24, FAR], 443, tries=20) == CONNECTIONS[name], who
