"""Leaky buckets through real queues, timed by the receiving kernel."""

import re
import signal
import socket
import statistics
import struct

import pytest

from lab.packets import UDP, ip, udp
from lab.peers import introduce, tcp_connection, transfer, udp_socket
from lab.queues import OWN_HANDLE, has_fq, plumbing, root_qdisc
from lab.wait import Stopwatch, wait_for

pytestmark = pytest.mark.vm

PORT = 5000
RATE = 40
PACED = {"proto": "udp", "port": PORT, "algorithm": "leaky-bucket", "rate": f"{RATE}/s",
         "max_delay": "2s"}
OUT = {**PACED, "name": "out", "direction": "out"}
SO_TIMESTAMPNS = 35


@pytest.fixture(autouse=True)
def need_fq(link):
    if not has_fq(link.server):
        pytest.skip("this kernel has no fq qdisc; scripts/vm-test runs this")


def timing_socket(host, address):
    made = udp_socket(host, address, PORT)
    made.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    return made


def arrivals(receiver, count):
    """When each of the next datagrams came, in seconds."""
    stamps = (struct.unpack("qq", receiver.recvmsg(100, 100)[1][0][2]) for _ in range(count))
    return [seconds + nanoseconds / 1e9 for seconds, nanoseconds in stamps]


def assert_paced(times):
    """By medians, since a busy machine is late with some packets."""
    half = len(times) // 2
    gaps = [later - earlier for earlier, later in zip(times, times[1:])]
    spans = [later - earlier for earlier, later in zip(times, times[half:])]
    assert half / statistics.median(spans) == pytest.approx(RATE, rel=0.05)
    assert statistics.median(abs(gap * RATE - 1) for gap in gaps) < 0.25


def assert_paces_each_key(link, direction, count=30):
    """Two keys at once: the client's IPv4 and IPv6 addresses."""
    source, target, addresses = ((link.client, link.server, link.server_ip) if direction == "in"
                                 else (link.server, link.client, link.client_ip))
    with udp_socket(source, "::") as sender, timing_socket(target, addresses[4]) as first, \
            timing_socket(target, addresses[6]) as second:
        for _ in range(count):
            for address in f"::ffff:{addresses[4]}", addresses[6]:
                sender.sendto(b"x", (address, PORT))
        times = [arrivals(receiver, count) for receiver in (first, second)]
    for each in times:
        assert_paced(each)
    assert abs(times[0][-1] - times[1][-1]) < count / RATE / 2


def ifb_of(link):
    return f"weir-{link.server.device('eth0')['ifindex']}"


def test_each_key_is_paced_in_every_mode_and_all_is_removed_after(weir, link):
    introduce(link)
    before = plumbing(link.server)
    weir.start(PACED, OUT, mode="native", interfaces=["*"])
    assert_paces_each_key(link, "out")
    for mode in "native", "generic", "tc":
        weir.apply(PACED, OUT, mode=mode, interfaces=["*"])
        assert_paces_each_key(link, "in")
    status = weir.status()
    assert [(rule["passed"]["packets"], rule["limited"]["packets"])
            for rule in status["rules"]] == [(180, 0), (60, 0)]
    assert [each["name"] for each in status["interfaces"]] == ["eth0"]
    assert [(each["direction"], each["own"], each["dropped"])
            for each in status["queues"]] == [("in", True, 0), ("out", True, 0)]
    assert not link.server.run(f"ip address show dev {ifb_of(link)} scope link").count("inet6")

    weir.command("unset", "out")
    assert root_qdisc(link.server, "eth0")["kind"] == "noqueue"
    weir.command("unset", "r")
    assert root_qdisc(link.server, ifb_of(link)) == {}
    assert "weir_pacer" not in link.server.tc_filters("eth0", "ingress")
    weir.apply(PACED, OUT, mode="tc")
    weir.command("detach")
    assert plumbing(link.server) == before


def test_excess_is_dropped_and_other_filters_see_the_rest_once(weir, link):
    introduce(link)
    weir.start({**PACED, "max_delay": "500ms"}, mode="tc")
    link.server.ip("link add seen0 type ifb", "link set seen0 up")
    link.server.run(f"tc filter add dev eth0 ingress protocol ip pref 60000 u32 match ip dport "
                    f"{PORT} 0xffff action mirred egress mirror dev seen0 continue")
    receiver = timing_socket(link.server, link.server_ip[4])
    sender = udp_socket(link.client, link.client_ip[4])
    watch = Stopwatch()
    for _ in range(100):
        sender.sendto(b"x", (link.server_ip[4], PORT))
    seconds = watch.seconds
    passed, _ = weir.judged(100)
    assert RATE / 2 <= passed <= RATE * (0.5 + seconds) + 2
    assert_paced(arrivals(receiver, passed))
    assert sum(weir.counts()) == 100
    assert f" bytes {passed} pkt" in link.server.run("tc -stats filter show dev eth0 ingress "
                                                     "pref 60000")


