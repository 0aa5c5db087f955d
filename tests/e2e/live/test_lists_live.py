"""List files under a live controller. replay/test_lists.py has the forms that they may take."""

import contextlib
import os
import subprocess

import pytest

from lab.probe import NEIGHBOUR, SOURCE, SOURCE6, STRANGER, TEN
from lab.wait import wait_for

ALL = [SOURCE, NEIGHBOUR, STRANGER, SOURCE6]
WIDE = {**TEN, "burst": 100_000}


@pytest.fixture
def drop(tmp_path):
    path = tmp_path / "drop.netset"
    path.write_text(f"{SOURCE}\n{SOURCE6}\n")
    return path


def many_addresses(count):
    return "".join(f"11.{n >> 15}.{n >> 7 & 255}.{2 * (n & 127)}\n" for n in range(count))


def test_refreshed_list_is_swapped_in_and_the_live_change_stays(weir, probe, drop):
    weir.start(WIDE, deny_files=drop.name)
    assert probe.through(*ALL) == [NEIGHBOUR, STRANGER]
    assert weir.status()["lists"] == [{"paths": [str(drop)], "entries": 2}]
    weir.command("set", "r", "burst=20")

    drop.write_text(f"{STRANGER}\n")
    weir.hang_up(lambda: weir.status()["lists"][0]["entries"] == 1, "the new list")
    assert probe.through(*ALL) == [SOURCE, NEIGHBOUR, SOURCE6]
    assert probe.passed("10.7.0.1") == 20

    drop.write_text(f"{NEIGHBOUR}\n")
    assert weir.json("apply", weir.policy_file)["changes"]
    assert probe.through(*ALL) == [SOURCE, STRANGER, SOURCE6]


def test_bad_list_gives_its_line_and_the_old_list_stays(weir, probe, drop):
    weir.start(WIDE, deny_files=drop.name)
    for content, place in [
        (f"{STRANGER}\n198.51.100.3254.0.2.1\n", f"{drop}:2"),
        (f"{STRANGER}\n\n198.51.100.0/222001:db8::/32\n", f"{drop}:3"),
        ("<!DOCTYPE html>\n<html><body>Too many requests</body></html>\n", f"{drop}:"),
        ("", f"{drop}"),
    ]:
        drop.write_text(content)
        assert place in weir.command("apply", weir.policy_file, expect=1).stderr
        assert place in weir.command("check", weir.policy_file, expect=1).stderr
        seen = len(weir.logged(place))
        weir.hang_up(lambda: len(weir.logged(place)) > seen, "the fault to be logged")
        assert probe.through(*ALL) == [NEIGHBOUR, STRANGER], content

    weir.command("set", "r", "burst=20")
    assert (probe.passed(), probe.passed("10.7.0.1")) == (0, 20)


def test_allow_wins_inside_a_deny_list_of_private_ranges(weir, probe, drop, tmp_path):
    drop.write_text("10.0.0.0/8\n172.16.0.0/12\n192.168.0.0/16\n")
    (tmp_path / "friends").write_text(f"{STRANGER}\n")
    weir.start(TEN, deny_files=drop.name, allow=SOURCE, allow_files="friends")
    assert [probe.passed(source) for source in ALL] == [50, 0, 50, 10]


def test_list_that_covers_the_interfaces_subnet_needs_an_allow_or_force(weir, link, probe, drop):
    client = link.client_ip[4]
    weir.start(WIDE)
    drop.write_text("198.18.0.0/15\n")
    policy = weir.write_policy(WIDE, deny_files=drop.name)
    message = weir.command("apply", policy, expect=1).stderr
    assert "198.18.0.0/24" in message and "--force" in message
    assert probe.through(client) == [client]

    weir.apply(WIDE, deny_files=drop.name, allow="198.18.0.0/24")
    assert probe.through(client, "198.18.1.1") == [client]
    weir.command("apply", weir.write_policy(WIDE, deny_files=drop.name), "--force")
    assert probe.through(client) == []


def test_large_list_is_swapped_whole_under_flood(lab, link, weir, probe, drop):
    filler = many_addresses(200_000)
    weir.start(WIDE, deny_files=drop.name)
    with lab.flooding(link, **{"from": SOURCE}):
        for last in NEIGHBOUR, STRANGER:
            drop.write_text(f"{filler}{SOURCE}\n{last}\n")
            weir.hang_up(lambda: not probe.through(last), "the new list")
    assert link.server.unheard_datagrams() == 0
    assert probe.through("11.0.0.0", "11.0.0.1", "11.6.0.254", NEIGHBOUR) == ["11.0.0.1", NEIGHBOUR]
    wait_for(lambda: weir.status()["lists"][0]["entries"] == 200_002, "status to count them")


def test_progress_of_a_long_load_is_shown_on_a_terminal_alone(weir, drop):
    weir.start(WIDE)
    drop.write_text(many_addresses(1_000_000) * 3)
    policy = weir.write_policy(WIDE, deny_files=drop.name)
    screen, terminal = os.openpty()
    shown = b""
    with subprocess.Popen(weir.argv("apply", policy), stdout=subprocess.DEVNULL,
                          stderr=terminal) as process, open(screen, "rb", buffering=0) as reader:
        os.close(terminal)
        with contextlib.suppress(OSError):  # EIO is how a terminal ends
            while chunk := reader.read(4096):
                shown += chunk
    assert process.returncode == 0 and b"%" in shown
    assert weir.command("apply", policy).stderr == ""
