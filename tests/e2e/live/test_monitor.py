"""`weir monitor`: drops, bans, the capture file, and readers that are slow or many."""

import json
import re
import signal
import subprocess
import time

import pytest

from lab.footprint import resident_bytes
from lab.packets import UDP, ether, ip, udp
from lab.probe import PORT, SOURCE, SOURCE6, STRANGER, TEN
from lab.wait import Stopwatch, wait_for

NONE = {"proto": "udp", "rate": "0"}


@pytest.fixture
def monitor(lab, weir):
    """Starts a monitor and waits until it is attached. It ends by itself, so no read hangs."""
    def start(*words):
        process = lab.enter_context(subprocess.Popen(
            weir.argv("monitor", "--for", "30s", *words), text=True, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE))
        lab.callback(process.kill)
        assert "showing every ban" in process.stderr.readline()
        return process

    return start


def events(process, count):
    return [json.loads(process.stdout.readline()) for _ in range(count)]


def test_drops_name_their_packet_and_cause(link, weir, probe, monitor, mode):
    weir.start(TEN, mode=mode, deny=STRANGER)
    as_json, as_text = monitor("--json"), monitor()
    probe.through(*[SOURCE6] * 11, STRANGER)
    probe.deliver([ether(ip(SOURCE, link.server_ip[4], UDP, b"cut"))])
    limited, denied, malformed = events(as_json, 3)
    assert limited.pop("time") == pytest.approx(time.time(), abs=30)
    assert limited == {"event": "drop", "cause": "limited", "rule": "r", "direction": "in",
                       "length": 48 + len(SOURCE6), "proto": "udp", "source": SOURCE6,
                       "source_port": 4000, "destination": "2001:db8::1", "port": PORT}
    assert (denied["cause"], denied["source"], denied["rule"]) == ("denied", STRANGER, None)
    assert malformed["cause"] == "malformed" and "source" not in malformed
    assert re.fullmatch(rf"[\d:.]{{12}} drop udp \[{SOURCE6}]:4000 > \[2001:db8::1]:{PORT}, "
                        r"61 bytes in, limited by rule r\n", as_text.stdout.readline())


def test_every_ban_is_shown_whatever_the_rate_and_across_a_restart(weir, probe, monitor):
    sources = [f"10.5.0.{number}" for number in range(40)]
    weir.start({**TEN, "burst": 1, "ban_after": "2/min", "ban_for": "1h"})
    process = monitor("--json", "--rate", "1")
    bans = (event for event in map(json.loads, process.stdout) if event["event"] == "ban")
    probe.through(*sources * 5)
    assert {(ban["prefix"], ban["kind"], ban["rule"]) for _, ban in zip(sources, bans)} == {
        (source, "automatic", "r") for source in sources}
    weir.command("ban", "10.6.0.0/16", "--for", "10m")
    assert 540 < next(bans)["expires_in"] <= 600

    weir.restart()
    assert "has ended" in process.stderr.readline() and "is back" in process.stderr.readline()
    weir.command("ban", STRANGER)
    ban = next(bans)
    assert (ban["prefix"], ban["kind"], ban["expires_in"]) == (STRANGER, "manual", None)


def test_flood_is_shown_at_a_readable_pace(lab, link, weir):
    weir.start(NONE)
    with lab.flooding(link):
        watch = Stopwatch()
        lines = weir.command("monitor", "--for", "700ms").stdout.splitlines()
        assert 1 <= len(lines) <= 10 + 10 * watch.seconds


def test_capture_is_private_and_whole_after_an_interrupt(lab, link, weir, probe, monitor):
    path, tun = lab.folder / "drops.pcap", link.server.tun("tun0")
    path.write_text("an older file that all may read")
    frame = ether(ip(SOURCE, link.server_ip[4], UDP, udp(4000, PORT, bytes(range(250)) * 4)))
    weir.start(NONE, interfaces=["eth0", "tun0"])
    process = monitor("--json", "--pcap", path)
    probe.deliver([frame])
    for source, family in (STRANGER, 4), (SOURCE6, 6):
        tun.write(ip(source, link.server_ip[family], UDP, udp(4000, PORT)))
    assert all("frame" not in event for event in events(process, 3))
    process.send_signal(signal.SIGINT)
    assert process.wait(10) == 0

    assert path.stat().st_mode & 0o777 == 0o600 and frame[:256] in path.read_bytes()
    read = subprocess.run(["tcpdump", "-nqtr", "-"], input=path.read_bytes(), check=True,
                          capture_output=True).stdout.decode()
    assert re.findall(r"(\S+)\.4000 > .* length (\d+)", read) == [
        (SOURCE, "1000"), (STRANGER, "0"), (SOURCE6, "0")]


@pytest.mark.unsanitized("memory use says nothing")
def test_slow_reader_is_told_what_it_lost_and_holds_nobody_up(lab, link, weir, monitor):
    weir.start(NONE)
    slow, quick = monitor("--json", "--rate", "10k"), monitor("--json", "--rate", "10k")
    before = resident_bytes(weir.process.pid)
    with lab.flooding(link):
        for _ in range(16_000):
            assert quick.stdout.readline()
        assert resident_bytes(weir.process.pid) - before < 3 << 20
    weir.command("ban", STRANGER)
    news = (event for event in map(json.loads, slow.stdout) if event["event"] != "drop")
    ban, lost = next(news), next(news)
    assert (ban["prefix"], lost["event"], lost["bans"]) == (STRANGER, "lost", 0)
    assert lost["samples"] > 5000


def test_monitors_are_limited_and_one_that_ends_makes_room(weir, monitor):
    weir.start(NONE)
    first, *_ = [monitor() for _ in range(16)]
    assert "16 monitors are open" in weir.command("monitor", expect=1).stderr
    first.kill()
    wait_for(lambda: weir.command("monitor", "--for=100ms", expect=None).returncode == 0, "room")


def test_refusals_name_their_cause_and_leave_an_old_capture(lab, weir):
    old = lab.folder / "old.pcap"
    old.write_text("kept")
    assert "no controller" in weir.command("monitor", "--pcap", old, expect=1).stderr
    assert old.read_text() == "kept"
    weir.start(NONE)
    for words, status, message in [
        (["--rate", "0"], 2, "--rate"),
        (["--rate", "20k"], 2, "--rate"),
        (["--pcap", "-"], 2, "takes a file"),
        (["--pcap", lab.folder / "missing/drops.pcap"], 1, "No such file"),
    ]:
        assert message in weir.command("monitor", *words, expect=status).stderr
