"""Where no cookie can be taken, a SYN's retransmission is its proof; and `status` says why."""

import shutil
import signal
import socket

import pytest

from lab.challenges import (CHALLENGE, HAS_COOKIES, PORT, connect_all, needs_cookies, proof_of,
                            spend)
from lab.flood import SPOOFED
from lab.peers import connects, introduce, tcp_listener
from lab.wait import wait_for

INPUT = ("nft add table inet f",
         "nft 'add chain inet f in { type filter hook input priority 0; }'")
STATEFUL = (*INPUT, "nft add rule inet f in ct state established,related accept",
            "nft add rule inet f in ct state invalid drop")
CLAMP = (*INPUT, "nft 'add rule inet f in tcp flags syn tcp option maxseg size set 1400'")
OBSTACLES = {
    "tcp_syncookies is 0": ("sysctl net.ipv4.tcp_syncookies=0",),
    "nf_conntrack_tcp_loose is 0": (*STATEFUL, "sysctl net.netfilter.nf_conntrack_tcp_loose=0"),
    "goes by TCP flags": (*INPUT, "nft 'add rule inet f in ct state new tcp flags != syn drop'"),
}


@pytest.fixture
def link(lab):
    made = lab.link()
    introduce(made)
    made.route_strangers()
    return made


@pytest.fixture
def listener(link):
    return tcp_listener(link.server, "::", PORT)


def tries(link, family=4):
    return connect_all(link.client, (link.server_ip[family], PORT), 1)


def test_client_gets_in_whichever_proof_this_kernel_has(weir, link, listener, mode, family):
    weir.start(CHALLENGE, mode=mode)
    spend(link, family)
    assert tries(link, family) == [1 if HAS_COOKIES else 2]
    assert weir.rule()["proven"] == 1
    assert HAS_COOKIES or "Linux 6.9" in proof_of(weir)[1]


@needs_cookies
@pytest.mark.parametrize("why", OBSTACLES)
def test_host_that_would_refuse_a_cookie_is_sent_none(weir, link, listener, why):
    weir.start(CHALLENGE)
    spend(link, 4)
    link.server.run(*OBSTACLES[why])
    wait_for(lambda: why in proof_of(weir)[1], "the controller to notice")
    assert (proof_of(weir)[0], tries(link)) == ("retransmission", [2])


@needs_cookies
def test_mptcp_listener_is_sent_no_cookie(weir, link):
    listener = link.server.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_MPTCP)
    listener.bind(("", PORT))
    listener.listen()
    weir.start(CHALLENGE)
    spend(link, 4)
    assert "MPTCP" in proof_of(weir)[1] and tries(link) == [2]
    listener.accept()


def test_other_rules_charge_a_syn_once(weir, link, listener):
    link.server.sysctl("net.ipv4.tcp_syncookies", 0)
    weir.start(CHALLENGE, {"name": "each", "syn": True, "rate": "1/day", "burst": 1},
               {**CHALLENGE, "name": "loose", "burst": 100})
    spend(link, 4)
    assert tries(link) == [2]
    assert [weir.rule(name)["proven"] for name in ("r", "loose")] == [1, 0]


@needs_cookies
@pytest.mark.parametrize("rules", [STATEFUL, CLAMP], ids=["stateful", "mss-clamp"])
def test_usual_firewall_takes_cookies(weir, link, listener, rules):
    link.server.run(*rules)
    weir.start(CHALLENGE)
    spend(link, 4)
    assert tries(link) == [1]
    listener.accept()


@needs_cookies
@pytest.mark.parametrize("rule", [
    "nft add rule inet f in ip saddr 198.18.0.2 ct state new drop",
    "nft add rule inet f in ip saddr 198.18.0.2 tcp flags syn drop",
    pytest.param("iptables -A INPUT -s 198.18.0.2 -p tcp --syn -j DROP", marks=pytest.mark.skipif(
        not shutil.which("iptables"), reason="iptables is not installed"))])
def test_nobody_gets_past_the_firewall(weir, link, listener, rule):
    link.server.run(*STATEFUL, rule)
    weir.start(CHALLENGE)
    spend(link, 4)
    connect_all(link.client, (link.server_ip[4], PORT), 1, patience_s=1.5)
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


@needs_cookies
@pytest.mark.parametrize("change", [OBSTACLES["tcp_syncookies is 0"],
                                    OBSTACLES["goes by TCP flags"]], ids=["reset", "dropped"])
def test_port_falls_back_when_a_cookie_makes_no_connection(weir, link, listener, mode, change):
    """With no controller, only the packet path can notice."""
    weir.start(CHALLENGE, mode=mode)
    weir.stop(signal.SIGKILL)
    spend(link, 4)
    link.server.run(*change)
    connects(link.client, (link.server_ip[4], PORT))
    assert weir.rule()["proven"] == 1
    wait_for(lambda: not connects(link.client, (link.server_ip[4], PORT), patience_s=0.05),
             "cookies to stop")
    assert "made no connection" in proof_of(weir)[1]
    assert tries(link) == [2]
    listener.accept()


def test_published_port_lets_all_new_clients_in_during_a_flood(lab, weir, link, listener, mode):
    """`listener` holds the port as docker-proxy does, and gets none of its connections."""
    container = lab.router(link)
    site = tcp_listener(container.client, container.client_ip[4], 80)
    link.server.run("nft add table ip nat",
                    "nft 'add chain ip nat pre { type nat hook prerouting priority dstnat; }'",
                    f"nft add rule ip nat pre tcp dport {PORT} dnat to {container.client_ip[4]}:80")
    weir.start({**CHALLENGE, "rate": "100/s", "burst": 100}, mode=mode)
    with lab.flooding(link, proto="syn", port=PORT, rate=10_000, **SPOOFED):
        weir.judged(2000)
        taken = connect_all(link.client, (link.server_ip[4], PORT), 50)
        for _ in range(50):
            site.accept()[0].close()
    assert len(taken) == 50 and sum(count <= 2 for count in taken) >= 48
    assert proof_of(weir) == ("retransmission", "it is forwarded, translated or bound to a device")
