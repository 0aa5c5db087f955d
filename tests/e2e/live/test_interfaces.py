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
