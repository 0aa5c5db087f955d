"""A wall clock that steps grants nothing and ends nothing. Only the controller's is changed."""

import signal
import time
import uuid

import pytest

from lab.clock import WallClock
from lab.peers import connects, tcp_listener
from lab.probe import NEIGHBOUR, PORT, SOURCE, SOURCE6, STRANGER, TEN
from lab.wait import wait_for

HOUR_S, DAY_S = 3600, 86400
STEP_S = 400 * DAY_S + HOUR_S
STRICT = {**TEN, "name": "strict", "port": PORT + 1, "ban_after": "5/min", "ban_scope": "all"}
KNOWN = {"name": "known", "proto": "tcp", "port": 443, "rate": 0, "exempt": "known"}


@pytest.fixture
def clock(weir, tmp_path):
    """It starts at noon, far from the edge of a day."""
    return WallClock(weir, tmp_path, DAY_S // 2 - int(time.time()) % DAY_S)


def step(weir, clock, seconds):
    """Returns when the controller has dealt with it."""
    state = weir.state / "state.json"
    before = state.read_text()
    clock.step(seconds)
    wait_for(lambda: state.read_text() != before, "the state to be stored by the new clock")
    weir.status()


def start_with_measures(link, weir):
    weir.start(TEN, STRICT, KNOWN, {**TEN, "name": "paused", "port": PORT + 2}, known_for="1h")
    weir.command("ban", STRANGER, "--for", "1h")
    weir.command("allow", SOURCE6, "--for", "1h")
    weir.command("pause", "paused", "--for", "1h")
    weir.command("set", "r", "burst=20", "--confirm", "1h")
    with tcp_listener(link.server, link.server_ip[4], 80) as listener:
        assert connects(link.client, listener.getsockname())
        listener.accept()[0].close()


def check_measures(link, weir, probe, source, gone_s=0):
    assert [probe.passed(each) for each in (source, STRANGER, NEIGHBOUR, SOURCE6)] == [20, 0, 0, 50]
    assert probe.passed(port=PORT + 2) == 50
    status, bans = weir.status(), weir.banned()
    for left_s in (status["confirm_in"], status["paused"][0]["expires_in"],
                   bans[STRANGER]["expires_in"], bans[NEIGHBOUR]["expires_in"] + 3000,
                   weir.json("bans")["allows"][0]["expires_in"],
                   weir.json("explain", link.client_ip[4])["exemptions"]["known_for"]):
        assert HOUR_S - 100 < left_s + gone_s <= HOUR_S + 1


def boot_anew(weir, tmp_path):
    """Later controllers read another boot id, in a mount namespace of their own."""
    boot_id = tmp_path / "boot_id"
    boot_id.write_text(f"{uuid.uuid4()}\n")
    plain = type(weir).argv
    wrapper = ["unshare", "--mount", "sh", "-c",
               'mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"', boot_id]
    weir.argv = lambda *words: wrapper * (words[0] == "run") + plain(weir, *words)
    weir.run("-c", weir.policy_file)


def test_step_moves_no_expiry_even_across_a_reboot(link, weir, probe, clock, tmp_path):
    start_with_measures(link, weir)
    probe.passed(NEIGHBOUR, port=PORT + 1)
    weir.restart(signal.SIGUSR2)
    step(weir, clock, STEP_S)
    check_measures(link, weir, probe, SOURCE)

    weir.power_off()
    clock.step(200)
    boot_anew(weir, tmp_path)
    check_measures(link, weir, probe, SOURCE, gone_s=200)

    weir.stop(signal.SIGUSR2)
    clock.step(-STEP_S)
    weir.run("-c", weir.policy_file)
    check_measures(link, weir, probe, "10.1.0.9", gone_s=200)


def test_machine_that_wakes_in_the_past_lengthens_nothing(link, weir, probe, clock, tmp_path):
    start_with_measures(link, weir)
    probe.passed(NEIGHBOUR, port=PORT + 1)
    weir.power_off(signal.SIGTERM)
    clock.step(-20 * 365 * DAY_S)
    boot_anew(weir, tmp_path)
    check_measures(link, weir, probe, SOURCE)


def test_step_refills_no_window_and_a_step_back_restores_its_end(weir, probe, clock):
    def waits_s():
        return [rule["retry_after"] for rule in weir.json("explain", SOURCE)["rules"]]

    algorithms = ["fixed-window", "sliding-window", "sliding-log", "token-bucket"]
    weir.start(*({"name": name, "proto": "udp", "port": PORT + number, "rate": "10/day",
                  "algorithm": name} for number, name in enumerate(algorithms)))
    ports = range(PORT, PORT + len(algorithms))
    assert [probe.passed(port=port) for port in ports] == [10] * 4
    before = waits_s()

    step(weir, clock, STEP_S)
    assert [probe.passed(port=port) for port in ports] == [0] * 4
    midnight_s = before[0] + -STEP_S % DAY_S
    assert waits_s()[0] == pytest.approx(midnight_s, abs=60)

    step(weir, clock, -STEP_S)
    assert waits_s() == pytest.approx(before, abs=60)
    assert [probe.passed(NEIGHBOUR, port=port) for port in ports] == [10] * 4


def test_boot_clock_that_is_not_the_kernels_is_refused(link, weir):
    plain = weir.argv
    weir.argv = lambda *words: ["unshare", "--time", f"--boottime={365 * DAY_S}", *plain(*words)]
    assert not weir.try_run("-c", weir.write_policy(TEN))
    assert weir.logged("time namespace") and not link.server.xdp_program("eth0")
