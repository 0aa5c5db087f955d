"""No stored time or level that wraps round grants more, or locks anybody out."""

import pytest

from lab.packets import RST, UDP, ether, fragments, udp

from .conversation import Link, over_udp
from .test_connections import Script, connections
from .traffic import (DAY, HOST, HOSTS, MIDNIGHT, MS, OTHER, PEER, SECOND, allowance, cases,
                      datagram, numbered_source, policy, rule)

LINK = Link(HOST, PEER, OTHER)
YEAR = 365 * DAY
# In 2006, all that keeps the low bits of a count of 2**n nanoseconds comes round at once.
GREAT_WRAP = 2**60
WRAP_OF_PACKETS, WRAP_OF_BYTES = 2**34, 2**46


def check(replay, limits, steps):
    """Each step is (UTC nanoseconds, a frame, the verdicts of that many of it)."""
    records = [(at, frame) for at, frame, verdicts in steps for _ in verdicts]
    assert replay(limits, records, HOSTS).verdicts == "".join(step[2] for step in steps)


WINDOW, SLIDING, LOG = ({"algorithm": name}
                        for name in ("fixed-window", "sliding-window", "sliding-log"))


@cases("limit, wrap_ns, verdicts", {
    "100/s": (rule("100/s", burst=3), WRAP_OF_PACKETS * SECOND // 100, "+++-"),
    "1mpps": (rule("1mpps", burst=3), WRAP_OF_PACKETS * SECOND // 10**6, "+++-"),
    "4000mpps": (rule("4000mpps", burst=3), WRAP_OF_PACKETS // 4, "+++-"),
    "400gbit": (rule("400gbit", burst="84B"), WRAP_OF_BYTES // 50, "+++-"),
    "warm_up": (rule("1mpps", burst=3, warm_up="1s"), WRAP_OF_PACKETS * SECOND // 10**6, "+-"),
    "leaky": (rule("2000/s", algorithm="leaky-bucket", max_delay="1ms"),
              WRAP_OF_PACKETS * SECOND // 2000, "+++-"),
    "fixed_window": (rule("4/1ms", **WINDOW), WRAP_OF_PACKETS // 4 * MS, "++++-"),
    "sliding_window": (rule("3/s", **SLIDING), 2**16 * SECOND // 10, "+++-"),
    "sliding_log": (rule("3/s", **LOG), 2**12 * SECOND, "+++-"),
})
def test_key_idle_for_a_whole_turn_of_its_meter_has_its_burst(replay, limit, wrap_ns, verdicts):
    times = [0, wrap_ns, 3 * wrap_ns, 3 * wrap_ns + YEAR]
    check(replay, policy({**limit, "port": 1}, {**limit, "port": 2, "name": "all", "per": "total"}),
          [(MIDNIGHT + at, datagram(dport=port), verdicts) for at in times for port in (1, 2)])


@cases("limit, wrap_ns, period_ns", {
    "token_bucket": (rule("1000/s", burst=3), WRAP_OF_PACKETS * MS, 3 * MS),
    "bytes": (rule("28000000B/s", burst="84B"), WRAP_OF_BYTES * 1000 // 28, 3000),
    "fixed_window": (rule("3/10ms", **WINDOW), WRAP_OF_PACKETS // 3 * 10 * MS, 10 * MS),
    "sliding_window": (rule("3/s", **SLIDING), 2**16 * SECOND // 10, SECOND),
    "sliding_log": (rule("3/s", **LOG), 2**12 * SECOND, SECOND),
})
def test_busy_key_gets_the_same_while_its_meter_wraps(replay, limit, wrap_ns, period_ns):
    times = [MIDNIGHT + start * period_ns + number * period_ns // 7
             for start in (0, wrap_ns // period_ns - 5) for number in range(70)]
    verdicts = replay(policy(limit), [(at, datagram()) for at in times]).verdicts
    assert 30 <= verdicts[:70].count("+") <= 34
    assert verdicts[70:] == verdicts[:70]


def test_strikes_and_bans_outlast_the_wrap(replay):
    limits = policy(allowance(1, port=53, ban_after="3/10s", ban_scope="all"))
    refused, elsewhere = datagram(dport=53), datagram(dport=54)
    check(replay, limits, [
        (GREAT_WRAP - SECOND, refused, "+--"), (GREAT_WRAP - SECOND, elsewhere, "+"),
        (GREAT_WRAP + SECOND, refused, "-"), (GREAT_WRAP + 600 * SECOND, elsewhere, "-"),
        (GREAT_WRAP + 602 * SECOND, refused, "--"), (GREAT_WRAP + 602 * SECOND, elsewhere, "+"),
        (GREAT_WRAP + YEAR, refused, "+--"), (GREAT_WRAP + YEAR, elsewhere, "+")])


@cases("first_ns, gap_ns, banned", {
    "period_ends_before_the_wrap": (GREAT_WRAP - 11 * SECOND, 12 * SECOND, False),
    "period_spans_the_wrap": (GREAT_WRAP - 5 * SECOND, 9 * SECOND, True),
    "period_ends_after_the_wrap": (GREAT_WRAP - 5 * SECOND, 11 * SECOND, False),
    "period_spans_the_sign_bit": (GREAT_WRAP * 3 // 2 - 5 * SECOND, 9 * SECOND, True),
    "idle_for_years": (GREAT_WRAP - YEAR, 18 * YEAR, False),
})
def test_strikes_count_for_just_their_period(replay, first_ns, gap_ns, banned):
    limits = policy(allowance(0, port=53, ban_after="3/10s", ban_scope="all"))
    check(replay, limits, [(first_ns, datagram(dport=53), "--"),
                           (first_ns + gap_ns, datagram(dport=53), "-"),
                           (first_ns + gap_ns, datagram(dport=54), "-" if banned else "+")])


OUT, BACK = ether(LINK.out(over_udp(40000, 53))), ether(LINK.back(over_udp(53, 40000)))
FIRST, LATER = (ether(piece) for piece in fragments(PEER, HOST, UDP, udp(4000, 53, bytes(2000))))


@cases("limit, steps", {
    "reply": (allowance(0, exempt="replies"), [
        (-1, OUT, "+"), (1, BACK, "+"), (300, BACK, "-"), (365 * 86400, BACK, "-")]),
    "asked": (allowance(0, exempt="replies", source_port=53, length="29-100"), [
        (-1, BACK, "+"), (1, OUT, "+"), (2, datagram(sport=53, dport=40000, size=50), "-"),
        (300, OUT, "+"), (301, datagram(sport=53, dport=40000, size=50), "+")]),
    "ongoing": (allowance(0, exempt="ongoing"), [
        (-1, OUT, "+"), (1.9, OUT, "+"), (1.9, BACK, "-"), (2.1, OUT, "+"), (2.1, BACK, "+"),
        (34, BACK, "-")]),
    "fragment": (allowance(0, port=53), [(-0.5, FIRST, "-"), (0.4, LATER, "-"), (0.6, LATER, "+")]),
})
def test_what_is_noted_before_the_wrap_lasts_its_time(replay, limit, steps):
    check(replay, policy(limit),
          [(GREAT_WRAP + int(seconds * SECOND), *rest) for seconds, *rest in steps])


def test_fragment_takes_no_ports_from_a_whole_turn_ago(replay):
    check(replay, policy(allowance(0, port=53)),
          [(MIDNIGHT, FIRST, "-"), *((MIDNIGHT + n * 2**44, LATER, "+") for n in (1, 2, 9))])


def test_flood_of_a_whole_turn_ago_costs_no_reply_its_exemption(replay):
    flood = [(MIDNIGHT, datagram(numbered_source(number), dport=40000), "+")
             for number in range(200)]
    check(replay, policy(allowance(0, exempt="replies", source_port=53)), flood + [
        (MIDNIGHT, OUT, "+"), (MIDNIGHT, BACK, "-"),
        (MIDNIGHT + 2**52, OUT, "+"), (MIDNIGHT + 2**52, BACK, "+")])


OPENING_TICK_NS, OPEN_TICK_NS, CELL_TICKS = 2**30, 10 * SECOND // 4 + 1, 2**24
TWO_PLACES = connections(2, **{"idle-timeout": "10s"})


@pytest.mark.parametrize("tick_ns", [OPENING_TICK_NS, OPEN_TICK_NS], ids=["opening", "open"])
def test_places_are_counted_while_their_ticks_wrap(replay, tick_ns):
    script = Script()
    script.time_ns = (MIDNIGHT // tick_ns // CELL_TICKS * CELL_TICKS - 8) * tick_ns
    for _ in range(12):
        first = script.call().open()
        script.wait(tick_ns)
        second = script.call().open()
        script.room(0)
        first.sent(RST)
        second.sent(RST)
    script.check(replay, TWO_PLACES)


@cases("leave, tick_ns", {"opening": (lambda call: call.syn(), OPENING_TICK_NS),
                          "open": (lambda call: call.open(), OPEN_TICK_NS)})
def test_places_that_ran_out_a_whole_turn_ago_stay_free(replay, leave, tick_ns):
    script = Script()
    old = [leave(script.call()) for _ in range(2)][0]
    script.wait(CELL_TICKS * tick_ns)
    for _ in range(2):
        script.call().open()
    old.syn("-")
    script.check(replay, TWO_PLACES)
