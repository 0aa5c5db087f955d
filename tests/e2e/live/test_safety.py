"""The guards against locking oneself out, the log, and unruly clients of the control socket."""

import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from lab.flood import SPOOFED
from lab.probe import NEIGHBOUR, PORT, SOURCE, SOURCE6, STRANGER, TEN
from lab.wait import Stopwatch, wait_for


def through_sudo(weir, peer, *words):
    """Runs a command as from an SSH session, whose shell alone has SSH_CONNECTION."""
    argv = weir.host.command("sh", "-c", 'sudo --non-interactive "$@"; exit $?', "sh", *words)
    return subprocess.run(argv, capture_output=True, text=True, timeout=30,
                          env={**os.environ, "SSH_CONNECTION": f"{peer} 50000 198.18.0.1 22"})


@pytest.mark.parametrize("peer, prefix", [(SOURCE, "10.1.0.0/16"), (SOURCE6, "2001:db8:a::/48")])
def test_shutting_out_ones_own_ssh_peer_needs_force(weir, probe, tmp_path, peer, prefix):
    def sudo_weir(*words):
        return through_sudo(weir, peer, weir.binary, "--instance", weir.instance, *words)

    assert "SSH_CONNECTION" not in through_sudo(weir, peer, "env").stdout
    (tmp_path / "drop").write_text(f"{prefix}\n")
    inline = weir.write_policy(TEN, deny=prefix).rename(tmp_path / "inline.yaml")
    listed = weir.write_policy(TEN, deny_files="drop").rename(tmp_path / "listed.yaml")
    weir.start(TEN)
    assert sudo_weir("ban", STRANGER).returncode == 0

    for change in ["ban", peer], ["ban", prefix], ["apply", inline], ["apply", listed]:
        done = sudo_weir(*change)
        assert done.returncode == 1 and peer in done.stderr and "--force" in done.stderr, change
        assert probe.through(peer) == [peer]
        assert sudo_weir(*change, "--force").returncode == 0
        assert probe.through(peer) == []
        weir.command("undo")


def test_reload_or_rule_that_shuts_out_ones_own_session_needs_force(weir, probe):
    def sudo_weir(*words):
        return through_sudo(weir, SOURCE, weir.binary, "--instance", weir.instance, *words)

    weir.start(TEN, {"name": "all", "rate": "100/s"})
    weir.write_policy(TEN, deny=SOURCE)
    for change in (["add", "none", "rate=0"], ["add", "none", "rate=0", "interface=eth0"],
                   ["set", "all", "rate=0"], ["set", "all", "rate=0", "--source", SOURCE],
                   ["reload"]):
        done = sudo_weir(*change)
        assert done.returncode == 1 and "your own SSH session" in done.stderr, change
        assert probe.through(SOURCE) == [SOURCE]
        assert sudo_weir(*change, "--force").returncode == 0
        assert probe.through(SOURCE) == []
        weir.command("undo")
    assert sudo_weir("add", "none", "rate=0", "except-port=tcp/22").returncode == 0


def test_shutting_out_everyone_needs_force(weir, probe):
    assert not weir.try_run("-c", weir.write_policy(TEN, deny="::/0")) and weir.logged("--force")
    weir.start(TEN)
    policy = weir.write_policy(TEN, deny="0.0.0.0/0")
    for change in ["ban", "0.0.0.0/0"], ["ban", "::/0"], ["apply", policy]:
        assert "--force" in weir.command(*change, expect=1).stderr
    assert probe.through(SOURCE, SOURCE6) == [SOURCE, SOURCE6]
    weir.command("ban", "0.0.0.0/0", "--force")
    assert probe.through(SOURCE, SOURCE6) == [SOURCE6]


def test_forced_policy_comes_back_after_a_reboot_without_force(weir, probe):
    weir.run("--force", "-c", weir.write_policy(TEN, deny="0.0.0.0/0", allow=SOURCE))
    weir.reboot()
    assert probe.through(SOURCE, STRANGER) == [SOURCE]


def test_log_has_each_change_with_its_login_uid_and_the_old_value(weir):
    def log_in():
        Path("/proc/self/loginuid").write_text("4242")

    weir.start({**TEN, "burst": 77})
    for change in ["set", "r", "burst=88"], ["ban", SOURCE], ["allow", NEIGHBOUR]:
        try:
            subprocess.run(weir.argv(*change), check=True, preexec_fn=log_in, timeout=30)
        except subprocess.CalledProcessError:
            raise
        except subprocess.SubprocessError:
            pytest.skip("this kernel does not let a process take a login uid")
    assert weir.logged("4242", "burst", "77", "88")
    assert weir.logged("4242", "ban", SOURCE) and weir.logged("4242", "allow", NEIGHBOUR)


def test_log_has_a_bounded_sample_of_limited_sources(lab, link, weir, probe):
    weir.start({**TEN, "name": "quiet"}, {"name": "flooded", "port": 9, "rate": 0})
    probe.passed()
    wait_for(lambda: weir.logged("quiet", SOURCE, str(PORT)), "a sample")
    watch, before = Stopwatch(), len(weir.logged())
    weir.judged(lab.flood(link, count=100_000, **SPOOFED), "flooded")
    wait_for(lambda: weir.logged("flooded", " 10."), "a sample of the flood")
    assert len(weir.logged()) - before <= 2 * (1 + watch.seconds)


def connect(lab, weir):
    client = lab.enter_context(socket.socket(socket.AF_UNIX))
    client.settimeout(10)
    client.connect(str(weir.socket))
    return client


def test_junk_gets_an_error_and_changes_nothing(lab, weir, probe):
    weir.start(TEN)
    before = weir.command("show").stdout
    requests = [b"", b"\xff\xfe\0junk", b"[]", b"{}", b'{"command": 5}', b'{"command": "nonsense"}',
                b"[" * 100_000]
    requests += [json.dumps({"command": command, **fields}).encode()
                 for command in ("add", "set", "unset", "apply", "ban", "unban", "allow", "pause")
                 for fields in ({}, {"rule": 5, "arguments": [5], "prefixes": {}, "path": []})]
    for request in requests:
        client = connect(lab, weir)
        client.sendall(request + b"\n")
        assert "error" in json.loads(client.makefile().readlines()[-1]), request[:100]
    assert weir.command("show").stdout == before and probe.passed() == 10


def test_huge_stalled_and_vanished_clients_hold_up_nobody(lab, weir, probe):
    weir.start({**TEN, "overrides": {f"10.9.{n >> 8}.{n & 255}": "unlimited" for n in range(9000)}})
    with pytest.raises(ConnectionError):
        connect(lab, weir).sendall(b"x" * (256 << 20))
    for _ in range(200):
        connect(lab, weir)
    connect(lab, weir).sendall(b'{"command": "sta')
    for _ in range(3):
        connect(lab, weir).sendall(b'{"command": "show"}\n')  # and never reads the long answer
        with contextlib.closing(connect(lab, weir)) as vanishing:
            vanishing.sendall(b'{"command": "show"}\n')

    watch = Stopwatch()
    weir.command("set", "r", "burst=20")
    assert watch.seconds < 8, "it waited for the others to time out"
    assert probe.passed() == 20
