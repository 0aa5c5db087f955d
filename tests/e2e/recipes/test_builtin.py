"""The built-in policy of `weir run IFACE`, with real traffic. test_matrix.py has more floods."""

import re
import socket

import pytest
import yaml

from lab.flood import SPOOFED
from lab.packets import ACK, ESP, GRE, TCP, UDP, ether, fragments, ip, tcp, udp
from lab.peers import (UDP_SEGMENT, drain, family_of, receive, tcp_connection, tcp_listener,
                       transfer, udp_socket)
from lab.wait import wait_for
from replay.conftest import Replay
from replay.traffic import HOST, HOSTS, at_once, numbered_source, spaced

from .support import BUILTIN, FAMILIES, adopt
from .test_all import is_cap

MEGABYTE = 1 << 20


def builtin_rules():
    return yaml.safe_load(BUILTIN.read_text())["rules"]


def start_with_caps(weir, **keys):
    """The built-in policy, with these keys changed in each cap."""
    weir.start(*({**rule, **keys} if is_cap(rule) else rule for rule in builtin_rules()))


def limited(weir):
    return {rule["name"]: rule["limited"]["packets"] for rule in weir.status()["rules"]
            if rule["limited"]["packets"]}


def charged(weir):
    """The packets that each cap has not exempted."""
    caps = [rule["name"] for rule in builtin_rules() if is_cap(rule)]
    return {rule["name"]: count for rule in weir.status()["rules"] if rule["name"] in caps
            if (count := rule["passed"]["packets"] - rule["exempt"]["packets"]
                + rule["limited"]["packets"])}


def both_ways(one, other, size):
    for sender, receiver in (one, other), (other, one):
        assert transfer(sender, receiver, limit_bytes=size)[0] == size


def stream(sender, receiver, size, count):
    """Sends datagrams in aggregates, as fast as they are read. All must arrive."""
    sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, size)
    for _ in range(0, count, 40):
        sender.sendto(bytes(40 * size), receiver.getsockname())
        got = 0
        while got < 40 * size:
            got += len(receiver.recv(65536))


def gathering_socket(host, address, port=0):
    """Takes an aggregate in one read, as QUIC servers and tunnels do."""
    made = udp_socket(host, address, port)
    made.setsockopt(socket.IPPROTO_UDP, 104, 1)  # UDP_GRO
    return made


def test_the_packaged_policy_has_the_same_rules_commented_out(source_tree):
    packaged = (source_tree / "packaging/weir.yaml").read_text()
    assert not yaml.safe_load(packaged)["rules"]
    assert re.sub(r"(?m)^  #-", "  -", packaged).split("\nrules:\n")[1] \
        == BUILTIN.read_text().split("\nrules:\n")[1]


@pytest.mark.parametrize("arguments, attached", [
    (["eth0"], ["eth0"]),
    (["eth0", "eth1"], ["eth0", "eth1"]),
    (["eth0,eth1", "max-flows=5000"], ["eth0", "eth1"]),
    (["eth*", "mode=native"], ["eth0", "eth1"]),
])
def test_no_rule_keys_run_it(lab, link, weir, arguments, attached):
    lab.link(server=link.server, number=1)
    weir.run(*arguments)
    status = weir.status()
    assert sorted(interface["name"] for interface in status["interfaces"]) == attached
    assert status["degraded"] == []
    assert weir.logged("built-in policy") and not weir.logged("Mbit/s")

    shown = weir.command("show").stdout
    assert [rule["name"] for rule in yaml.safe_load(shown)["rules"]] \
        == [rule["name"] for rule in builtin_rules()]
    weir.policy_file.write_text(shown)
    assert "no change" in weir.command("apply", weir.policy_file).stdout
    assert not weir.state.exists()


@pytest.mark.parametrize("arguments, named", [
    (["eth0", "eth9"], 'no interface "eth9"'),
    (["eth0", "1000/s"], "KEY=VALUE"),
    (["eth0", "port=22"], "rate"),
    (["weir.yaml"], "-c"),
    (["/etc/weir/policy"], "-c"),
    (["mode=tc"], "`weir run eth0`"),
])
def test_a_slip_does_not_run_it(weir, arguments, named):
    done = weir.command("run", *arguments, expect=None)
    assert done.returncode in (1, 2) and named in done.stderr


