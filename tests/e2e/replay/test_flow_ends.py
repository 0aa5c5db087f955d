"""A flow ends when the host shows that it is over, and no peer can keep it alive alone."""

import struct

from lab.packets import ACK, FIN, ICMP, RST, SYN, UDP, ether, icmp, ip, udp

from .conversation import over_tcp, over_udp, timed_verdicts
from .traffic import HOST, HOSTS, PEER, allowance, at_once, cases, numbered_source, policy

ONLY_FLOWS = policy(allowance(0, exempt=["replies", "established"]))
FLOOD = 2000


def flood_after(replay, before, packet, at=0):
    """How much of a flood passes. What comes `before` it must all pass."""
    verdicts = timed_verdicts(replay, ONLY_FLOWS, before + [(at, packet)] * FLOOD)
    assert "-" not in verdicts[:len(before)]
    return verdicts[len(before):].count("+")


def test_a_udp_flow_ends_when_the_host_says_that_nobody_listens(replay, link):
    query, answer = link.out(over_udp(40000, 53)), link.back(over_udp(53, 40000))
    assert flood_after(replay, [(0, query), (0, answer), (0, link.nobody_listens(answer))],
                       answer) == 0
    too_big = link.out(link.icmp(3, 2, code=0 if link.is_ipv6 else 4, data=answer))
    other = link.nobody_listens(link.back(over_udp(53, 40001)))
    assert flood_after(replay, [(0, query), (0, too_big), (0, other)], answer) == FLOOD


def test_a_peer_alone_keeps_no_flow_alive_that_no_socket_holds(replay, link):
    query, answer = link.out(over_udp(40000, 53)), link.back(over_udp(53, 40000))
    packets = [(0, query)] + [(second, answer) for second in range(10, 3600, 10)]
    assert timed_verdicts(replay, ONLY_FLOWS, packets) == ("+" * 13).ljust(360, "-")


def test_a_ping_earns_few_replies(replay, link):
    assert flood_after(replay, [(0, link.out(link.ping(7)))], link.back(link.pong(7))) == 255


def sent(link, flags, **fields):
    return link.out(over_tcp(40000, 443, flags, **fields))


def came(link, flags=ACK, **fields):
    return link.back(over_tcp(443, 40000, flags, **fields))


@cases("ending, most", {
    "our_rst": (lambda link: [sent(link, RST)], 0),
    "their_rst": (lambda link: [came(link, RST)], 32),
    "both_fins": (lambda link: [sent(link, FIN | ACK), came(link, FIN | ACK), sent(link, ACK)],
                  255),
    "our_fin_alone": (lambda link: [sent(link, FIN | ACK)], 255),
})
def test_a_connection_that_is_over_spares_only_its_last_packets(replay, link, ending, most):
    opening = [sent(link, SYN), came(link, SYN | ACK), sent(link, ACK)]
    for flags in ACK, RST:
        before = [(0, packet) for packet in opening + ending(link)]
        assert most // 2 <= flood_after(replay, before, came(link, flags)) <= most


def test_the_acks_that_a_closed_connection_repeats_give_no_new_credit(replay, link):
    packets = [sent(link, SYN), sent(link, FIN | ACK), came(link, FIN | ACK)]
    packets += ([came(link)] * 99 + [sent(link, ACK)]) * 9
    assert timed_verdicts(replay, ONLY_FLOWS, [(0, each) for each in packets]).count("+") == 266


def test_a_download_goes_on_after_the_host_has_shut_its_half(replay, link):
    packets = [(0, sent(link, SYN)), (0, sent(link, FIN | ACK))]
    for number in range(1, 400):
        packets += [(number, came(link, data=b"x"))] * 10 + [(number, sent(link, ACK, ack=number))]
    behind_a_lost_segment = [(400, came(link, data=b"x")), (400, sent(link, ACK, ack=399))] * 999
    assert "-" not in timed_verdicts(replay, ONLY_FLOWS, packets + behind_a_lost_segment)


def test_forged_rsts_do_not_end_an_idle_connection(replay, link):
    packets = [(0, sent(link, SYN)), (0, sent(link, ACK))] + [(1, came(link, RST))] * 99
    packets += [(7200, came(link, data=b"x")), (7200, sent(link, ACK))] + [(7200, came(link))] * 99
    assert timed_verdicts(replay, ONLY_FLOWS, packets).endswith("-" + "+" * 101)


def test_a_handshake_opens_one_connection(replay, link):
    ack = link.back(over_tcp(4000, 443, ack=8))
    packets = [link.out(over_tcp(443, 4000, SYN | ACK, seq=7)), ack,
               link.out(over_tcp(443, 4000, RST))]
    assert flood_after(replay, [(0, each) for each in packets], ack) == 0


def ntp(mode, origin=0, transmit=0):
    return UDP, udp(123, 123, struct.pack("!B23xQ8xQ", 0x20 | mode, origin, transmit))


def test_an_answer_to_ntpd_must_repeat_the_time_of_its_request(replay, link):
    stamp = 0xEB2F1C0012345678
    packets = [link.out(ntp(3, transmit=stamp))] + [
        link.back(ntp(4, origin=origin)) for origin in (0, stamp + 1, stamp)]
    assert timed_verdicts(replay, ONLY_FLOWS, [(0, each) for each in packets]) == "+--+"


def test_forged_errors_have_a_total_and_leave_room_for_real_ones(replay):
    def error(source, peer):
        return ether(ip(source, HOST, ICMP,
                        icmp(3, 4, ip(HOST, peer, *over_udp(40000, 53)))))

    peers = [numbered_source(number) for number in range(1000, 1010)]
    queries = [ether(ip(HOST, peer, *over_udp(40000, 53))) for peer in [PEER, *peers]]
    one_flow = [error(numbered_source(number), peers[0]) for number in range(3000)]
    many_flows = [error(numbered_source(number), peers[number % 10]) for number in range(3000)]
    frames = queries + one_flow + [error("203.0.113.9", PEER)] + many_flows
    verdicts = replay(ONLY_FLOWS, at_once(frames), HOSTS).verdicts[len(queries):]
    assert (verdicts[:3000].count("+"), verdicts[3000], verdicts.count("+")) == (500, "+", 1000)
