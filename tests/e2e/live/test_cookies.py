"""`action: challenge` at a listener of this host: SYN cookies, and who they let in."""

import errno
import signal
import socket
import struct

import pytest

from lab.answers import Capture, answer, back
from lab.challenges import (CHALLENGE, FORGED, PORT, connect_all, forged_syn, needs_cookies,
                            proof_of, retransmissions, spend, tcp_info)
from lab.flood import SPOOFED
from lab.packets import ACK, ETH_8021AD, FIN, RST, SYN, TCP, ether, ip, tcp
from lab.peers import connects, family_of, introduce, send_frames, tcp_listener, transfer
from lab.wait import Stopwatch, wait_for

pytestmark = needs_cookies

MSS, SCALE, SACK = b"\2\4\5\xb4", b"\1\3\3\7", b"\1\1\4\2"
TIMESTAMPS, MD5 = b"\1\1\x08\x0a" + bytes(8), b"\1\1\x13\x12" + bytes(16)
HAS_SACK, HAS_SCALING = 2, 4
STRAYS = {"name": "stray", "proto": "tcp", "tcp_flags": "no-syn", "per": "total", "rate": 0,
          "exempt": ["established"]}


@pytest.fixture
def link(lab):
    made = lab.link()
    introduce(made)
    made.route_strangers()
    return made


@pytest.fixture
def listener(link):
    return tcp_listener(link.server, "::", PORT)


def start(weir, link, family, *others, **settings):
    weir.start(CHALLENGE, *others, **settings)
    spend(link, family)


def call(link, listener, family):
    """Connects at the first try. Returns the caller's end and the listener's."""
    caller = link.client.socket(family_of(link.server_ip[family]), socket.SOCK_STREAM)
    caller.connect((link.server_ip[family], PORT))
    accepted = link.server.cleanup.enter_context(listener.accept()[0])
    accepted.settimeout(10)
    assert retransmissions(caller) == 0
    return caller, accepted


def cookie_for(link, family, **fields):
    """Sends a SYN from the forged address, and reads the answer as its owner would."""
    capture = Capture(link.client)
    send_frames(link, [forged_syn(link, family, source_port=5000, seq=100, **fields)])
    return struct.unpack_from("!I", capture.next(), 14 + (20 if family == 4 else 40) + 4)[0]


def ack_of(link, cookie, source=FORGED[4], port=5000, seq=101, flags=ACK, vlans=()):
    return ether(ip(source, link.server_ip[4], TCP,
                    tcp(port, PORT, flags, seq=seq, ack=(cookie + 1) % 2**32)), vlans)


def test_client_connects_at_the_first_try_with_its_options(weir, link, listener, mode, family):
    start(weir, link, family, STRAYS, mode=mode)
    assert proof_of(weir) == ("cookie", "a listener of this host")
    caller, accepted = call(link, listener, family)

    for sender, receiver in (caller, accepted), (accepted, caller):
        assert transfer(sender, receiver, limit_bytes=4 << 20)[0] == 4 << 20
        assert tcp_info(sender)[5] == HAS_SACK | HAS_SCALING
        assert sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) == {4: 1460,
                                                                            6: 1440}[family]
    # Each end scales the other's window as the other does.
    assert tcp_info(caller)[6] == (tcp_info(accepted)[6] * 0x101 >> 4) & 0xff
    rule = weir.rule()
    assert (rule["challenged"], rule["proven"], weir.counts("stray")[1]) == (1, 1, 0)
    assert "1 challenged, 1 proven" in weir.command("status").stdout


def test_proven_client_is_known(weir, link, listener):
    weir.start({**CHALLENGE, "exempt": ["known"]})
    spend(link, 4)
    for _ in range(3):
        call(link, listener, 4)
    assert (weir.rule()["challenged"], weir.rule()["exempt"]["packets"]) == (1, 2)


def test_cookies_need_no_controller(weir, link, listener, mode):
    weir.start(CHALLENGE, mode=mode)
    weir.stop(signal.SIGKILL)
    spend(link, 4)
    call(link, listener, 4)
    assert weir.rule()["proven"] == 1