@pytest.mark.parametrize("mode", ["native", "tc"])
def test_fast_transfers_and_ssh_are_in_no_cap(weir, link, mode):
    def connect(port):
        return [tcp_connection(caller, listener, address[family], port) for family in FAMILIES
                for caller, listener, address in ((link.client, link.server, link.server_ip),
                                                  (link.server, link.client, link.client_ip))]

    older = connect(2222)
    weir.run("eth0", f"mode={mode}")
    for ends in older + connect(22) + connect(443):
        both_ways(*ends, 8 * MEGABYTE)
    assert limited(weir) == {} and sum(charged(weir).values()) < 50


@pytest.mark.parametrize("port, size, count", [
    pytest.param(443, 1350, 1_000_000, id="quic-upload"),
    pytest.param(51820, 110, 200_000, id="tunnel-acks"),
])
def test_fast_udp_from_a_stranger_loses_nothing(weir, link, family, port, size, count):
    """Each count is the burst of its cap, so it fits however fast this machine sends."""
    weir.run("eth0", "mode=tc")
    stream(udp_socket(link.client, link.client_ip[family]),
           gathering_socket(link.server, link.server_ip[family], port), size, count)
    assert limited(weir) == {} and sum(charged(weir).values()) >= count


def test_a_fast_udp_download_is_in_no_cap(weir, link, family):
    weir.run("eth0", "mode=tc")
    origin = udp_socket(link.client, link.client_ip[family], 443)
    own = gathering_socket(link.server, link.server_ip[family])
    own.sendto(b"get", origin.getsockname())
    origin.recv(16)
    stream(origin, own, 1350, 200_000)
    assert charged(weir) == {}


def test_tunnels_lose_nothing_and_leave_the_caps(weir, link):
    def raw(host, address, proto):
        made = host.socket(family_of(address), socket.SOCK_RAW, proto)
        made.bind((address, 0))
        return made

    def carry(count, answers):
        """Mostly one way, with small, full and fragmented packets."""
        for near, far in tunnels:
            port = 51820 * (near.type == socket.SOCK_DGRAM)
            for size in [80, 1400, 3000] * count:
                far.sendto(bytes(size), (near.getsockname()[0], port))
            receive(near, 3 * count)
            if answers:
                near.sendto(bytes(32), (far.getsockname()[0], port))
                far.recv(100)

    def is_exempt():
        before = charged(weir)
        carry(50, answers=True)
        return charged(weir) == before

    tunnels = [[udp_socket(host, own[family], 51820) if proto == UDP
                else raw(host, own[family], proto)
                for host, own in ((link.server, link.server_ip), (link.client, link.client_ip))]
               for family in FAMILIES for proto in (UDP, ESP, GRE)]
    weir.run("eth0")
    carry(50, answers=False)
    wait_for(is_exempt, "the tunnels to be ongoing", timeout_s=30)
    assert limited(weir) == {}


def test_a_fast_transfer_in_vxlan_loses_nothing(weir, link):
    ends = [(link.server, link.client_ip[4], "203.0.113.1"),
            (link.client, link.server_ip[4], "203.0.113.2")]
    for host, remote, inner in ends:
        host.ip(f"link add overlay up type vxlan id 1 remote {remote} dstport 4789")
        host.ip(f"address add {inner}/24 dev overlay")
    weir.run("eth0")
    both_ways(*tcp_connection(link.client, link.server, "203.0.113.1", 443), 200 * MEGABYTE)
    assert limited(weir) == {} and charged(weir).keys() == {"overlay"}


def test_a_busy_proxy_and_resolver_are_in_no_cap(weir, link, family):
    weir.run("eth0")
    origin = tcp_listener(link.client, link.client_ip[family])
    authority = udp_socket(link.client, link.client_ip[family], 53)
    kind = origin.family
    for _ in range(2000):
        with link.server.socket(kind, socket.SOCK_DGRAM) as asking:
            asking.sendto(b"query", authority.getsockname())
            authority.sendto(bytes(3000), authority.recvfrom(16)[1])
            assert len(asking.recv(4096)) == 3000
        with link.server.socket(kind, socket.SOCK_STREAM) as calling:
            calling.connect(origin.getsockname())
            with origin.accept()[0] as serving:
                serving.send(b"page")
            assert calling.recv(16) == b"page"
    assert limited(weir) == {} and sum(charged(weir).values()) < 50


