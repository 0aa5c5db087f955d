"""The commands around a live controller: run, status, show and detach."""

import errno
import json
import os
import signal
import stat
import subprocess

import pytest

from lab.footprint import cpu_seconds, resident_bytes
from lab.wait import Stopwatch

TEN = {"proto": "udp", "rate": "1/hour", "burst": 10}


def assert_nothing_is_left(weir):
    assert weir.host.xdp_program("eth0") is None
    assert not weir.pins.exists()
    assert not weir.socket.exists()


def test_run_with_keys_makes_one_default_rule_and_stores_nothing(lab, link, weir):
    weir.run("eth0", "proto=udp", "rate=1/hour", "burst=10")
    assert [rule["name"] for rule in weir.status()["rules"]] == ["default"]
    assert weir.judged(lab.flood(link, count=50), "default") == (10, 40)
    assert not weir.state.exists()


def test_hangup_detaches_a_trial_run(weir):
    weir.run("eth0", "rate=1000/s")
    assert weir.stop(signal.SIGHUP) == 0
    assert_nothing_is_left(weir)


def test_hangup_does_not_end_a_run_with_a_file(lab, link, weir):
    weir.start(TEN)
    weir.process.send_signal(signal.SIGHUP)
    assert weir.judged(lab.flood(link, count=50)) == (10, 40)
    assert weir.running


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_to_end_leaves_nothing(weir, signal_number):
    weir.start(TEN)
    assert weir.pins.exists()
    assert weir.stop(signal_number) == 0
    assert_nothing_is_left(weir)


def test_detach_ends_the_controller(weir):
    weir.start(TEN)
    weir.command("detach")
    assert_nothing_is_left(weir)
    assert weir.process.wait(timeout=10) == 0


def test_limits_outlive_the_controller_until_detach(lab, link, weir, mode):
    weir.start(TEN, mode=mode)
    assert weir.stop(signal.SIGUSR2) == 0
    assert weir.judged(lab.flood(link, count=50)) == (10, 40)
    assert "eth0" in weir.command("status", expect=1).stdout

    weir.command("detach")
    assert_nothing_is_left(weir)
    assert link.server.tc_filters("eth0", "ingress") == []
    assert link.server.tc_filters("eth0", "egress") == []


def test_detach_with_nothing_attached_succeeds(weir):
    weir.command("detach")
    assert_nothing_is_left(weir)


def test_status_with_nothing_attached_fails(weir):
    done = weir.command("status", expect=1)
    assert (done.stdout + done.stderr).strip()


def test_status_as_text_has_the_hooks_and_counters(lab, link, weir):
    weir.start({**TEN, "name": "datagrams", "burst": 123})
    weir.judged(lab.flood(link, count=123 + 456), "datagrams")
    words = weir.command("status").stdout.replace(",", " ").replace(":", " ").split()
    assert {"eth0", "native", "datagrams", "123", "456"} <= set(words)


def test_show_prints_a_policy_that_runs_the_same(lab, link, weir, tmp_path):
    weir.start({**TEN, "port": [9, "8000-8100"]}, {"name": "cap", "per": "total", "rate": "10mbit"},
               allow="192.0.2.0/24", deny=["2001:db8:bad::/48"])
    shown = weir.command("show").stdout
    copies = {"shown.yaml": shown, "shown.json": weir.command("show", "--json").stdout}
    assert [rule["name"] for rule in json.loads(copies["shown.json"])["rules"]] == ["r", "cap"]
    assert "192.0.2.0/24" in shown and "2001:db8:bad::/48" in shown

    for name, text in copies.items():
        weir.stop()
        (tmp_path / name).write_text(text)
        weir.run("-c", tmp_path / name)
        assert weir.command("show").stdout == shown
        assert weir.judged(lab.flood(link, count=50)) == (10, 40)


@pytest.mark.parametrize("arguments, named", [
    (["eth0", "rate=1000/s", "brust=5"], "burst"),
    (["eth0", "rate=10mbps"], "mbit"),
    (["eth0", "burst=5"], "rate"),
    (["eth9", "rate=1000/s"], "eth9"),
    (["-c", "/nonexistent/weir.yaml"], "/nonexistent/weir.yaml"),
])
def test_bad_run_names_the_cause_and_attaches_nothing(weir, arguments, named):
    done = weir.command("run", *arguments, expect=None)
    assert done.returncode in (1, 2) and named in done.stderr
    assert_nothing_is_left(weir)


