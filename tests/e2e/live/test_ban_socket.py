"""The socket of `ban-group`."""

import grp
import json
import os
import pwd
import re
import socket
import subprocess

import pytest

from lab.ban_socket import addresses, pipeline
from lab.probe import NEIGHBOUR, SOURCE, STRANGER, TEN, Probe
from lab.wait import wait_for

GROUP = grp.getgrnam("daemon").gr_gid
NOBODY = pwd.getpwnam("nobody")
OPEN = {**TEN, "burst": 1000}


@pytest.fixture
def probe(link, weir):
    weir.start(OPEN, ban_group="daemon")
    return Probe(link)


def ban(*prefixes, **fields):
    return {"command": "ban", "prefixes": prefixes, **fields}


def as_nobody(weir, *words, groups=(GROUP,)):
    """Through a descriptor, since nobody may not enter the folder of the build."""
    with open(weir.binary, "rb") as binary:
        return subprocess.run([f"/proc/self/fd/{binary.fileno()}", "--instance", weir.instance,
                               *words], pass_fds=[binary.fileno()], user=NOBODY.pw_uid,
                              group=NOBODY.pw_gid, extra_groups=groups, cwd="/",
                              capture_output=True, text=True, timeout=60)


def test_members_ban_and_lift_only_their_own(weir, probe):
    weir.command("ban", STRANGER)
    weir.command("ban", SOURCE, "--by", "nobody")
    assert as_nobody(weir, "ban", SOURCE, NEIGHBOUR, "--for", "1h").returncode == 0
    assert not probe.through(NEIGHBOUR)
    own = json.loads(as_nobody(weir, "bans", "--json").stdout)["bans"]
    assert [(each["prefix"], each["by"], each["via"]) for each in own] == [
        (SOURCE, "nobody", "ban-group"), (NEIGHBOUR, "nobody", "ban-group")]
    assert as_nobody(weir, "unban", "--within", "0.0.0.0/0").returncode == 0
    assert probe.through(SOURCE, NEIGHBOUR, STRANGER) == [NEIGHBOUR]
    for words in ["status"], ["allow", SOURCE], ["ban", NEIGHBOUR, "--force"]:
        assert "root" in as_nobody(weir, *words).stderr
    assert "group daemon" in as_nobody(weir, "ban", NEIGHBOUR, groups=()).stderr
    assert probe.through(NEIGHBOUR)


def test_pipelined_requests_are_answered_in_order_once_they_are_stored(weir, probe):
    many = addresses("10.64.0.0", 12_000)
    answers = pipeline(weir, [ban(address, by="feed") for address in many])
    assert [answer["result"]["changes"][0].split()[1] for answer in answers] == many
    weir.reboot()
    assert sorted(weir.banned()) == sorted(many) and not probe.through(many[0], many[-1])
    page, = pipeline(weir, [{"command": "bans"}])
    assert 0 < len(page["result"]["bans"]) < len(many) and page["result"]["next"]


def test_a_bad_line_fails_alone(weir, probe):
    refused = {
        "one line of JSON": b"[1\n",
        "ban, unban and bans": {"command": "detach"},
        "only for root": ban(SOURCE, fleet=True),
        "wider than /8": ban("0.0.0.0/1"),
        "whole subnet": ban("198.18.0.0/15"),
        "your own SSH": ban(SOURCE, peer=f"{SOURCE} 4000 198.18.0.1 22"),
        "10.0.0.256": ban(SOURCE, "10.0.0.256"),
    }
    *answers, last = pipeline(weir, [*refused.values(), b"\r\n", ban(NEIGHBOUR)])
    assert [cause in answer["error"] for cause, answer in zip(refused, answers)] == [True] * 7
    assert "result" in last and list(weir.banned()) == [NEIGHBOUR]


def test_a_program_that_reads_nothing_holds_up_nobody(weir, probe):
    with socket.socket(socket.AF_UNIX) as deaf, socket.socket(socket.AF_UNIX) as endless:
        for each in deaf, endless:
            each.settimeout(30)
            each.connect(str(weir.ban_socket))
        deaf.settimeout(1)
        with pytest.raises(TimeoutError):
            deaf.sendall(b'{"command": "bans"}\n' * 2_000_000)
        endless.sendall(b" " * (1 << 20))
        assert b"1 MiB" in endless.recv(1000)
        assert "result" in pipeline(weir, [ban(SOURCE)])[0]
    with socket.socket(socket.AF_UNIX) as hasty:
        hasty.connect(str(weir.ban_socket))
        hasty.sendall(json.dumps(ban(NEIGHBOUR)).encode())
    wait_for(lambda: NEIGHBOUR in weir.banned(), "the ban of a program that has gone")


def test_the_socket_follows_the_policy(weir, probe):
    weir.apply(OPEN, ban_group="no-such-group")
    assert not weir.ban_socket.exists()
    assert "no-such-group" in weir.status()["degraded"][0]
    weir.apply(OPEN)
    assert not weir.ban_socket.exists() and not weir.status()["degraded"]


def test_the_program_in_the_manual_works(weir, probe, source_tree):
    program = re.search(r"```python\n(.*?)```", (source_tree / "docs/bans.md").read_text(), re.S)[1]
    subprocess.run(["python3", "-c", program.replace("default", weir.instance)], check=True,
                   env={"PATH": os.environ["PATH"]})
    assert weir.banned()["198.51.100.7"]["by"] == "shop"