def test_tun_device_is_paced(weir, link):
    tunnel = link.server.tun("tun0")
    link.server.run("ip address add 198.18.9.1/24 dev tun0")
    before = plumbing(link.server)
    weir.start(PACED, OUT, interfaces=["tun0"])
    receiver = timing_socket(link.server, "198.18.9.1")
    for _ in range(30):
        tunnel.write(ip("198.18.9.2", "198.18.9.1", UDP, udp(1000, PORT, b"x")))
    assert_paced(arrivals(receiver, 30))
    assert root_qdisc(link.server, "tun0")["handle"] == OWN_HANDLE
    weir.stop()
    assert plumbing(link.server) == before


def test_default_mq_gets_an_fq_for_each_queue(weir, link):
    def kinds():
        return re.findall(r"qdisc (?!clsact)(\S+)", link.server.run("tc qdisc show dev many"))

    link.server.ip("link add many numtxqueues 4 type ifb", "link set many up")
    before = kinds()
    weir.start(OUT, interfaces=["many"])
    weir.command("set", "out", "max-delay=4s")
    assert before[0] == "mq" and kinds() == ["mq"] + ["fq"] * 4
    assert weir.status()["queues"][0]["own"] and not weir.status()["degraded"]
    weir.command("unset", "out")
    assert kinds() == before


def test_tcp_loses_nothing(weir, link):
    rule = {"proto": "tcp", "algorithm": "leaky-bucket", "rate": "200KB/s", "max_delay": "2s"}
    weir.start({**rule, "port": 443}, {**rule, "source_port": 443, "name": "out",
                                       "direction": "out"}, mode="tc")
    client, server = tcp_connection(link.client, link.server, link.server_ip[4])
    for sender, receiver in (client, server), (server, client):
        size, seconds = transfer(sender, receiver, 300_000)
        # The last aggregate, of up to 64 KB, leaves whole.
        assert size == 300_000 and seconds > (size - 66_000) / 200_000
    status = weir.status()
    assert [rule["limited"]["packets"] for rule in status["rules"]] == [0, 0]
    assert [queue["dropped"] for queue in status["queues"]] == [0, 0]


def test_operators_qdisc_is_used_or_refused_but_never_changed(weir, link):
    cases = [
        (["root fq_codel"], "does not replace the fq_codel"),
        (["root handle 1: mq", "parent 1:1 fq"], "does not replace the"),
        (["root fq flow_limit 20"], "flow_limit of at least 81"),
        (["root fq horizon 1s"], "horizon of 2000 ms"),
        (["root fq"], None),
        (["root handle 1: mq", "parent 1:1 fq", "parent 1:2 fq"], None),
    ]
    introduce(link)
    weir.start(mode="tc")
    for qdiscs, refusal in cases:
        link.server.run(*(f"tc qdisc add dev eth0 {qdisc}" for qdisc in qdiscs))
        before = plumbing(link.server)
        done = weir.command("apply", weir.write_policy(OUT, mode="tc"), expect=1 if refusal else 0)
        if refusal:
            assert refusal in done.stderr
        else:
            assert_paces_each_key(link, "out", count=20)
            weir.command("unset", "out")
        assert plumbing(link.server) == before
        link.server.run("tc qdisc delete dev eth0 root")


def test_queues_are_mended_and_outlive_the_controller(weir, link):
    host, ifb = link.server, ifb_of(link)
    introduce(link)
    before = plumbing(host)
    weir.start(PACED, OUT, mode="tc")

    def is_whole():
        return (all(root_qdisc(host, name).get("handle") == OWN_HANDLE for name in ("eth0", ifb))
                and f"device {ifb})" in host.run("tc filter show dev eth0 ingress"))

    for damage in (f"ip link delete {ifb}", f"tc qdisc replace dev {ifb} root handle 1: pfifo",
                   "tc qdisc delete dev eth0 clsact", "tc qdisc delete dev eth0 root"):
        host.run(damage)
        wait_for(is_whole, f"weir to mend `{damage}`")
    host.run("tc qdisc replace dev eth0 root handle 1: pfifo")
    assert "pfifo" in wait_for(lambda: weir.status()["degraded"], "the controller to notice")[0]
    host.run("tc qdisc delete dev eth0 root")
    wait_for(lambda: not weir.status()["degraded"], "the controller to recover")

    index = host.device(ifb)["ifindex"]
    weir.restart()
    weir.stop(signal.SIGKILL)
    assert is_whole() and host.device(ifb)["ifindex"] == index
    assert_paces_each_key(link, "in")
    weir.command("detach")
    assert plumbing(host) == before