def test_bad_policy_leaves_the_limits_that_are_in_force(lab, link, weir, tmp_path):
    weir.run("eth0", "proto=udp", "rate=1/hour", "burst=10")
    weir.stop(signal.SIGUSR2)
    bad = tmp_path / "bad.yaml"
    bad.write_text("interfaces: eth0\nrules:\n  - {name: r, rate: fast}\n")
    assert f"{bad}:3" in weir.command("run", "-c", bad, expect=1).stderr
    assert weir.judged(lab.flood(link, count=50), "default") == (10, 40)


def test_second_controller_of_an_instance_is_refused(lab, link, weir):
    weir.start(TEN)
    message = weir.command("run", "eth0", "rate=1000/s", expect=1).stderr
    assert "running" in message and weir.instance in message
    assert weir.judged(lab.flood(link, count=50)) == (10, 40)


def test_instances_on_one_host_are_independent(lab, link, weir):
    second = lab.link(link.server, number=1)
    other = lab.weir(link.server)
    weir.start(TEN)
    other.start({**TEN, "burst": 20}, interfaces=["eth1"])
    assert weir.judged(lab.flood(link, count=50)) == (10, 40)
    assert other.judged(lab.flood(second, count=50)) == (20, 30)

    weir.command("detach")
    assert other.judged(50 + lab.flood(second, count=50)) == (20, 80)


def test_interface_that_another_instance_has_is_refused(lab, link, weir, mode):
    other = lab.weir(link.server)
    weir.start(TEN, mode=mode)
    policy = other.write_policy({"rate": "1000/s"}, mode=mode)
    assert weir.instance in other.command("run", "-c", policy, expect=1).stderr
    other.command("detach")
    assert weir.judged(lab.flood(link, count=50)) == (10, 40)


def test_control_socket_is_roots_alone(weir):
    weir.start(TEN)
    found = weir.socket.stat()
    assert stat.S_ISSOCK(found.st_mode)
    assert (found.st_uid, found.st_mode & 0o077) == (0, 0)


@pytest.mark.parametrize("command", ["status", "show", "detach"])
def test_other_users_cannot_use_the_controller(weir, as_nobody, command):
    weir.start(TEN)
    done = as_nobody("--instance", weir.instance, command, host=weir.host)
    assert (done.returncode, done.stdout) == (1, "")
    assert "root" in done.stderr
    assert weir.running and weir.host.xdp_program("eth0")


def test_run_without_privilege_says_so_in_one_line(weir, as_nobody):
    done = as_nobody("--instance", weir.instance, "run", "eth0", "rate=1000/s", host=weir.host)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1 and "root" in done.stderr


def test_run_as_root_without_capabilities_says_so_in_one_line(weir):
    argv = weir.host.command("setpriv", "--bounding-set=-all", "--inh-caps=-all", weir.binary,
                             "--instance", weir.instance, "run", "eth0", "rate=1000/s")
    done = subprocess.run(argv, capture_output=True, text=True, timeout=30)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1, done.stderr


@pytest.mark.parametrize("error", [errno.ENOSYS, errno.EINVAL], ids=["no_bpf", "old_bpf"])
def test_run_on_too_old_a_kernel_says_so_in_one_line(weir, build, error):
    argv = [build / "tests/tools/without_bpf", str(error), *weir.argv("run", "eth0", "rate=1000/s")]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=30)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1, done.stderr
    assert "kernel" in done.stderr or "Linux" in done.stderr
    assert_nothing_is_left(weir)


@pytest.mark.unsanitized("memory use says nothing")
def test_controller_stays_small_and_idle_under_a_flood(lab, link, weir):
    weir.start({"rate": "1000/s"})
    watch, cpu_before = Stopwatch(), cpu_seconds(weir.process.pid)
    sent = lab.flood(link, seconds=2, sources=1_000_000, **{"from": "10.0.0.0"})
    one_tick = 1 / os.sysconf("SC_CLK_TCK")
    assert cpu_seconds(weir.process.pid) - cpu_before <= 0.01 * watch.seconds + one_tick
    weir.judged(sent)
    assert resident_bytes(weir.process.pid) < 20e6