def test_a_router_forwards_everything(lab, weir, link, family):
    behind = lab.router(link)
    inner, outer = behind.client_ip[family], link.client_ip[family]
    older = tcp_connection(link.client, behind.client, inner, 8080)
    weir.run("eth*")
    for ends in (older, tcp_connection(link.client, behind.client, inner, 443),
                 tcp_connection(behind.client, link.client, outer, 443)):
        both_ways(*ends, 8 * MEGABYTE)
    stream(udp_socket(behind.client, inner), gathering_socket(link.client, outer, 443), 1350,
           40_000)
    assert limited(weir) == {}


@pytest.mark.parametrize("port", [22, 80])
def test_a_first_time_admin_gets_in_during_floods(lab, weir, link, port):
    admins = [f"198.51.100.{number}" for number in range(1, 4)]
    link.route_strangers()
    adopt(link, *admins)
    sshd = tcp_listener(link.server, link.server_ip[4], 22)
    start_with_caps(weir, rate="200/s", burst=200)
    with lab.flooding(link, proto="syn", port=port, rate=10_000, **SPOOFED), \
            lab.flooding(link, proto="ack", port=22, rate=10_000, **SPOOFED):
        wait_for(lambda: {"syn", "stray"} <= limited(weir).keys(), "the caps to be spent")
        for admin in admins:
            calling = link.client.socket(socket.AF_INET, socket.SOCK_STREAM)
            calling.bind((admin, 0))
            calling.connect(sshd.getsockname())
            calling.send(b"SSH-2.0-")
            with sshd.accept()[0] as serving:
                serving.settimeout(10)
                assert serving.recv(8) == b"SSH-2.0-"
                both_ways(calling, serving, MEGABYTE)


def test_a_flood_is_named_and_strangers_on_its_port_get_in(lab, weir, link):
    strangers = [f"198.51.100.{number}" for number in range(1, 51)]
    adopt(link, *strangers)
    server = udp_socket(link.server, link.server_ip[4], 27015)
    start_with_caps(weir, rate="500/s", burst=500)
    with lab.flooding(link, port=27015, rate=10_000, **SPOOFED):
        wait_for(lambda: weir.rule("small")["adaptive"]["signatures"], "a signature")
        weir.judged(sum(weir.counts("small")) + 5000, "small")
        for stranger in strangers:
            udp_socket(link.client, stranger).sendto(b"join" * 20, server.getsockname())
        weir.judged(sum(weir.counts("small")) + 1000, "small")
    assert drain(server).count(b"join" * 20) >= 45


@pytest.mark.parametrize("packet", [
    pytest.param(lambda source: ip(source, HOST, TCP, tcp(4000, 80, ACK)), id="ack"),
    pytest.param(lambda source: ip(source, HOST, UDP, udp(123, 4000, bytes(440))), id="ntp"),
])
def test_the_shipped_rates_cut_a_modest_flood(lab, weir_binary, tmp_path, packet):
    """Two seconds at 50,000 packets a second, of which the first second spends the burst."""
    frames = [ether(packet(numbered_source(number))) for number in range(1000)] * 100
    replayed = Replay(weir_binary, tmp_path)({"rules": builtin_rules()}, spaced(frames, 20_000),
                                             HOSTS)
    assert 0 < replayed.verdicts[50_000:].count("+") <= 10_100


@pytest.mark.parametrize("cap, packets", {
    "large": lambda source: [ip(source, HOST, UDP, udp(4000, 443, bytes(1200)))],
    "overlay": lambda source: [ip(source, HOST, UDP, udp(4000, 4789, bytes(60)))],
    "reflected": lambda source: fragments(source, HOST, UDP, udp(53, 4000, bytes(3000))),
    "stray-fragments":
        lambda source: fragments(source, HOST, TCP, tcp(4000, 80, data=bytes(200)), 128)[1:],
}.items())
def test_floods_that_the_matrix_lacks_are_capped(lab, weir_binary, tmp_path, cap, packets):
    rules = [{**rule, "rate": "20/s", "burst": 20} if rule["name"] == cap else rule
             for rule in builtin_rules()]
    frames = [ether(packet) for number in range(200) for packet in packets(numbered_source(number))]
    assert 0 < Replay(weir_binary, tmp_path)({"rules": rules}, at_once(frames), HOSTS).passed <= 20
