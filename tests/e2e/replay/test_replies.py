"""What `exempt: replies` spares, and what a stranger cannot make it spare."""

import pytest

from lab.packets import ACK, FIN, RST, SYN, TCP, UDP, ether, fragments, ip, tcp, udp

from .conversation import Link, check_steps, over_tcp, over_udp
from .traffic import (HOST, HOSTS, OTHER, PEER, SECOND, allowance, at_once, numbered_source, policy,
                      rule, spaced)

ONLY_REPLIES = allowance(0, exempt=["replies"])


def check(replay, steps, *rules):
    check_steps(replay, policy(ONLY_REPLIES, *rules), steps)


def test_only_the_flow_that_the_host_opened_is_spared(replay, link):
    check(replay, [
        ("syn", link.out(over_tcp(40000, 443, SYN)), "+"),
        ("syn-ack", link.back(over_tcp(443, 40000, SYN | ACK)), "+"),
        ("data", link.back(over_tcp(443, 40000)), "+"),
        ("another local port", link.back(over_tcp(443, 40001)), "-"),
        ("another remote port", link.back(over_tcp(444, 40000)), "-"),
        ("another peer", link.back(over_tcp(443, 40000), link.stranger), "-"),
        ("another protocol", link.back(over_udp(443, 40000)), "-"),
        ("syn from a low port", link.out(over_tcp(700, 2049, SYN)), "+"),
        ("its syn-ack", link.back(over_tcp(2049, 700, SYN | ACK)), "+"),
        ("query", link.out(over_udp(32768, 53)), "+"),
        ("answer", link.back(over_udp(53, 32768)), "+"),
        ("a stranger's answer", link.back(over_udp(53, 32768), link.stranger), "-"),
        ("ping", link.out(link.ping(7)), "+"),
        ("pong", link.back(link.pong(7)), "+"),
        ("another pong", link.back(link.pong(8)), "-"),
        ("a ping with the same id", link.back(link.ping(7)), "-"),
    ])


def test_an_answer_opens_no_flow(replay, link):
    steps = []
    for port, flags in enumerate([SYN | ACK, ACK, RST, RST | ACK, FIN | ACK], 40000):
        steps += [(f"flags {flags}", link.out(over_tcp(port, 443, flags)), "+"),
                  (f"after flags {flags}", link.back(over_tcp(443, port)), "-")]
    for port in (53, 27015, 32767, 51820):
        steps += [(f"server {port}", link.out(over_udp(port, 40000)), "+"),
                  (f"client of {port}", link.back(over_udp(40000, port)), "-")]
    steps += [("pong", link.out(link.pong(7)), "+"),
              ("ping after it", link.back(link.ping(7)), "-"),
              ("pong after it", link.back(link.pong(7)), "-")]
    check(replay, steps, rule("1000/s", name="vpn", proto="udp", port=51820))


@pytest.mark.parametrize("port, remote_port, verdict", [
    (1024, 53, "+"), (32767, 1023, "+"), (1023, 53, "-"), (20000, 1024, "-"), (5060, 53, "-"),
    (8080, 53, "+")])
def test_a_low_port_asks_only_well_known_ones(replay, link, port, remote_port, verdict):
    check(replay, [
        ("query", link.out(over_udp(port, remote_port)), "+"),
        ("answer", link.back(over_udp(remote_port, port)), verdict),
        ("a stranger's answer", link.back(over_udp(remote_port, port), link.stranger), "-"),
    ], rule("1000/s", name="sip", port=5060), rule("1000/s", name="web", proto="tcp", port=8080))


def ntp(mode, size=48):
    return UDP, udp(123, 123, bytes([0x20 | mode]) + bytes(size - 1))


def test_only_an_ntp_request_opens_a_flow_from_port_123(replay, link):
    flood = [(f"reflector {n}", ip(numbered_source(n), HOST, *ntp(7)), "+") for n in range(200)]
    answers = [step for message in [*map(ntp, (0, 1, 2, 4, 5, 6, 7)), ntp(3, 47)]
               for step in [("served", link.out(message), "+"), ("client", link.back(ntp(3)), "-")]]
    check_steps(replay, policy(allowance(0, port=123, **{"from": [link.peer]})), flood + answers + [
        ("request", link.out(ntp(3)), "+"), ("time", link.back(ntp(4)), "+")])


@pytest.mark.parametrize("port", [27015, 51820])
def test_answered_flood_from_port_53_earns_nothing_and_pushes_no_flow_out(replay, port):
    ports = range(2000, 2500)
    frames = [ip(HOST, PEER, *over_udp(own, 53)) for own in ports]
    for source in map(numbered_source, range(5000)):
        request = ip(source, HOST, *over_udp(53, port))
        frames += [request, ip(HOST, source, *over_udp(port, 53)), request]
    frames += [ip(PEER, HOST, *over_udp(53, own)) for own in ports]
    limits = policy(rule("1000000/s"), max_flows=1024)
    assert replay(limits, at_once(list(map(ether, frames))), HOSTS).packets() == (10500, 0, 500)


