"""The unit, and the controller as the unit confines it."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from lab.probe import SOURCE, STRANGER, TEN, Probe
from lab.redis import Redis
from lab.wait import wait_for

CAP_NET_ADMIN, CAP_PERFMON, CAP_BPF = 12, 38, 39


def test_unit_and_man_pages_are_valid(machine, service):
    done = subprocess.run(machine.command("systemd-analyze", "verify", "weir.service",
                                          "weir@edge.service"),
                          capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")

    def page(name):
        text = machine.run("man", name)
        assert not re.search(r"@[\w-]+@", text)
        return {line.split()[0] for line in text.splitlines() if line.strip()}

    def listed(heading, *words):
        block = service.command(*words, "--help").stdout.split(heading)[1].split("\n\n")[0]
        return {line.split()[0] for line in block.splitlines()}

    assert {"run", "detach"} <= listed("commands:\n") <= page("weir")
    assert {"rate", "burst"} <= listed("rule keys:\n", "add") <= page("weir.yaml")


def test_man_tables_are_those_of_the_program(weir_binary, source_tree):
    for path in (source_tree / "packaging/man-tables").iterdir():
        assert path.read_text() == subprocess.check_output(
            [weir_binary, "_manual"], input=f"@{path.stem}@\n", text=True), "run `make man-tables`"


def test_refusal_by_the_sandbox_names_its_cure(lab, link, service):
    private = service.policy_file.with_name("private")
    private.write_text(SOURCE)
    private.chmod(0o600)
    os.chown(private, 65534, 65534)
    service.start_unit()
    for settings, line in ({"deny_files": "private"}, "CAP_DAC_READ_SEARCH"), (
            {"metrics": "127.0.0.1:80"}, "CAP_NET_BIND_SERVICE"):
        service.write_policy(TEN, **settings)
        assert f"add CapabilityBoundingSet={line} under [Service] in `systemctl edit weir" in (
            service.reload_unit().stderr)

    service.write_policy({**TEN, "scope": "fleet"},
                         redis={"url": "redis://127.0.0.1:9", "password-env": "UNSET"})
    refusal = service.reload_unit().stderr
    wait_for(lambda: "add EnvironmentFile=" in refusal + service.log, "the advice")


def test_journal_gets_each_change_once(service):
    service.start_unit()
    service.write_policy(TEN)
    done = service.reload_unit()
    assert (done.stdout + done.stderr + service.log).count("rule r: added") == 1


def test_default_policy_limits_nothing_until_it_is_edited(link, service):
    assert service.command("check").stdout == "valid: 0 rules\n"
    assert service.start_unit() == "STATUS=nothing to limit"
    assert service.logged("nothing to limit")
    assert [service.status()[key] for key in ("interfaces", "rules", "degraded")] == [[], [], []]
    for words in ("add", "r", "rate=1/s"), ("ban", STRANGER):
        assert "names no interfaces" in service.command(*words, expect=1).stderr

    examples = re.sub(r"#(- |allow)", r"\1", service.policy_file.read_text())
    service.policy_file.write_text(examples)
    assert '"interfaces" is missing' in service.reload_unit().stderr
    service.policy_file.write_text(examples.replace("interfaces: []", "interfaces: [eth0]"))
    assert service.reload_unit().returncode == 0
    service.hear("STATUS=enforcing 10 rules")
    assert service.status()["interfaces"][0]["name"] == "eth0"


@pytest.mark.parametrize("mode", ["native", "tc", "clsact"])
def test_three_capabilities_are_enough(link, service, mode):
    probe, listed = Probe(link), "198.51.100.7"
    service.policy_file.with_name("drop.txt").write_text(listed)
    service.write_policy(TEN, {"name": "c", "algorithm": "connections", "limit": 5}, mode=mode,
                         deny_files="drop.txt")
    assert service.start_unit() == "STATUS=enforcing 2 rules"
    assert probe.through(listed, *[SOURCE] * 11) == [SOURCE] * 10
    mask = 1 << CAP_NET_ADMIN | 1 << CAP_PERFMON | 1 << CAP_BPF
    assert f"CapEff:\t{mask:016x}" in Path(f"/proc/{service.process.pid}/status").read_text()

    service.command("set", "r", "max-sources=1024")
    service.command("ban", STRANGER)
    # What the watchdog sends.
    service.stop(signal.SIGABRT)
    assert probe.through(listed, SOURCE, STRANGER) == []
    service.start_unit()
    assert service.logged("took over") and service.status()["degraded"] == []
    assert probe.through(listed, SOURCE, STRANGER) == []

    assert service.stop() == 0
    assert not service.pins.exists()
    assert len(probe.through(listed, SOURCE, STRANGER)) == 3


def test_redis_and_metrics_work_once_the_network_has_come_up(lab, link, service):
    late = "198.18.0.9"
    redis = Redis(lab, link.server, password="open-sesame")
    service.policy_file.with_name("secret").write_text("open-sesame")
    service.write_policy({**TEN, "rate": "100/s", "scope": "fleet"}, metrics=f"{late}:9473",
                         redis={"url": redis.url, "password-file": "secret"})
    service.start_unit()
    link.server.ip(f"address add {late}/24 dev eth0")
    wait_for(lambda: redis.keys() and not service.status()["degraded"], "all to be well")
    assert 'rule="r"' in link.server.run(f"curl -s --noproxy * http://{late}:9473/metrics")
    redis.command("HSET", "{weir}:standing:1:head", "epoch", "junk")
    assert "holds junk" in service.hear("STATUS=degraded: cannot exchange fleet changes")[-1]


def test_reload_keeps_live_changes_and_reports_a_bad_file(service):
    service.write_policy(TEN)
    service.start_unit()
    service.command("set", "r", "burst=3")
    assert service.reload_unit().returncode == 0

    service.write_policy({**TEN, "brust": 1})
    done = service.reload_unit()
    assert done.returncode == 1 and "brust" in done.stderr
    assert "brust" in service.hear("STATUS=degraded")[-1]
    assert int(service.shown()["r"]["burst"]) == 3

    service.write_policy(TEN)
    assert service.reload_unit().returncode == 0
    service.hear("STATUS=enforcing 1 rule")


def test_long_list_extends_the_start_and_ready_means_enforcing(link, service):
    service.policy_file.with_name("long").write_text(f"{SOURCE}\n" * 100_000)
    service.write_policy(TEN, deny_files="long")
    probe = Probe(link)
    service.launch()
    assert "READY=1" not in service.hear("EXTEND_TIMEOUT_USEC=")
    service.hear("READY=1")
    service.process.send_signal(signal.SIGSTOP)
    assert probe.through(SOURCE, STRANGER) == [STRANGER]


def test_load_that_never_ends_does_not_starve_the_watchdog(lab, service):
    def writer():
        with contextlib.suppress(OSError):
            return os.open(service.policy_file, os.O_WRONLY | os.O_NONBLOCK)

    service.start_unit()
    service.policy_file.unlink()
    os.mkfifo(service.policy_file)
    service.process.send_signal(signal.SIGHUP)
    lab.callback(os.close, wait_for(writer, "the load to begin"))
    for _ in range(2):
        service.hear("WATCHDOG=1")


def test_bad_file_with_no_good_copy_is_never_ready(service):
    service.policy_file.write_text("rules: [")
    service.launch()
    assert service.process.wait(timeout=30) == 1
    service.notices.setblocking(False)
    with pytest.raises(BlockingIOError):
        service.hear("READY=1")
