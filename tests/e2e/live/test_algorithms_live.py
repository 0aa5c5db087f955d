"""The rate algorithms on a real interface."""

import pytest

from lab.peers import introduce, receive, send_aggregate
from lab.probe import NEIGHBOUR, SOURCE

# Each rule, and how many packets it admits at once. A leaky bucket that counts needs no qdisc.
RULES = {
    "window": ({"algorithm": "sliding-window", "rate": "10/day"}, 10),
    "log": ({"algorithm": "sliding-log", "rate": "10/day"}, 10),
    "warm-up": ({"warm_up": "1h", "rate": "10/day"}, 1),
    "leaky": ({"algorithm": "leaky-bucket", "rate": "10/day", "action": "count"}, 1),
}


def test_unban_refills_one_source_under_each_algorithm(weir, probe, mode):
    weir.start(*({"name": name, "port": port, **keys}
                 for port, (name, (keys, _)) in enumerate(RULES.items(), 5000)), mode=mode)
    for allowances in 2, 3:
        for port, (name, (_, count)) in enumerate(RULES.items(), 5000):
            probe.through(*[SOURCE, NEIGHBOUR] * 20, port=port)
            assert weir.counts(name)[0] == allowances * count, name
        weir.command("unban", SOURCE)


@pytest.mark.parametrize("keys", [
    {"algorithm": "sliding-window", "rate": "100/day"},
    {"algorithm": "sliding-window", "rate": f"{100 * 1028}B/day"},
    {"algorithm": "sliding-log", "rate": "100/day"},
], ids=["window", "window_of_bytes", "log"])
def test_an_aggregate_costs_its_segments(weir, link, keys):
    introduce(link)
    weir.start(*({"name": way, "direction": way, "proto": "udp", **keys} for way in ("in", "out")),
               mode="tc")
    for way in "in", "out":
        for _ in range(2):
            assert len(receive(send_aggregate(link, way, 4, 1000), 40)) == 40
        send_aggregate(link, way, 4, 1000)
        assert weir.judged(120, way) == (80, 40)
        assert len(receive(send_aggregate(link, way, 4, 1000, segments=20), 20)) == 20
        send_aggregate(link, way, 4, 1000, segments=1)
        assert weir.judged(141, way) == (100, 41)