@pytest.mark.parametrize("port", [27015, 51820])
def test_a_stream_to_a_silent_client_opens_no_flow(replay, port):
    request = ether(ip(PEER, HOST, *over_udp(53, port)))
    stream = [ether(ip(HOST, PEER, *over_udp(port, 53)))] * 20
    records = spaced([request, *stream, request], 60 * SECOND)
    assert replay(policy(allowance(1)), records, HOSTS).verdicts == "+" * 21 + "-"


@pytest.mark.parametrize("port", [27015, 51820])
def test_a_client_of_a_udp_server_stays_limited_under_a_spoofed_flood(replay, port):
    exchange = [ether(ip(PEER, HOST, *over_udp(40000, port))),
                ether(ip(HOST, PEER, *over_udp(port, 40000)))]
    frames = []
    for number in range(200):
        frames += exchange + [ether(ip(numbered_source(50 * number + n), HOST,
                                       *over_udp(40000, port))) for n in range(50)]
    limits = policy(allowance(10, port=port, max_sources=1024), max_flows=1024)
    assert replay(limits, at_once(frames), HOSTS).verdicts[::52] == "+" * 10 + "-" * 190


def test_an_icmp_error_is_exempt_with_the_flow_that_it_quotes(replay, link):
    syn, query, ping = (link.out(message) for message in
                        (over_tcp(40000, 443, SYN), over_udp(40001, 53), link.ping(7)))
    steps = []
    for name, packet in {"tcp": syn, "udp": query, "echo": ping}.items():
        steps += [(f"error before {name}", link.too_big(packet), "-"), (name, packet, "+"),
                  (f"error about {name}", link.too_big(packet), "+")]
    check(replay, steps + [
        ("time exceeded", link.back(link.icmp(11, 3, data=query), link.stranger), "+"),
        ("error about another flow", link.too_big(link.out(over_tcp(40002, 443))), "-"),
        ("a ping that quotes the flow", link.back(link.icmp(8, 128, data=syn)), "-"),
        ("an error that quotes nothing", link.too_big(b""), "-"),
    ])


def test_every_fragment_of_a_reply_is_spared(replay, link):
    answer = fragments(link.peer, link.host, UDP, udp(53, 40000, bytes(4000)))
    check(replay, [("query", link.out(over_udp(40000, 53)), "+")]
          + [(f"fragment {n}", piece, "+") for n, piece in enumerate(answer)])


def download(packets):
    link = Link(HOST, PEER, OTHER)
    return ([ether(link.out(over_tcp(40000, 443, SYN)))]
            + [ether(link.back((TCP, tcp(443, 40000, ACK, bytes(960)))))] * packets)


def test_replies_are_counted_and_not_charged(replay):
    unsolicited = [ether(ip(PEER, HOST, *over_tcp(443, 40001)))] * 150
    outcome = replay(policy(rule("100/s")), at_once(download(1000) + unsolicited), HOSTS)
    assert outcome.verdicts == "+" * 1101 + "-" * 50
    assert outcome.packets() == (1100, 50, 1000)


@pytest.mark.parametrize("limit, passed", [
    (rule("10/s", per="total"), 50),
    (rule("10/s", exempt=[]), 10),
    (rule("10/s", per="destination"), 10),
    (rule("10000B/s"), 10),
    (rule("10000B/s", exempt=["replies"]), 50),
], ids=["total", "no_exemptions", "per_destination", "bytes", "bytes_with_exemption"])
def test_which_rules_spare_replies(replay, limit, passed):
    assert replay(policy(limit), at_once(download(50)), HOSTS).passed == 1 + passed


def test_a_long_download_stays_spared(replay):
    syn, data = download(1)
    ack = ether(ip(HOST, PEER, *over_tcp(40000, 443)))
    records = spaced([syn] + [data, ack] * 2000, 5 * SECOND)
    assert "-" not in replay(policy(ONLY_REPLIES), records, HOSTS).verdicts


def test_an_idle_udp_flow_ends(replay):
    query, answer = ip(HOST, PEER, *over_udp(40000, 53)), ip(PEER, HOST, *over_udp(53, 40000))
    records = (spaced([ether(query), ether(answer)], 5 * SECOND)
               + at_once([ether(answer)], 3600 * SECOND))
    assert replay(policy(ONLY_REPLIES), records, HOSTS).verdicts == "++-"


def test_the_inline_deny_list_drops_replies(replay):
    assert replay(policy(ONLY_REPLIES, deny=[PEER]), at_once(download(1)), HOSTS).verdicts == "+-"
