"""Adaptive caps under real floods, with a real controller."""

import signal
import time

import pytest

from lab.flood import SPOOFED
from lab.footprint import Footprint
from lab.peers import connects, introduce, tcp_listener
from lab.probe import Probe
from lab.wait import Stopwatch, wait_for

CAP = {"per": "total", "rate": "500/s", "adaptive": True}
FLOOD = {**SPOOFED, "sources": 200, "rate": 10_000}
STRANGERS = [f"203.0.113.{number}" for number in range(1, 41)]


def signatures(weir):
    return weir.rule()["adaptive"]["signatures"]


def strangers_pass(probe):
    time.sleep(0.2)  # keeps them under the cap
    return probe.through(*STRANGERS, port=5000) == STRANGERS


def test_a_flood_is_named_and_dropped_first_with_no_new_program(lab, weir, link, mode):
    weir.start(CAP, mode=mode)
    probe, before, watch = Probe(link), Footprint(weir).programs, Stopwatch()
    with lab.flooding(link, **FLOOD):
        wait_for(lambda: signatures(weir), "a signature")
        wait_for(lambda: strangers_pass(probe), "all strangers to pass")
        assert "port=9" in signatures(weir)[0]["keys"]
    rule = weir.rule()
    assert rule["passed"]["packets"] <= 500 * (1 + watch.seconds)
    assert 0 < rule["by_signature"] <= rule["limited"]["packets"]
    assert weir.logged("rule r found a flood", "udp")
    assert Footprint(weir).programs == before


def test_a_dry_run_names_the_flood_and_drops_nothing(lab, weir, link):
    weir.start({**CAP, "action": "count"})
    probe = Probe(link)
    with lab.flooding(link, **FLOOD):
        wait_for(lambda: weir.rule()["by_signature"], "packets that fit a signature")
        assert probe.passed(count=100, port=5000) == 100
    assert link.server.unheard_datagrams() >= weir.counts()[1]


def test_a_client_that_fits_the_signature_of_a_challenge_still_connects(lab, weir, link):
    introduce(link)
    link.route_strangers()
    tcp_listener(link.server, link.server_ip[4])
    weir.start({**CAP, "syn": True, "action": "challenge"})
    with lab.flooding(link, proto="syn", port=443, **FLOOD):
        wait_for(lambda: weir.rule()["by_signature"] and weir.rule()["challenged"], "challenges")
        assert connects(link.client, (link.server_ip[4], 443), patience_s=8)


def test_signatures_work_without_a_controller_and_the_next_takes_them_over(lab, weir, link):
    weir.start(CAP)
    probe = Probe(link)
    with lab.flooding(link, **FLOOD):
        wait_for(lambda: signatures(weir), "a signature")
        weir.stop(signal.SIGKILL)
        wait_for(lambda: strangers_pass(probe), "all strangers to pass")
    found = len(weir.logged("found a flood"))
    weir.run("-c", weir.policy_file)
    assert "port=9" in signatures(weir)[0]["keys"]
    assert len(weir.logged("found a flood")) == found


def test_signatures_end_in_the_kernel(lab, weir, link):
    weir.start(CAP)
    with lab.flooding(link, **FLOOD):
        wait_for(lambda: signatures(weir), "a signature")
    weir.stop(signal.SIGKILL)
    quiet = Stopwatch()
    wait_for(lambda: quiet.seconds > 10.5, "a signature's life to pass", timeout_s=20)
    before = weir.rule()
    lab.flood(link, count=3000, **FLOOD)
    after = weir.rule()
    assert after["limited"]["packets"] > before["limited"]["packets"]
    assert after["by_signature"] == before["by_signature"]


def test_what_is_usual_survives_a_reboot_and_a_flood_teaches_nothing(lab, weir, link):
    weir.start(CAP)
    with lab.flooding(link, **{**FLOOD, "rate": 100, "port": 53}):
        wait_for(lambda: weir.rule()["adaptive"]["learnt"], "something to be learnt")
    with lab.flooding(link, **FLOOD):
        wait_for(lambda: signatures(weir), "a signature")
        learnt, limited = weir.rule()["adaptive"]["learnt"], weir.counts()[1]
        wait_for(lambda: weir.counts()[1] > limited + 25_000, "more flood", timeout_s=30)
        assert weir.rule()["adaptive"]["learnt"] == learnt
        weir.power_off(signal.SIGTERM)
    weir.run("-c", weir.policy_file)
    assert weir.rule()["adaptive"]["learnt"] == learnt


@pytest.mark.parametrize("keys, cause", [
    ({"per": "source"}, "caps that many sources share"),
    ({"direction": "out"}, "only inbound"),
    ({"algorithm": "sliding-window"}, "token-bucket"),
    ({"rate": 0}, "a rate of 0"),
])
def test_a_rule_that_cannot_be_adaptive_says_why(weir, keys, cause):
    assert cause in weir.command("check", weir.write_policy({**CAP, **keys}), expect=1).stderr
