"""Interfaces that are named by a glob, come late, or come back."""

from lab.probe import NEIGHBOUR, TEN, Probe
from lab.wait import wait_for


def attached(weir):
    return sorted(interface["name"] for interface in weir.status()["interfaces"])


def wait_until_attached(weir, *names):
    wait_for(lambda: attached(weir) == list(names), f"weir to be on {names}", timeout_s=2)


def test_interface_that_is_deleted_and_made_again_is_limited_again(lab, link, weir, probe, mode):
    weir.start(TEN, mode=mode)
    assert probe.passed(count=4) == 4
    link.server.run("ip link delete eth0")
    wait_until_attached(weir)
    again = Probe(lab.link(link.server, link.client))
    again.receivers = probe.receivers
    wait_until_attached(weir, "eth0")
    assert (again.passed(), again.passed(NEIGHBOUR)) == (6, 10)


def test_interface_that_appears_late_is_limited(lab, link, weir):
    weir.start(TEN, interfaces=["eth1"])
    assert attached(weir) == []
    late = Probe(lab.link(link.server, link.client, number=1))
    wait_until_attached(weir, "eth1")
    assert late.passed() == 10


def hook(weir):
    [interface] = weir.status()["interfaces"]
    return interface["mode"], interface["note"]


def test_xdp_waits_until_its_interface_is_up_and_comes_with_no_gap(lab, link, weir):
    link.server.ip("link set eth0 down")
    weir.start(TEN, mode="native")
    assert hook(weir) == ("tc", "XDP waits until it has been up for 5 s")
    link.server.ip("link set eth0 mtu 1400 up", "link show eth0")
    link.client.ip("link show eth0")
    with lab.flooding(link, port=TEN["port"], rate=2000):
        assert weir.judged(20)[0] == 10 and hook(weir)[0] == "tc"
        wait_for(lambda: hook(weir) == ("native", ""), "XDP", timeout_s=30)
    assert link.server.unheard_datagrams() == 10

    link.server.ip("link set eth0 down")
    wait_for(lambda: not link.server.xdp_program("eth0"), "XDP to make way")


def test_refusal_has_the_drivers_words_and_is_tried_again(link, weir, probe):
    link.server.run("ethtool -L eth0 rx 1")
    refused = weir.command("run", "-c", weir.write_policy(TEN, mode="native"), expect=1).stderr
    assert "veth: XDP expects number of rx queues" in refused

    weir.start(TEN, mode="tc")
    weir.write_policy(TEN, mode="native")
    weir.restart()
    assert "number of rx queues" in weir.status()["degraded"][0] and probe.passed() == 10
    link.server.run("ethtool -L eth0 rx 2")
    wait_for(lambda: hook(weir) == ("native", ""), "another try", timeout_s=30)
    assert weir.status()["degraded"] == [] and probe.passed() == 0


def test_glob_takes_present_and_late_interfaces_but_never_loopback(lab, link, weir):
    weir.start(TEN, interfaces=["*"])
    assert "eth0" in attached(weir) and "lo" not in attached(weir)
    weir.apply(TEN, interfaces=["eth*", "l?"])
    link.server.tun("tun0")
    late = Probe(lab.link(link.server, link.client, number=1))
    wait_until_attached(weir, "eth0", "eth1")
    assert late.passed() == 10


def test_interface_made_again_while_no_controller_ran_is_taken_over(lab, link, weir):
    weir.start(TEN)
    weir.process.kill()
    link.server.run("ip link delete eth0")
    again = Probe(lab.link(link.server, link.client))
    weir.restart()
    assert again.passed() == 10


def test_apply_moves_to_other_interfaces_and_modes_with_the_same_buckets(lab, link, weir, probe):
    lab.link(link.server, link.client, number=1)
    weir.start(TEN)
    assert probe.passed(count=4) == 4
    weir.apply(TEN, interfaces=["eth1"])
    assert attached(weir) == ["eth1"] and probe.passed() == 50
    weir.apply(TEN, mode="tc")
    assert link.server.xdp_program("eth1") is None and probe.passed() == 6
