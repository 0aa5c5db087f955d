"""This build takes over from the last release, and from all that the release has stored."""

import os
import signal
import subprocess

import pytest

from lab.fleet import Fleet
from lab.peers import connects, tcp_listener
from lab.probe import NEIGHBOUR, SOURCE, STRANGER, TEN, Probe
from lab.redis import Redis
from lab.releases import RELEASE, unpack
from lab.wait import wait_for

ALLOWED, OVERRIDDEN = "10.3.0.1", "10.4.0.1"


@pytest.fixture(scope="session")
def release(source_tree, tmp_path_factory):
    """The release's own program, built from the history."""
    folder = unpack(source_tree, RELEASE, tmp_path_factory.mktemp("release"))
    if not folder:
        pytest.skip(f"the source tree's history lacks {RELEASE}")
    subprocess.run(["make", "--silent", "--jobs=2", "CFLAGS=-O0"], cwd=folder,
                   env={"PATH": os.environ["PATH"]}, check=True)
    return folder / "build" / "weir"


def stored(weir):
    status = weir.status()
    bans = {prefix: (ban["kind"], ban["rule"], ban["scope"], ban["expires_in"] is None)
            for prefix, ban in weir.banned().items()}
    return weir.json("show"), bans, status["live_changes"], status["degraded"]


@pytest.mark.parametrize("reboot", [False, True], ids=["live", "reboot"])
def test_upgrade_leaves_no_gap_and_keeps_all_that_is_stored(lab, link, weir, weir_binary, release,
                                                            mode, reboot):
    probe = Probe(link)
    weir.binary = release
    weir.start({**TEN, "ban_after": "45/min"}, {"name": "shut", "port": 9, "rate": 0},
               {"name": "syns", "proto": "tcp", "port": 81, "rate": 0, "exempt": "known"},
               mode=mode)
    for change in (["ban", STRANGER, "--for", "1h"], ["allow", ALLOWED],
                   ["set", "r", "burst=20", "--source", OVERRIDDEN], ["set", "r", "burst=12"]):
        weir.command(*change)
    listeners = [tcp_listener(link.server, link.server_ip[4], port) for port in (80, 81)]
    assert connects(link.client, listeners[0].getsockname())
    assert probe.passed(NEIGHBOUR, 60) == 12
    wait_for(lambda: NEIGHBOUR in weir.banned(), "the rule's ban to be stored")
    before = stored(weir)

    weir.binary = weir_binary
    if reboot:
        weir.reboot(signal.SIGTERM)
    else:
        with lab.flooding(link):
            weir.restart(signal.SIGUSR2)
    assert link.server.unheard_datagrams() == 0
    assert stored(weir) == before
    assert [probe.passed(each) for each in (SOURCE, STRANGER, NEIGHBOUR, ALLOWED, OVERRIDDEN)] == [
        12, 0, 0, 50, 20]
    assert connects(link.client, listeners[1].getsockname())
    weir.command("undo")
    assert weir.shown()["r"]["burst"] == 10
    assert len(list(weir.pins.glob("maps_*"))) == 1


def test_fleet_keeps_its_quota_and_its_changes_through_a_rolling_upgrade(lab, weir_binary, release):
    size = 3000
    fleet = Fleet(lab, Redis(lab).url, 2)
    for member in fleet:
        member.weir.binary = release
    fleet.start({"per": "total", "algorithm": "sliding-window", "rate": f"{size}/day"})
    fleet[0].weir.command("ban", STRANGER, "--fleet")
    for member in fleet:
        member.load(500)
    wait_for(lambda: fleet.passed > size / 4, "the release to use some of the quota")
    for member in fleet:
        member.load(0)
        member.wait_for_syncs()
        member.weir.binary = weir_binary
        member.weir.restart(signal.SIGUSR2)
        fleet.wait_until_joined()
        assert STRANGER in member.weir.banned()
    fleet.load(5000, 5000)
    wait_for(lambda: fleet.passed >= 0.9 * size, "the rest of the quota to pass")
    for member in fleet:
        member.wait_for_syncs(4)
    assert fleet.passed <= size
    fleet[1].weir.reboot()
    assert STRANGER in fleet[1].weir.banned()
    fleet[1].weir.command("unban", STRANGER, "--fleet")
    wait_for(lambda: not fleet[0].weir.banned(), "the release's ban to be lifted everywhere")


def test_host_of_the_release_is_shown_as_one_that_cannot_answer(lab, weir_binary, release):
    fleet = new, old = Fleet(lab, Redis(lab).url, 2)
    old.weir.binary = release
    fleet.start({**TEN, "scope": "host"})
    hosts = new.weir.json("bans", "--fleet")["hosts"]
    assert [(host["name"], host["state"]) for host in hosts] == [("a", "current"),
                                                                 ("b", "unsupported")]
    assert "weir 0.1.0" in new.weir.command("status", "--fleet").stdout
    old.weir.binary = weir_binary
    assert "too old" in old.weir.command("status", "--fleet", expect=1).stderr
