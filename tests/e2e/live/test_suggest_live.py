"""weir suggest --live, on the server of a link."""

import json
import signal
import socket
import subprocess

import pytest

from lab.flood import SPOOFED


@pytest.fixture
def listen(lab, link, weir):
    """Starts it, and returns once it hears."""
    def listen(duration):
        process = lab.enter_context(subprocess.Popen(
            weir.argv("suggest", "--live", link.device, "--for", duration, "--json"),
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        lab.callback(process.kill)
        assert "listening on eth0" in process.stderr.readline()
        return process

    return listen


def interrupt(process):
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate(timeout=30)
    assert process.returncode == 0, errors
    return json.loads(output), errors


def test_sizes_what_comes_without_touching_it_until_interrupted(link, listen):
    server = link.server.socket(socket.AF_INET, socket.SOCK_DGRAM)
    client = link.client.socket(socket.AF_INET, socket.SOCK_DGRAM)
    server.bind((link.server_ip[4], 53))
    process = listen("10m")
    for _ in range(100):
        client.sendto(b"question", server.getsockname())
        server.sendto(b"answer", server.recvfrom(100)[1])
        assert client.recv(100) == b"answer"
    assert link.server.device(link.device)["promiscuity"] == 0

    report, errors = interrupt(process)
    assert "stopped early" in errors and "missed 0" in errors
    assert {"198.18.0.1", "2001:db8::1"} <= set(report["hosts"])
    assert report["policy"]["interfaces"] == [link.device]
    assert (report["rules"][0]["name"], report["rules"][0]["packets"]) == ("dns", 100)
    assert report["totals"]["outbound"] >= 100 and report["flood"] is None


def test_flood_is_called_one_and_what_was_missed_is_counted(lab, link, listen):
    process = listen("10m")
    # While it is stopped, the capture's buffer overflows.
    process.send_signal(signal.SIGSTOP)
    sent = lab.flood(link, count=200_000, **SPOOFED)
    process.send_signal(signal.SIGCONT)

    report, errors = interrupt(process)
    assert "looks like a flood" in errors and "forged" in report["flood"]
    assert 0 < report["totals"]["missed"] < sent
    assert "the capture missed" in report["text"]


def test_ends_by_itself(link, listen):
    link.server.sysctl("net.ipv6.conf.all.disable_ipv6", 1)
    link.client.sysctl("net.ipv6.conf.all.disable_ipv6", 1)
    output, errors = listen("100ms").communicate(timeout=30)

    assert output == "" and "there are no packets" in errors


def test_says_what_keeps_it_from_listening(link, weir, as_nobody):
    assert "no interface" in weir.command("suggest", "--live", "eth9", expect=1).stderr
    assert "needs root" in as_nobody("suggest", "--live", link.device, host=link.server).stderr
