"""Where weir attaches, and how it lives beside what is already there."""

import pytest

from lab.packets import UDP, ether, ip, udp
from lab.peers import drain, introduce, receive, send_frames, udp_socket
from lab.wait import wait_for

PORT = 5000
FOREIGN_PORT = 7777  # what tests/tools/foreign.bpf.c drops
TEN = {"proto": "udp", "port": PORT, "rate": "1/hour", "burst": 10}


def offer(link, count, port=PORT, size=10):
    """Sends datagrams to the server, and returns the socket at which they may arrive."""
    receiver = udp_socket(link.server, link.server_ip[4], port)
    sender = udp_socket(link.client, link.client_ip[4])
    for _ in range(count):
        sender.sendto(bytes(size), receiver.getsockname())
    return receiver


def assert_limits(weir, link, size=10):
    with offer(link, 50, size=size) as receiver:
        assert weir.judged(50) == (10, 40)
        assert receive(receiver, 10) == [bytes(size)] * 10


def assert_does_not_limit(link):
    with offer(link, 50) as receiver:
        assert len(receive(receiver, 50)) == 50


def assert_foreign_program_works(link):
    with offer(link, 5, FOREIGN_PORT) as blocked, offer(link, 1, FOREIGN_PORT + 1) as control:
        receive(control, 1)
        assert drain(blocked) == []


@pytest.fixture
def link(lab):
    made = lab.link()
    introduce(made)
    return made


@pytest.fixture
def foreign(build):
    return build / "tests/tools/foreign.bpf.o"


def test_each_mode_limits_until_it_is_stopped(weir, link, mode):
    weir.start(TEN, mode=mode)
    [interface] = weir.status()["interfaces"]
    assert (interface["name"], interface["mode"]) == ("eth0", mode.replace("clsact", "tc"))
    kernel_mode = link.server.device("eth0").get("xdp", {}).get("mode")
    assert kernel_mode == {"native": 1, "generic": 2}.get(mode)
    if mode == "clsact":
        assert interface["hook"] == "clsact"
        assert len(link.server.tc_filters("eth0", "ingress")) == 1
    assert_limits(weir, link)

    assert weir.stop() == 0
    assert link.server.xdp_program("eth0") is None
    assert link.server.tc_filters("eth0", "ingress") == []
    assert link.server.tc_filters("eth0", "egress") == []
    assert_does_not_limit(link)


def test_auto_takes_tc_on_a_veth_where_that_is_faster(weir, link):
    weir.start(TEN, mode="auto")
    [interface] = weir.status()["interfaces"]
    assert interface["mode"] == "tc" and "slower" in interface["note"]
    assert_limits(weir, link)


@pytest.mark.parametrize("asked", ["auto", "generic", "tc"])
def test_jumbo_frames_are_limited(lab, asked):
    link = lab.link(mtu=9000)
    introduce(link)
    weir = lab.weir(link.server)
    weir.start(TEN, mode=asked)
    [interface] = weir.status()["interfaces"]
    assert asked != "auto" or interface["mode"] == "native" or interface["note"]
    assert_limits(weir, link, size=8900)
    assert weir.counts(unit="bytes") == (10 * 8928, 40 * 8928)


def test_forced_native_with_jumbo_frames_works_or_names_the_mtu(lab):
    link = lab.link(mtu=9000)
    introduce(link)
    weir = lab.weir(link.server)
    if weir.try_run("-c", weir.write_policy(TEN, mode="native")):
        assert_limits(weir, link, size=8900)
    else:
        assert weir.process.returncode == 1
        assert "MTU" in weir.log


def put_bridge_on(link):
    """Moves the server's address to br0, over eth0. A bridge has no native XDP."""
    address = f"{link.server_ip[4]}/24"
    link.server.run(f"ip link add br0 address {link.server.device('eth0')['address']} type bridge",
                    f"ip address del {address} dev eth0", "ip link set eth0 master br0",
                    f"ip address add {address} dev br0", "ip link set br0 up")


def put_macvlan_on(link):
    """Moves the server's address to mv0, over eth0."""
    address = f"{link.server_ip[4]}/24"
    link.server.run("ip link add link eth0 name mv0 type macvlan",
                    f"ip address del {address} dev eth0", f"ip address add {address} dev mv0",
                    "ip link set mv0 up")
    link.client.run("ip neighbour flush dev eth0")


def test_auto_falls_back_to_tc_and_says_why(weir, link):
    put_bridge_on(link)
    weir.start(TEN, interfaces=["br0"])
    [interface] = weir.status()["interfaces"]
    assert interface["mode"] == "tc"
    assert "XDP" in interface["note"]
    assert interface["note"] in weir.command("status").stdout
    assert_limits(weir, link)


def test_forced_native_on_a_driver_without_it_names_the_cause(weir, link):
    put_bridge_on(link)
    policy = weir.write_policy(TEN, mode="native", interfaces=["br0"])
    message = weir.command("run", "-c", policy, expect=1).stderr
    assert "br0" in message and "XDP" in message
    assert not weir.pins.exists()
    assert_does_not_limit(link)


@pytest.mark.parametrize("stack, upper", [(put_bridge_on, "br0"), (put_macvlan_on, "mv0")])
def test_stacked_device_is_skipped_so_a_packet_is_charged_once(weir, link, stack, upper):
    stack(link)
    weir.start(TEN, interfaces=[upper, "eth0"])
    status = weir.status()
    assert [interface["name"] for interface in status["interfaces"]] == ["eth0"]
    [skipped] = status["skipped"]
    assert skipped["name"] == upper and "eth0" in skipped["reason"]
    assert_limits(weir, link)


