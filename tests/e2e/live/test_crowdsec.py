"""packaging/crowdsec-hook, behind Debian's CrowdSec and custom bouncer, and fed by hand."""

import json
import subprocess

import pytest

from lab.ban_socket import addresses
from lab.banners import HOOK, CrowdSec
from lab.probe import NEIGHBOUR, SOURCE, SOURCE6, STRANGER, TEN
from lab.wait import wait_for

RANGE = "100.64.0.0/24"


@pytest.fixture(autouse=True)
def controller(weir):
    weir.start({**TEN, "burst": 1000}, ban_group="root")


def wait_for_bans(weir, *prefixes):
    wait_for(lambda: set(weir.banned()) == set(prefixes), f"bans of {prefixes}", 30)
    return weir.banned()


def line(value, action="add", **fields):
    return json.dumps({"action": action, "value": value, "type": "ban", "scope": "Ip",
                       "duration": "1h", "origin": "cscli", "scenario": "test", **fields}) + "\n"


def feed(weir, *lines):
    return subprocess.run([HOOK], input="".join(lines), text=True, capture_output=True, timeout=60,
                          env={"WEIR_INSTANCE": weir.instance}, check=True).stderr


@pytest.mark.parametrize("fed", [True, False], ids=["stdin", "arguments"])
def test_bans_follow_decisions(lab, weir, probe, fed):
    crowdsec = CrowdSec(lab, weir)
    reason = f"$(touch {lab.folder}/mark)"
    crowdsec.decide({"value": SOURCE, "duration": "1h"},
                    {"value": SOURCE, "duration": "2h", "reason": reason},
                    {"value": SOURCE, "type": "captcha"}, {"value": NEIGHBOUR, "type": "captcha"},
                    {"value": SOURCE6}, {"value": RANGE, "scope": "Range"})
    crowdsec.start_bouncer(fed)
    ban = wait_for_bans(weir, SOURCE, SOURCE6, RANGE)[SOURCE]
    assert ban["by"] == "crowdsec" and reason in ban["reason"] and 7000 < ban["expires_in"] <= 7200
    assert probe.through(SOURCE, SOURCE6, NEIGHBOUR, "100.64.0.9") == [NEIGHBOUR]
    assert not (lab.folder / "mark").exists()

    # One ban of SOURCE is left. The range goes last, and so shows that the rest has arrived.
    crowdsec.cscli("decisions", "delete", "--ip", SOURCE, "--type", "captcha")
    crowdsec.cscli("decisions", "delete", "--scenario", reason)
    crowdsec.cscli("decisions", "delete", "--range", RANGE)
    wait_for_bans(weir, SOURCE, SOURCE6)
    crowdsec.cscli("decisions", "delete", "--ip", SOURCE)
    wait_for_bans(weir, SOURCE6)


@pytest.mark.parametrize("duration, seconds", [("3h59m58.25s", 14399), ("90m0s", 5400),
                                               ("876000h0m0s", 3660 * 86400)])
def test_a_ban_has_the_duration_of_its_decision(weir, duration, seconds):
    assert feed(weir, line(SOURCE, duration=duration), line(NEIGHBOUR, duration="-1h2.5ms")) == ""
    assert list(weir.banned()) == [SOURCE]
    assert seconds - 60 < weir.banned()[SOURCE]["expires_in"] <= seconds


def test_a_bad_decision_costs_no_other(weir):
    said = feed(weir, line(SOURCE), line("0.0.0.0/0", scope="Range"), line("nonsense"), "[]\n",
                "{\n", line(STRANGER, duration="soon"), line("FR", scope="Country"),
                line(NEIGHBOUR))
    assert set(weir.banned()) == {SOURCE, NEIGHBOUR}
    assert (said.count("cannot ban"), said.count("skipped")) == (2, 3)


def test_decisions_keep_their_order_and_leave_other_bans(weir):
    weir.command("ban", STRANGER)
    feed(weir, line(SOURCE), line(NEIGHBOUR), line(SOURCE, "del"), line(NEIGHBOUR, "del"),
         line(STRANGER, "del"), line(SOURCE))
    assert set(weir.banned()) == {SOURCE, STRANGER}


def test_a_blocklist_arrives_whole(weir):
    assert feed(weir, *(line(address, duration=f"{3600 + number % 50}s")
                        for number, address in enumerate(addresses("100.64.0.0", 20_000, 2)))) == ""
    assert weir.status()["bans"] == 20_000


def test_the_hook_waits_for_the_controller(lab, weir):
    weir.stop()
    hook = lab.enter_context(subprocess.Popen([HOOK], stdin=subprocess.PIPE, stderr=subprocess.PIPE,
                                              text=True, env={"WEIR_INSTANCE": weir.instance}))
    print(line(SOURCE), end="", file=hook.stdin, flush=True)
    assert "ban-group" in hook.stderr.readline()
    weir.run("-c", weir.policy_file)
    wait_for_bans(weir, SOURCE)

    # With the bouncer gone, it does not wait.
    weir.stop()
    hook.communicate(line(NEIGHBOUR), timeout=30)
    assert hook.returncode == 1
