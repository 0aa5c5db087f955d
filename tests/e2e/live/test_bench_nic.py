"""scripts/bench-nic, on a veth."""

import re
import subprocess

import pytest

from lab.peers import introduce

RATE = 2000


@pytest.fixture
def bench_nic(lab, weir, source_tree):
    def run(*words):
        return subprocess.run(
            weir.host.command(source_tree / "scripts/bench-nic", "--instance", weir.instance,
                              *words),
            capture_output=True, text=True, timeout=60,
            env={"PATH": f"{lab.build}:/usr/bin:/bin"})

    return run


@pytest.mark.parametrize("mode, hook", [("native", "in, XDP"), ("clsact", "in, tc")])
def test_reports_the_hook_that_judged_a_flood(lab, link, weir, bench_nic, mode, hook):
    introduce(link)
    weir.start({"rate": "10/s"}, mode=mode)
    with lab.flooding(link, rate=RATE) as flood:
        done = bench_nic("eth0", "--seconds", 1)
    assert done.returncode == 0, done.stderr
    figures = re.search(hook + r" +([\d,]+) +([\d,]+)", done.stdout).groups()
    packets, time_ns = (int(figure.replace(",", "")) for figure in figures)
    assert 0 < packets <= flood.sent + 20
    assert 0 < packets * time_ns < flood.seconds * 1e9


def test_names_the_interfaces_when_given_another(weir, bench_nic):
    weir.start({"rate": "10/s"})
    done = bench_nic("eth9")
    assert done.returncode == 1
    assert "is not on eth9; it is on eth0" in done.stderr
