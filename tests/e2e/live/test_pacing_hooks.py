"""The hook behind XDP for rules that need an skb, and pacing on a kernel that cannot do it."""

import signal

import pytest

from lab.probe import TEN
from lab.queues import has_fq, plumbing
from lab.wait import wait_for

REJECTING = {**TEN, "action": "reject"}
PACED = {"algorithm": "leaky-bucket", "rate": "100/s"}


def hooks(weir):
    return {entry.name.partition("_")[2] for entry in weir.pins.glob("hooks/*_*")} - {"qdisc"}


@pytest.fixture(params=["tcx", "clsact"])
def either_tc(request, weir):
    weir.environment["WEIR_TC_HOOK"] = request.param


def test_handover_comes_and_goes_with_its_rule(weir, link, probe, either_tc):
    before = plumbing(link.server)
    weir.start(TEN, mode="native")
    assert hooks(weir) == {"native", "egress"} and probe.passed(count=3) == 3
    weir.command("set", "r", "action=reject")
    assert hooks(weir) == {"native", "egress", "handover"} and probe.passed(count=3) == 3
    weir.restart()
    assert hooks(weir) == {"native", "egress", "handover"} and probe.passed() == 4
    weir.command("set", "r", "action=drop")
    assert hooks(weir) == {"native", "egress"} and weir.counts() == (10, 46)

    weir.command("set", "r", "action=reject")
    weir.stop(signal.SIGKILL)
    assert probe.passed() == 0
    weir.command("detach")
    assert plumbing(link.server) == before and probe.passed() == 50


def test_handed_over_packets_are_judged_once_while_the_mode_changes(lab, weir, link, either_tc):
    rule = {"proto": "udp", "per": "total", "rate": "1/hour", "action": "mark", "mark": 1}
    weir.start(rule, mode="tc")
    # Not native: a veth loses packets while that comes and goes.
    with lab.flooding(link):
        for mode in ["generic", "tc"] * 3:
            judged = sum(weir.counts())
            weir.apply(rule, mode=mode)
            assert hooks(weir) == {"egress", *{"tc": ["ingress"]}.get(mode, [mode, "handover"])}
            weir.judged(judged + 100)
    wait_for(lambda: sum(weir.counts()) == link.server.unheard_datagrams(), "equal counts")


def test_removed_clsact_qdisc_is_put_back(weir, link, probe):
    weir.start(REJECTING, mode="clsact")
    link.server.run("tc qdisc delete dev eth0 clsact")
    wait_for(lambda: link.server.tc_filters("eth0", "ingress"), "the filter to be back")
    assert probe.passed() == 10


@pytest.mark.parametrize("direction", ["in", "out"])
def test_without_fq_pacing_is_refused_and_nothing_changes(weir, link, probe, direction):
    if has_fq(link.server):
        pytest.skip("this kernel has fq")
    paced = {**PACED, "name": "paced", "direction": direction}
    before = plumbing(link.server)
    assert "no fq qdisc" in weir.command("run", "-c", weir.write_policy(paced), expect=1).stderr
    assert plumbing(link.server) == before

    weir.start(TEN)
    before = plumbing(link.server)[1], hooks(weir)
    assert "no fq qdisc" in weir.command("apply", weir.write_policy(paced), expect=1).stderr
    assert (plumbing(link.server)[1], hooks(weir)) == before
    assert list(weir.shown()) == ["r"] and probe.passed() == 10


def test_dry_run_needs_no_queue(weir, link):
    weir.start({**PACED, "action": "count"},
               {**PACED, "name": "out", "direction": "out", "action": "count"})
    assert weir.status()["queues"] == [] and hooks(weir) == {"native", "egress"}


def test_late_interface_that_cannot_be_paced_is_degraded(lab, weir, link):
    weir.start({**PACED, "direction": "out"}, interfaces=["late0"])
    link.server.ip("link add early0 type veth")
    link.server.run("tc qdisc add dev early0 root tbf rate 1mbit burst 10k limit 10k",
                    "ip link set early0 name late0")
    [trouble] = wait_for(lambda: weir.status()["degraded"], "the controller to notice")
    assert "late0" in trouble and "does not replace the tbf" in trouble
    weir.command("ban", "198.18.0.99")
    weir.command("unset", "r")
    assert weir.status()["degraded"] == []