def test_bridge_beside_one_of_its_ports_is_limited_at_all_of_them(lab, weir, link):
    put_bridge_on(link)
    other = lab.link(link.server, number=1)
    link.server.ip("link set eth1 master br0")
    weir.start(TEN, interfaces=["br0", "eth1"])
    assert [each["name"] for each in weir.status()["interfaces"]] == [link.device, other.device]
    assert_limits(weir, link)


def test_altname_names_an_interface(weir, link):
    link.server.ip("link property add dev eth0 altname uplink")
    weir.start({**TEN, "interface": "uplink"}, interfaces=["uplink"])
    assert_limits(weir, link)


def test_of_instances_that_start_together_one_gets_an_interface(lab, link):
    instances = [lab.weir(link.server) for _ in range(3)]
    for each in instances:
        each.start(TEN, interfaces=["eth1"], mode="tc")
    lab.link(link.server, number=1)

    def outcomes():
        return sorted("on" if status["interfaces"] else status["skipped"][0]["reason"][:17]
                      for each in instances for status in [each.status()])

    wait_for(lambda: outcomes() == ["on", *["the weir instance"] * 2], "one to win")


def test_one_source_over_two_interfaces_has_one_allowance(lab, weir, link, mode):
    second = lab.link(link.server, link.client, number=1)
    weir.start(TEN, mode=mode, interfaces=["eth0", "eth1"])
    receiver = udp_socket(link.server, link.server_ip[4], PORT)
    frame = ether(ip(link.client_ip[4], link.server_ip[4], UDP, udp(1000, PORT)))
    send_frames(link, [frame] * 6)
    send_frames(second, [frame] * 44)
    assert weir.judged(50) == (10, 40)
    assert len(receive(receiver, 10)) == 10


@pytest.mark.parametrize("asked", ["auto", "tc", "clsact"])
def test_tun_device_is_limited_both_ways(lab, asked, family):
    host = lab.host()
    tunnel = host.tun("tun0")
    own, remote = {4: ("198.18.9.1", "198.18.9.2"), 6: ("2001:db8:9::1", "2001:db8:9::2")}[family]
    host.run("ip address add 198.18.9.1/24 dev tun0",
             "ip address add 2001:db8:9::1/64 dev tun0 nodad")
    weir = lab.weir(host)
    weir.start(TEN, {**TEN, "name": "out", "direction": "out"}, mode=asked, interfaces=["tun0"])

    server = udp_socket(host, own, PORT)
    packet = ip(remote, own, UDP, udp(1000, PORT, b"inward"))
    for _ in range(50):
        tunnel.write(packet)
    assert weir.judged(50) == (10, 40)
    assert weir.counts(unit="bytes") == (10 * len(packet), 40 * len(packet))
    assert receive(server, 10) == [b"inward"] * 10

    for _ in range(50):
        server.sendto(b"outward", (remote, PORT))
    assert weir.judged(50, "out") == (10, 40)
    assert sum(sent.endswith(b"outward") for sent in iter(lambda: tunnel.read(2000), None)) == 10


@pytest.mark.parametrize("hook", ["xdpdrv", "xdpgeneric"])
def test_foreign_xdp_program_keeps_its_hook(weir, link, foreign, hook):
    link.server.run(f"ip link set eth0 {hook} object {foreign} section xdp")
    program = link.server.xdp_program("eth0")
    weir.start(TEN, mode="auto")
    [interface] = weir.status()["interfaces"]
    assert interface["mode"] == "tc" and "XDP" in interface["note"]
    assert_limits(weir, link)
    assert_foreign_program_works(link)

    weir.command("detach")
    assert link.server.xdp_program("eth0") == program
    assert_foreign_program_works(link)
    assert_does_not_limit(link)


@pytest.mark.parametrize("asked, hook", [("native", "xdpdrv"), ("generic", "xdpgeneric")])
def test_forced_xdp_never_displaces_a_foreign_program(weir, link, foreign, asked, hook):
    link.server.run(f"ip link set eth0 {hook} object {foreign} section xdp")
    program = link.server.xdp_program("eth0")
    message = weir.command("run", "-c", weir.write_policy(TEN, mode=asked), expect=1).stderr
    assert "eth0" in message and "XDP" in message
    assert link.server.xdp_program("eth0") == program
    assert not weir.pins.exists()


@pytest.mark.parametrize("qdisc", ["clsact", "ingress"])
def test_foreign_tc_filter_works_beside_weir_and_survives_it(weir, link, foreign, mode, qdisc):
    link.server.run(f"tc qdisc add dev eth0 {qdisc}",
                    f"tc filter add dev eth0 ingress bpf direct-action object-file {foreign} "
                    "section tc")
    filters = link.server.tc_filters("eth0", "ingress")
    assert len(filters) == 1
    if weir.try_run("-c", weir.write_policy(TEN, mode=mode)):
        assert_limits(weir, link)
        assert_foreign_program_works(link)
        weir.command("detach")
    else:
        # A plain ingress qdisc has no egress hook, and only tcx can do without one.
        assert qdisc == "ingress" and "qdisc" in weir.log, weir.log
    assert link.server.tc_filters("eth0", "ingress") == filters
    assert_foreign_program_works(link)
    assert_does_not_limit(link)


def test_tc_filter_added_later_sees_what_weir_passes_and_survives_it(weir, link, foreign, mode):
    weir.start(TEN, mode=mode)
    link.server.run("tc qdisc replace dev eth0 clsact",
                    f"tc filter add dev eth0 ingress pref 60000 bpf direct-action "
                    f"object-file {foreign} section tc")
    assert_foreign_program_works(link)
    weir.command("detach")
    assert_foreign_program_works(link)


def test_attaching_at_tc_changes_no_device_setting(weir, link):
    before = link.server.run("ethtool --show-features eth0")
    weir.start(TEN, mode="tc")
    assert link.server.run("ethtool --show-features eth0") == before
