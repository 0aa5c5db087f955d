"""scripts/demo shows a real difference, and cleans up however it ends."""

import os
import re
import signal
import statistics
import subprocess
from pathlib import Path

import pytest

from lab.wait import wait_for

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the demo needs root")


def heed_interrupts():
    """A shell that runs the tests in the background makes them ignore SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def demo(source_tree, request):
    """The running demo, in a process group of its own, as a terminal would start it."""
    argv = [source_tree / "scripts/demo", *request.param]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, start_new_session=True,
                          preexec_fn=heed_interrupts) as process:
        yield process
        process.terminate()


def assert_cleaned_up(demo):
    for folder in "/run/netns", "/run/weir", "/sys/fs/bpf/weir", "/var/lib/weir":
        assert list(Path(folder).glob(f"weir-demo-{demo.pid}*")) == []
    wait_for(lambda: not group_exists(demo.pid), "the demo's processes to end")


def group_exists(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.parametrize("demo", [[]], ids=["flood"], indirect=True)
def test_demo_drops_the_flood_and_serves_the_client(demo):
    output, _ = demo.communicate(timeout=300)
    assert demo.returncode == 0, output

    def row(label, scene=0):
        cells = re.findall(rf"{label} +(\S+) +(\S+)\n", output)[scene]
        return [int(cell.replace(",", "")) for cell in cells]

    sent, reached = row("flood packets sent"), row("reached the server's stack")
    assert reached[0] > sent[0] / 2
    assert 100 <= reached[1] < sent[1] / 10
    assert row("pages loaded")[1] > 0
    assert row("reached the server's stack", 1)[1] < row("flood packets sent", 1)[1] / 10
    assert row("pages loaded", 1)[1] > max(row("pages loaded", 1)[0], row("pages failed", 1)[1])
    assert re.search("rule game found a flood: .*UDP", output, re.IGNORECASE)
    assert row("reached the server's stack", 2)[1] < row("flood packets sent", 2)[1] / 10
    assert row("players served")[1] > max(row("players served")[0], row("players failed")[1])
    assert_cleaned_up(demo)


@pytest.mark.parametrize("demo", [["fleet"]], ids=["fleet"], indirect=True)
def test_fleet_demo_holds_one_limit_through_an_outage(demo):
    output, _ = demo.communicate(timeout=300)
    assert demo.returncode == 0, output

    lines = re.findall(r"^(?: +\d+){4} +(\d+) +(\d+) +(\d+) +(\d+) +(\w+)$", output, re.MULTILINE)
    *by_host, totals = ([int(line[column]) for line in lines] for column in range(4))
    assert len(lines) == 15
    assert statistics.mean(totals) < 1050
    assert all(max(passed) > 500 for passed in by_host)
    assert any(state == "outage" and int(total) > 500 for *_, total, state in lines)
    assert_cleaned_up(demo)


@pytest.mark.parametrize("demo, cue", [(["flood"], "Without weir"), (["fleet"], "Even load")],
                         ids=["flood", "fleet"], indirect=["demo"])
def test_interrupt_under_load_cleans_up(demo, cue):
    assert any(cue in line for line in demo.stdout)
    assert demo.stdout.read(6).strip()  # the first result is in
    os.killpg(demo.pid, signal.SIGINT)
    demo.communicate(timeout=30)
    assert demo.returncode == 130
    assert_cleaned_up(demo)
