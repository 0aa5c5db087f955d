"""The host stays on its network: control traffic skips lists and rules, within limits."""

from lab.packets import (AH, ESP, ICMPV6, IGMP, OSPF, UDP, VRRP, address, ether, fragments, icmpv6,
                         ip, ipv4, ipv6, router_alert, udp)

from .traffic import (HOST, HOST6, PEER, PEER6, SECOND, allowance, at_once, cases, numbered_source,
                      policy, spaced)

ROUTER, NEIGHBOUR, HOST_LINK_LOCAL = "fe80::1", "fe80::2", "fe80::99"
HOSTS = (HOST, HOST6, HOST_LINK_LOCAL, "0.0.0.0")
STRANGERS_BURST = 1000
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


def over(proto, source, destination, ttl, message=bytes(20)):
    return ether(ip(source, destination, proto, message, ttl=ttl))


def bfd(port, source=PEER, ttl=255):
    return over(UDP, source, HOST6 if ":" in source else HOST, ttl, udp(49152, port, bytes(24)))


def dhcp_request(source="0.0.0.0", to="255.255.255.255", **link):
    return ether(ipv4(source, to, UDP, udp(68, 67, bootp(1))), **link)


def dhcpv6_request(source):
    return over(UDP, source, "ff02::1:2", 1, udp(546, 547, b"\1xid"))


# Each protocol: what a neighbour sends, the same from beyond the link, and the keys that name it.
PROTOCOLS = {
    "vrrp": ([over(VRRP, PEER, "224.0.0.18", 255), over(VRRP, PEER, HOST, 255),
              over(VRRP, ROUTER, "ff02::12", 255)],
             [over(VRRP, PEER, "224.0.0.18", 254), over(VRRP, PEER, HOST, 1)], {"proto": "vrrp"}),
    "ospf": ([over(OSPF, PEER, "224.0.0.5", 1), over(OSPF, PEER, HOST, 1),
              over(OSPF, "198.51.100.8", HOST, 255), over(OSPF, ROUTER, HOST_LINK_LOCAL, 1)],
             [over(OSPF, "203.0.113.9", HOST, 1), over(OSPF, PEER6, HOST6, 1),
              over(OSPF, "203.0.113.9", "224.0.0.5", 60)], {"proto": 89}),
    "large_ospf": ([ether(piece[:8] + b"\1" + piece[9:])
                    for piece in fragments(PEER, "224.0.0.5", OSPF, bytes(3000))], [],
                   {"proto": 89}),
    "vrrp_in_ah": ([over(AH, PEER, "224.0.0.18", 255)], [over(AH, PEER, HOST, 255)], {"proto": AH}),
    "ospf_in_esp": ([over(ESP, ROUTER, "ff02::5", 1)], [over(ESP, PEER6, HOST6, 1)],
                    {"proto": ESP}),
    "igmp": ([over(IGMP, PEER, group, 1) for group in ("224.0.0.1", "239.1.2.3")],
             [over(IGMP, PEER, HOST, 1), over(IGMP, PEER, "239.1.2.3", 60)], {"proto": "igmp"}),
    "bfd": ([bfd(3784), bfd(3784, PEER6), bfd(3785), bfd(3785, HOST, 254), bfd(6784)],
            [bfd(3784, ttl=254), bfd(3785, ttl=254), bfd(4784)], {"port": ["3784-3785", 6784]}),
    "dhcp": ([dhcp_request(), dhcp_request(PEER), dhcpv6_request(NEIGHBOUR)],
             [dhcp_request(PEER, HOST), dhcpv6_request(PEER6),
              ether(ipv4(PEER, HOST, UDP, udp(67, 68, bootp(2))))], {"port": ["udp/67-68", 547]}),
}


@cases("near, far, naming", PROTOCOLS)
def test_only_what_comes_from_the_link_is_spared_and_a_rule_that_names_it_applies(
        replay, near, far, naming):
    frames = near + far
    expected = "+" * len(near) + "-" * len(far)
    wide = [allowance(0, name="udp", proto="udp"), allowance(0, name="low", port="1-7000")]
    for limits in NOTHING, policy(allowance(0, per="total"), *wide):
        outcome = replay(limits, at_once(frames))
        assert (outcome.verdicts, outcome.other("essential")) == (expected, len(near))

    named = policy(allowance(1, per="total", **naming), allowance(0, name="cap", per="total"))
    assert replay(named, at_once(near)).verdicts == "+".ljust(len(near), "-")
    assert "-" not in replay({**named, "allow": ["0.0.0.0/0", "::/0"]}, at_once(near)).verdicts


def test_a_rule_for_icmp_does_not_name_neighbour_discovery(replay):
    frames = [discovery(135), listener(130), discovery(128)]
    assert replay(policy(allowance(0, proto="icmp")), at_once(frames)).verdicts == "++-"


def solicitation_for(target):
    return ether(ipv6(HOST6, "ff02::1:ff00:7", ICMPV6, icmpv6(135, data=address(target)), ttl=255))


def test_forged_solicitations_have_a_total_and_neighbours_keep_resolving(replay):
    flood = [discovery(135, f"fe80::1:{number:x}") for number in range(5000)]
    during = [discovery(135, NEIGHBOUR), solicitation_for(PEER6), discovery(136, PEER6),
              discovery(136, "fe80::bad")]
    records = at_once([discovery(135, NEIGHBOUR)]) + at_once(flood + during + flood, 600 * SECOND)
    verdicts = replay(NOTHING, records, HOSTS).verdicts[1:]
    assert verdicts[:5000].count("+") == STRANGERS_BURST
    assert verdicts[5000:5004] == "+++-"
    assert verdicts[5004:].count("+") <= 16


def test_requests_of_machines_with_no_address_have_a_total_and_a_limit_for_each(replay):
    one = [dhcp_request()] * 300
    many = [dhcp_request(src=number.to_bytes(6, "big")) for number in range(1000, 3000)]
    verdicts = replay(NOTHING, at_once(one + many)).verdicts
    assert (verdicts[:300].count("+"), verdicts[300:].count("+")) == (BURST, STRANGERS_BURST - 1)


def test_a_flood_that_starts_slowly_does_not_starve_a_neighbour(replay):
    forged = [discovery(135, f"fe80::1:{number:x}") for number in range(400)]
    slow = spaced(forged * 3, SECOND // 30, SECOND)
    fast = spaced((forged * 10 + [discovery(135, NEIGHBOUR)]) * 20, SECOND // 20_000, 50 * SECOND)
    verdicts = replay(NOTHING, at_once([discovery(135, NEIGHBOUR)]) + slow + fast).verdicts
    assert verdicts[1 + len(slow) + 4000::4001] == "+" * 20
