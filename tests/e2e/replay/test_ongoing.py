"""What earns `exempt: ongoing`, and what ends it."""

import pytest

from lab.packets import ESP, GRE

from .conversation import over_tcp, over_udp, timed_verdicts
from .traffic import allowance, cases, policy

ONLY_ONGOING = policy(allowance(0, per="total", exempt=["ongoing"]))
EARNING = [(0, "out"), (0.1, "-"), (3.1, "out"), (3.1, "+")]


def verdicts_of(replay, timed_packets):
    return timed_verdicts(replay, ONLY_ONGOING, timed_packets)


@cases("steps", {
    "earned_after_3_seconds_both_ways": [
        (0, "-"), (0, "out"), (1, "-"), (2.9, "out"), (2.9, "-"), (3.1, "out"), (3.2, "+")],
    "not_by_inbound_traffic_alone": [(second, "-") for second in range(10)],
    "not_by_one_early_answer": [(0, "out")] + [(second, "-") for second in range(10)],
    "not_by_an_answer_to_a_long_flood": [(0, "-"), (4, "-"), (4, "out"), (4, "-"), (5, "-")],
    "holds_while_idle_for_under_30_seconds": EARNING + [(4.15, "+"), (34.1, "+"), (64, "+")],
    "is_kept_by_what_leaves": EARNING + [(30, "out"), (59, "+")],
    "ends_after_30_idle_seconds": EARNING + [(34.3, "-"), (34.4, "out"), (34.5, "-")],
    "is_earned_again": EARNING + [(40, "out"), (43.1, "out"), (43.1, "+")],
    "holds_for_hours": EARNING + [(second, "+") for second in range(20, 10_000, 20)],
    "earned_after_a_long_monologue": [(second, "out") for second in range(0, 3000, 20)]
    + [(3000, "+")],
})
def test_flow(replay, link, steps):
    """A step is (seconds, "out") or (seconds, the verdict of an inbound packet)."""
    out, back = link.out(over_udp(27015, 4000)), link.back(over_udp(4000, 27015))
    verdicts = verdicts_of(replay, [(at, out if step == "out" else back) for at, step in steps])
    assert verdicts == "".join(step.replace("out", "+") for _, step in steps)


def test_only_the_flow_and_errors_that_quote_it_are_spared(replay, link):
    out, back = link.out(over_udp(27015, 4000)), link.back(over_udp(4000, 27015))
    tcp_out, young = link.out(over_tcp(27015, 4000)), link.out(over_udp(27015, 4001))
    steps = [
        (0, out, "+"), (0, tcp_out, "+"), (1, link.too_big(out), "-"),
        (4, out, "+"), (4, tcp_out, "+"), (4, young, "+"), (4, back, "+"),
        (4, link.too_big(out), "+"),
        (4, link.too_big(young), "-"),
        (4, link.too_big(tcp_out), "-"),
        (4, link.back(over_udp(4001, 27015)), "-"),
        (4, link.back(over_udp(4000, 27016)), "-"),
        (4, link.back(over_udp(4000, 27015), link.stranger), "-"),
        (4, link.back(over_tcp(4000, 27015)), "-"),
        (30, link.too_big(out), "+"),
        (36, link.too_big(out), "-"),
    ]
    assert verdicts_of(replay, [step[:2] for step in steps]) == "".join(step[2] for step in steps)


@pytest.mark.parametrize("proto", [ESP, GRE, 4, 115])
def test_a_tunnel_that_runs_both_ways_is_spared(replay, link, proto):
    out, back = link.out((proto, b"ours" * 9)), link.back((proto, b"peer" * 9))
    steps = [(0, out, "+"), (1, back, "-"), (4, out, "+"), (4, back, "+"),
             (4, link.too_big(out), "+"), (4, link.back((proto, bytes(36)), link.stranger), "-"),
             (4, link.back((proto + 1, bytes(36))), "-")]
    assert verdicts_of(replay, [step[:2] for step in steps]) == "".join(step[2] for step in steps)


def test_answered_pings_are_never_ongoing(replay, link):
    pings = [(second, packet) for second in range(10)
             for packet in (link.back(link.ping(7)), link.out(link.pong(7)))]
    assert verdicts_of(replay, pings) == "-+" * 10


def test_it_ends_when_nobody_listens(replay, link):
    out, back = link.out(over_udp(27015, 4000)), link.back(over_udp(4000, 27015))
    packets = [(0, out), (4, out), (4, back), (4, link.nobody_listens(back)), (4, back)]
    assert verdicts_of(replay, packets) == "++++-"
