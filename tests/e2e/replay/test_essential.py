"""The host stays on its network: neighbour discovery, MLD and DHCP skip lists and rules."""

from lab.packets import ICMPV6, UDP, address, ether, icmpv6, ipv4, ipv6, router_alert, udp

from .traffic import (HOST, HOST6, PEER, PEER6, SECOND, allowance, at_once, cases, numbered_source,
                      policy)

ROUTER, NEIGHBOUR, HOST_LINK_LOCAL = "fe80::1", "fe80::2", "fe80::99"
HOSTS = (HOST, HOST6, HOST_LINK_LOCAL, "0.0.0.0")
NOTHING = policy(allowance(0, exempt=[]), allowance(0, name="out", direction="out"),
                 deny=["0.0.0.0/0", "::/0"])
BURST, RATE = 200, 100


def discovery(kind, source=ROUTER, ttl=255):
    return ether(ipv6(source, "ff02::1", ICMPV6, icmpv6(kind, data=address(HOST6) * 2), ttl=ttl))


def listener(kind, source=ROUTER, ttl=1):
    return ether(ipv6(source, "ff02::1", ICMPV6, icmpv6(kind, data=bytes(16)), ttl=ttl,
                      extensions=[router_alert()]))


def bootp(operation):
    return bytes([operation, 1, 6, 0]) + b"xid!" + bytes(228) + bytes([99, 130, 83, 99, 255])


def dhcp_answer(source=PEER):
    return ether(ipv4(source, "255.255.255.255", UDP, udp(67, 68, bootp(2))))


DHCP_REQUEST = ether(ipv4("0.0.0.0", "255.255.255.255", UDP, udp(68, 67, bootp(1))))


@cases("sent, received", {
    "neighbour_discovery": (
        [discovery(kind, HOST_LINK_LOCAL) for kind in (133, 134, 135, 136)],
        [discovery(kind) for kind in (133, 134, 135, 136)]
        + [discovery(135, "::"), discovery(136, PEER6)]),
    "mld": ([listener(143, HOST_LINK_LOCAL)], [listener(kind) for kind in (130, 131, 132, 143)]),
    "dhcp": ([DHCP_REQUEST], [dhcp_answer()]),
    "dhcpv6": ([ether(ipv6(HOST_LINK_LOCAL, "ff02::1:2", UDP, udp(546, 547, b"\1xid"), ttl=1))],
               [ether(ipv6(ROUTER, HOST_LINK_LOCAL, UDP, udp(547, 546, b"\2xid")))]),
})
def test_passes_a_policy_that_refuses_everything(replay, sent, received):
    outcome = replay(NOTHING, at_once(sent + received), HOSTS)
    assert outcome.verdicts == "+" * len(sent + received)
    assert outcome.other("essential") == len(received)


def test_lookalikes_are_ordinary_packets(replay):
    frames = [
        discovery(135, ttl=254),
        discovery(128),
        listener(130, PEER6, ttl=64),
        ether(ipv4(PEER, HOST, ICMPV6, bytes(icmpv6(135, data=bytes(16))), ttl=255)),
        ether(ipv4(PEER, HOST, UDP, udp(67, 53, bootp(2)))),
        ether(ipv4(PEER, HOST, UDP, udp(68, 67, bootp(1)))),
        ether(ipv4(PEER, HOST, UDP, udp(4000, 68, bootp(2)))),
    ]
    assert replay(NOTHING, at_once(frames), HOSTS).verdicts == "-" * len(frames)


def test_each_neighbour_has_its_own_built_in_limit(replay):
    records = (at_once([discovery(135)] * 300 + [discovery(135, NEIGHBOUR)])
               + at_once([discovery(135)] * 300, SECOND + 1000))
    verdicts = replay(NOTHING, records).verdicts
    assert verdicts == ("+" * BURST).ljust(300, "-") + "+" + ("+" * RATE).ljust(300, "-")


def test_the_excess_is_judged_by_the_rules(replay):
    outcome = replay(policy(allowance(30)), at_once([discovery(135)] * 300))
    assert outcome.other("essential") == BURST
    assert outcome.packets() == (30, 70, 0)


def test_spoofed_dhcp_answers_share_one_allowance_and_starve_no_real_one(replay):
    flood = [dhcp_answer(numbered_source(number)) for number in range(1000)]
    verdicts = replay(NOTHING, at_once(flood + [DHCP_REQUEST, dhcp_answer()]), HOSTS).verdicts
    assert verdicts == ("+" * BURST).ljust(1000, "-") + "++"
