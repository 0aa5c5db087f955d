"""examples/router: a plan for each customer, up and down, over both families together."""

from fractions import Fraction

import pytest

from lab.peers import drain, introduce, receive, udp_socket
from lab.wait import Stopwatch
from replay.traffic import HOST, HOST6, SECOND, cases, datagram, spaced

from .support import FAMILIES, adopt, start

FIRST = {4: "198.51.100.10", 6: "2001:db8:100:1ab::7"}
SECOND_CUSTOMER = {4: "198.51.100.11", 6: "2001:db8:100:2cd::7"}
NO_PLAN = {4: "198.51.100.99"}
INTERNET = {4: HOST, 6: HOST6}
IP_BYTES = 1250


@cases("customer, rule, mbit, burst_kb", {
    "first_up": (FIRST, "up", 10, 125), "first_down": (FIRST, "down", 50, 625),
    "second_up": (SECOND_CUSTOMER, "up", 40, 500),
    "second_down": (SECOND_CUSTOMER, "down", 200, 2500),
    "no_plan_up": (NO_PLAN, "up", 1, 32), "no_plan_down": (NO_PLAN, "down", 2, 32)})
def test_customer_gets_the_rate_of_its_plan(replay, customer, rule, mbit, burst_kb):
    pairs = [(address, INTERNET[family]) for family, address in customer.items()]
    frames = [datagram(*(pair if rule == "up" else pair[::-1]), size=IP_BYTES) for pair in pairs]
    rate, burst = mbit * 125_000 // IP_BYTES, burst_kb * 1000 // IP_BYTES
    offered = frames * (4 * burst // len(frames))
    records = spaced(offered, Fraction(SECOND, 2 * rate))
    outcome = replay("router", records, hosts=INTERNET.values())
    assert outcome.packets(rule)[0] == pytest.approx(burst + len(offered) / 2, rel=0.01, abs=2)


def offer(uplink, access, address, rule, count):
    """Sends datagrams through the router, and returns the socket at which they may arrive."""
    family = 6 if ":" in address else 4
    ends = [udp_socket(access.client, address), udp_socket(uplink.client, uplink.client_ip[family])]
    sender, receiver = ends if rule == "up" else ends[::-1]
    for _ in range(count):
        sender.sendto(bytes(IP_BYTES - {4: 28, 6: 48}[family]), receiver.getsockname())
    return receiver


@cases("rule, burst", {"up": ("up", 100), "down": ("down", 500)})
def test_both_families_draw_on_one_plan_and_not_on_the_neighbours(lab, weir, link, rule, burst):
    access = lab.router(link)
    introduce(access)
    adopt(access, *FIRST.values(), *SECOND_CUSTOMER.values())
    start(weir, "router")
    weir.command("set", rule, "--source", FIRST[4], f"rate={IP_BYTES}B/s")

    watch = Stopwatch()
    over_ipv4 = offer(link, access, FIRST[4], rule, burst * 3 // 4)
    arrived = len(receive(over_ipv4, burst * 3 // 4))
    over_ipv6 = offer(link, access, FIRST[6], rule, burst)
    arrived += len(receive(over_ipv6, burst // 4))
    for family in FAMILIES:
        assert receive(offer(link, access, SECOND_CUSTOMER[family], rule, burst), burst)
    assert arrived + len(drain(over_ipv6)) <= burst + watch.seconds