def test_listener_whose_syn_queue_is_already_full_gets_cookies(weir, link, listener):
    link.server.sysctl("net.ipv4.tcp_syncookies", 2)
    start(weir, link, 4)
    call(link, listener, 4)


def test_cookie_outlasts_a_restart_and_a_change(weir, link, listener, probe):
    start(weir, link, 4)
    cookie = cookie_for(link, 4)
    weir.restart()
    weir.command("add", "other", "proto=udp", "ttl=1", "rate=5/s")
    probe.deliver([ack_of(link, cookie)])
    assert listener.accept()[1][1] == 5000


@pytest.mark.parametrize("proto", ["syn", "ack"])
def test_all_new_clients_get_in_during_a_flood(lab, weir, link, listener, mode, proto):
    weir.start({**CHALLENGE, "rate": "100/s"}, {**STRAYS, "rate": "100/s"}, mode=mode)
    assert connects(link.client, (link.server_ip[4], PORT))
    with lab.flooding(link, proto=proto, port=PORT, rate=10_000, **SPOOFED):
        weir.judged(500, "r" if proto == "syn" else "stray")
        tries = connect_all(link.client, (link.server_ip[4], PORT), 100)
        for _ in range(101):
            listener.accept()[0].close()
    assert len(tries) == 100 and tries.count(1) >= 95  # a busy machine's veth may lose a few


def test_answer_offers_only_what_the_syn_had(weir, link, listener, mode, family):
    start(weir, link, family, mode=mode)
    capture = Capture(link.client)
    own_mss = struct.pack("!BBH", 2, 4, {4: 1460, 6: 1440}[family])
    offers = {b"": b"", MSS: own_mss, SACK: SACK, TIMESTAMPS: b"", b"\2\0\2\4\5\xb4": b"",
              SACK + TIMESTAMPS + SCALE + MSS: own_mss + b"\1\3\3\x09" + SACK}
    for vlans in (), (7,), ((ETH_8021AD, 5), 7):
        for options, offered in offers.items():
            send_frames(link, [ether(ip(FORGED[family], link.server_ip[family], TCP,
                                        tcp(5000, PORT, SYN, b"data", 99, options=options)),
                                     vlans)])
            got = capture.next()
            cookie, _, _, window = struct.unpack("!IIHH", got[-len(offered) - 16:][:12])
            assert window > 60_000
            assert got == back(answer(link.server_ip[family], FORGED[family], TCP, tcp(
                PORT, 5000, SYN | ACK, seq=cookie, ack=100, window=window, options=offered)),
                vlans=vlans)


def test_tagged_ack_opens_its_connection(weir, link, listener, probe, mode):
    """The stack takes VLAN 0 with no device for it."""
    start(weir, link, 4, mode=mode)
    probe.deliver([ack_of(link, cookie_for(link, 4), vlans=[0])])
    assert listener.accept()[1][1] == 5000


def test_some_syns_get_no_answer(weir, link, listener, mode):
    start(weir, link, 4, mode=mode)
    server, capture = link.server_ip[4], Capture(link.client)

    def syn(source=FORGED[4], flags=SYN, port=PORT, options=b"", **fields):
        return ether(ip(source, server, TCP, tcp(5000, port, flags, options=options)), **fields)

    send_frames(link, [syn("224.0.0.5"), syn("255.255.255.255"), syn("127.0.0.1"), syn("0.0.0.0"),
                       syn(dst="ff:ff:ff:ff:ff:ff"), syn(src="01:00:5e:00:00:01"), syn(port=81),
                       syn(flags=SYN | FIN), syn(flags=SYN | RST), syn(options=MD5),
                       syn(options=b"\2\4\0\x30"), syn("10.9.9.9")])
    assert capture.next()[30:34] == socket.inet_aton("10.9.9.9")


