"""Which changes load programs, and that none of them reaches the driver."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from lab.footprint import Footprint
from lab.probe import NEIGHBOUR, SOURCE, STRANGER, TEN
from lab.wait import wait_for


def test_driver_keeps_its_program_through_every_change(link, weir, probe):
    weir.start(TEN, mode="native")
    held = link.server.xdp_program("eth0")
    before = Footprint(weir)
    for change in (["ban", STRANGER], ["pause", "--for", "1m"], ["resume"],
                   ["set", "r", "ban-after=1/min"],
                   ["add", "log", "port=9", "algorithm=sliding-log", "rate=5/s"], ["undo"]):
        weir.command(*change)
        assert link.server.xdp_program("eth0") == held, change
    assert probe.passed() == 10
    wait_for(lambda: SOURCE in weir.banned(), "the first ban that a rule gives")
    for signal_number in signal.SIGKILL, signal.SIGUSR2:
        weir.restart(signal_number)
    assert link.server.xdp_program("eth0") == held
    assert Footprint(weir).programs != before.programs
    assert [probe.passed(each) for each in (SOURCE, STRANGER, NEIGHBOUR)] == [0, 0, 10]


def test_rates_bans_and_pauses_load_no_program(weir, probe):
    weir.start(TEN)
    before = Footprint(weir)
    for change in (["set", "r", "rate=2/hour"], ["set", "r", "rate=1/day", "burst=20"],
                   ["ban", STRANGER], ["allow", NEIGHBOUR], ["pause", "--for", "1m"], ["resume"]):
        weir.command(*change)
        assert Footprint(weir).programs == before.programs, change
    assert [probe.passed(each) for each in (SOURCE, STRANGER, NEIGHBOUR)] == [20, 0, 50]


def test_controller_answers_while_programs_load(weir, probe):
    """strace holds up the thread that loads them, as it takes its name, until strace ends."""
    weir.start(TEN)
    pid = weir.process.pid
    with ThreadPoolExecutor(1) as pool, subprocess.Popen(
            ["strace", "-f", "-p", str(pid), "-e", "trace=prctl",
             "-e", "inject=prctl:delay_exit=60s"], stderr=subprocess.PIPE, text=True) as tracer:
        try:
            assert "attached" in tracer.stderr.readline()
            change = pool.submit(weir.command, "set", "r", "algorithm=sliding-log", "rate=5/hour")
            assert "attached" in tracer.stderr.readline()
            assert probe.passed() == 10
            assert weir.counts() == (10, 40)
            assert not change.done()
        finally:
            tracer.terminate()
    change.result()
    assert probe.passed() == 5