def test_only_the_cookies_own_ack_opens_a_connection_and_only_once(weir, link, listener, probe,
                                                                   mode):
    start(weir, link, 4, STRAYS, mode=mode)
    cookie = cookie_for(link, 4, options=MSS)
    wrong = [*(ack_of(link, cookie ^ 1 << bit) for bit in range(32)),
             ack_of(link, cookie, source="10.1.0.8"), ack_of(link, cookie, port=5001),
             ack_of(link, cookie, seq=102),
             *(ack_of(link, cookie, flags=ACK | more) for more in (RST, FIN))]
    used = weir.status()["tracker"]["flows"]["used"]
    probe.deliver(wrong)
    assert weir.counts("stray") == (0, len(wrong))
    assert weir.status()["tracker"]["flows"]["used"] <= used

    probe.deliver([ack_of(link, cookie)])
    with listener.accept()[0] as accepted:
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    probe.deliver([ack_of(link, cookie)])
    assert (weir.rule()["proven"], weir.counts("stray")[1]) == (1, len(wrong) + 1)
    assert proof_of(weir)[0] == "cookie"


@pytest.mark.parametrize("refuser", ["rule", "accept-queue"])
def test_request_of_two_segments_waits_for_its_turn(weir, link, listener, mode, refuser):
    rules = [{"name": "h", "handshake": True, "rate": "1/s", "burst": 1}] * (refuser == "rule")
    listener.listen(0)
    start(weir, link, 4, *rules, mode=mode)
    link.client.ip("link set eth0 gso_max_segs 1")
    callers = [link.client.socket(socket.AF_INET, socket.SOCK_STREAM) for _ in range(2)]
    for caller in callers:
        caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        caller.connect((link.server_ip[4], PORT))
        caller.send(bytes(1900))
    for _ in callers:
        with listener.accept()[0] as accepted:
            assert len(accepted.recv(1900, socket.MSG_WAITALL)) == 1900


def test_firewalls_clamp_of_the_mss_holds(weir, link, listener):
    link.server.run("iptables -t mangle -A PREROUTING -p tcp --syn -j TCPMSS --set-mss 1250")
    start(weir, link, 4)
    assert call(link, listener, 4)[1].getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) == 1200


def test_port_that_has_closed_does_not_look_open(weir, link, listener, mode):
    start(weir, link, 4, mode=mode)
    listener.close()
    with link.client.socket(socket.AF_INET, socket.SOCK_STREAM) as caller:
        assert caller.connect_ex((link.server_ip[4], PORT)) == errno.ECONNREFUSED


def test_other_rules_and_lists_come_before_an_answer(weir, link, listener):
    start(weir, link, 4, {"name": "none", "from": "10.5.0.0/16", "rate": 0}, deny=["10.6.0.0/16"])
    capture = Capture(link.client)
    send_frames(link, [ether(ip(source, link.server_ip[4], TCP, tcp(5000, PORT, SYN)))
                       for source in ("10.5.0.1", "10.6.0.1", "10.7.0.1")])
    assert capture.next()[30:34] == socket.inet_aton("10.7.0.1")


def test_paused_rule_challenges_nobody(weir, link, listener):
    start(weir, link, 4)
    weir.command("pause", "r", "--for", "1m")
    call(link, listener, 4)
    assert weir.rule()["challenged"] == 0


def test_challenge_rate_caps_answers_and_retransmissions_go_on(weir, link, listener, probe):
    start(weir, link, 4, challenge_rate="20/s")
    sent = link.server.sent_frames(link.device)
    watch = Stopwatch()
    probe.deliver([forged_syn(link, 4, source_port=port) for port in range(5000, 5500)])
    wait_for(lambda: weir.rule()["challenged"] == 500, "all to be challenged")
    assert 2 <= link.server.sent_frames(link.device) - sent <= 5 + 22 * watch.seconds

    weir.apply(CHALLENGE, challenge_rate="1/s")
    tries = connect_all(link.client, (link.server_ip[4], PORT), 2)
    assert len(tries) == 2 and max(tries) > 1
