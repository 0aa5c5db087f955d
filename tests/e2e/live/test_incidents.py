"""Incidents: what a real flood leaves on record, where it shows, and how the record is stored."""

import contextlib
import http.client
import ipaddress
import json
import os
import shlex
import signal
import socket
import subprocess

import pytest

from lab.flood import SPOOFED
from lab.probe import NEIGHBOUR, PORT, SOURCE, TEN
from lab.wait import wait_for

from .test_metrics import PORT as METRICS_PORT, get, samples

CAP = {"name": "cap", "proto": "udp", "per": "total", "rate": "500/s"}
QUIET_S = 30


def listed(weir):
    return weir.json("incidents")["incidents"]


def flood_until_open(lab, link, weir):
    with lab.flooding(link, rate=10_000, **SPOOFED):
        return wait_for(lambda: weir.status()["incidents"], "an incident")[0]


def test_flood_is_recorded_from_start_to_end_and_outlasts_a_reboot(lab, link, weir):
    weir.start(CAP, metrics=METRICS_PORT)
    monitor = lab.enter_context(subprocess.Popen(
        weir.argv("monitor", "--rate", "1", "--for", "2m"), text=True, stdout=subprocess.PIPE,
        stderr=subprocess.PIPE))
    lab.callback(monitor.kill)
    assert "showing every ban" in monitor.stderr.readline()
    lab.flood(link, rate=10_000, count=20_000, **{"from": SOURCE})
    lab.flood(link, rate=10_000, count=10_000, **{"from": NEIGHBOUR})
    page = samples(get(link.server, port=METRICS_PORT))
    assert page['weir_rule_incident_open{rule="cap"}'] == 1
    assert page['weir_rule_incidents_total{rule="cap"}'] == 1
    assert "incident 1 began" in weir.command("status").stdout
    assert "incident 1: rule cap" in weir.command("top", "--for", "200ms").stdout

    wait_for(lambda: weir.logged("incident 1 ended"), "the end", timeout_s=2 * QUIET_S)
    [incident] = listed(weir)
    limited = weir.counts("cap")[1]
    assert incident["target"] == {"address": link.server_ip[4], "proto": "udp", "port": 9}
    assert incident["dropped"] == incident["no_signature"] == pytest.approx(limited, rel=0.01)
    assert incident["end"] - incident["start"] == pytest.approx(incident["seconds"], abs=0.01)
    assert incident["peak"]["pps"] >= incident["dropped"] / incident["seconds"] * 0.9
    assert [row["source"] for row in incident["sources"]] == [SOURCE, NEIGHBOUR]
    assert incident["sources"][0]["packets"] == pytest.approx(2 * limited / 3, rel=0.2)
    assert not weir.status()["incidents"]
    told = (line for line in monitor.stdout if " incident 1 " in line)
    assert "began" in next(told) and next(told).endswith(incident["text"] + "\n")

    weir.reboot()
    assert listed(weir) == [incident] == [weir.json("incidents", "1")]
    assert f"{link.server_ip[4]} udp/9" in weir.command("incidents").stdout
    assert SOURCE in weir.command("incidents", "1").stdout


def test_signature_makes_a_rule_that_drops_the_saved_samples(lab, link, weir):
    weir.start({**CAP, "adaptive": True})
    with lab.flooding(link, rate=20_000, **SPOOFED):
        wait_for(lambda: [incident for incident in listed(weir) if incident["signatures"]
                          and incident["no_signature"] < incident["dropped"] / 2], "a signature")
    capture = lab.folder / "samples.pcap"
    incident = weir.json("incidents", "1", "--pcap", capture)
    signature = incident["signatures"][0]
    assert not incident["sources"] and incident["samples"] == 64
    text = weir.command("incidents", "1").stdout
    assert signature["words"] in text and signature["keys"] in text
    with capture.open() as file:
        lines = subprocess.check_output(["tcpdump", "-qnr", "-"], stdin=file, text=True)
    assert lines.count(f"> {link.server_ip[4]}.9: ") == 64

    weir.command("unset", "cap")
    weir.command("add", "narrow", *shlex.split(signature["keys"]), "rate=0", "--force")
    policy = lab.folder / "narrow.yaml"
    policy.write_text(weir.command("show").stdout)
    replayed = weir.json("replay", "-c", policy, "--host", link.server_ip[4], capture)
    assert replayed["totals"]["dropped"] == 64
    assert listed(weir)[0]["end"], "an incident ends with its rule"


def receive_post(webhook):
    connection, _ = webhook.accept()
    with connection, connection.makefile("rb") as request:
        assert request.readline().startswith(b"POST /hook ")
        body = request.read(int(http.client.parse_headers(request)["Content-Length"]))
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    return json.loads(body)


def test_webhook_is_told_of_the_start_and_the_end(lab, link, weir):
    webhook = link.server.socket(socket.AF_INET, socket.SOCK_STREAM)
    webhook.settimeout(30)
    webhook.bind(("127.0.0.1", 0))
    webhook.listen()
    weir.start(CAP, notify=f"http://127.0.0.1:{webhook.getsockname()[1]}/hook")
    with lab.flooding(link, rate=10_000, **SPOOFED):
        start = receive_post(webhook)
    weir.command("unset", "cap")
    end = receive_post(webhook)
    assert (start["event"], start["incident"]["end"], end["event"]) == ("start", None, "end")
    assert f"on {socket.gethostname()}: incident 1 began" in start["text"]
    assert "incident 1 ended" in end["text"] and f"{link.server_ip[4]} udp/9" in end["text"]
    assert [end["incident"]] == listed(weir)


@pytest.mark.parametrize("version, family, host", [(4, socket.AF_INET, "{}"),
                                                   (6, socket.AF_INET6, "[{}]")])
def test_post_passes_the_rule_that_is_flooded(lab, link, weir, version, family, host):
    webhook = link.client.socket(family, socket.SOCK_STREAM)
    webhook.settimeout(30)
    webhook.bind((link.client_ip[version], 0))
    webhook.listen()
    url = f"http://{host.format(link.client_ip[version])}:{webhook.getsockname()[1]}/hook"
    weir.start({"name": "all", "rate": 0, "exempt": []}, notify=url)
    with lab.flooding(link, rate=10_000, **SPOOFED):
        assert receive_post(webhook)["event"] == "start"
    assert not weir.logged("notify:")


def test_ipv6_flood_has_its_target_and_its_sources_by_64(link, weir):
    weir.start({**CAP, "adaptive": True})
    target = str(ipaddress.ip_address(link.server_ip[6]))
    sender = link.client.socket(socket.AF_INET6, socket.SOCK_DGRAM)

    def flood_and_look():
        for _ in range(1000):
            sender.sendto(b"flood", (target, 9))
        return [incident for incident in listed(weir) if incident["signatures"]]

    [incident] = wait_for(flood_and_look, "a signature")
    network = ipaddress.ip_network(f"{link.client_ip[6]}/64", strict=False)
    assert incident["target"] == {"address": target, "proto": "udp", "port": 9}
    assert [row["source"] for row in incident["sources"]] == [str(network)]
    assert f"{target} udp/9" in weir.command("incidents", "1").stdout
    weir.command("add", "narrow", *shlex.split(incident["signatures"][0]["keys"]), "rate=0")
    wait_for(lambda: flood_and_look() and weir.counts("narrow")[1], "the keys to fit the flood")


def test_trimming_is_no_incident_and_a_trial_that_counts_has_samples(lab, link, weir, probe):
    weir.start({**TEN, "from": SOURCE}, {**CAP, "from": "10.0.0.0/8", "action": "count"})
    with lab.flooding(link, rate=30, port=PORT, **{"from": SOURCE}):
        wait_for(lambda: weir.counts()[1] > 60, "two seconds of trimming")
        assert weir.command("incidents").stdout == "no incidents\n"
        incident = flood_until_open(lab, link, weir)
    assert [row["rule"] for row in listed(weir)] == ["cap"]
    assert incident["dropped"] == 0 < incident["limited"]["packets"] and incident["samples"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGUSR2])
def test_next_controller_ends_what_the_last_left_open(lab, link, weir, how):
    weir.start(CAP)
    flood_until_open(lab, link, weir)
    weir.restart(how)
    wait_for(lambda: weir.logged("incident 1 was cut short"), "the end")
    assert flood_until_open(lab, link, weir)["id"] == 2
    first = listed(weir)[0]
    assert first["interrupted"] and first["end"] > first["start"] + 1 and first["samples"]


def test_damaged_files_are_passed_over_and_old_ones_make_room(lab, link, weir):
    weir.start(CAP)
    flood_until_open(lab, link, weir)
    weir.stop()
    whole = (weir.state / "incident-000000001").read_bytes()
    for number in range(2, 50):
        (weir.state / f"incident-{number:09}").write_bytes(whole[:-number])
    os.mkfifo(weir.state / "incident-000000050")
    weir.run("-c", weir.policy_file)
    assert len(weir.logged("is damaged")) == 49
    assert [incident["id"] for incident in listed(weir)] == [1]
    flood_until_open(lab, link, weir)
    assert [incident["id"] for incident in listed(weir)] == [51]
    assert sorted(int(path.name[-9:]) for path in weir.state.glob("incident-*")) == [*range(2, 52)]


def test_full_disk_keeps_the_incident_in_memory_until_there_is_room(lab, link, weir):
    weir.state.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", weir.state], check=True)
    lab.callback(subprocess.run, ["umount", "--lazy", weir.state], check=True)
    weir.start(CAP)
    filler = weir.state / "filler"
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(1 << 20))

    def complaints():
        status = weir.json("status", expect=None)
        return [line for line in status["degraded"] if "incident-" in line]

    with lab.flooding(link, rate=10_000, **SPOOFED):
        assert "No space" in wait_for(complaints, "the disk to refuse it")[0]
    weir.command("incidents", "1", "--pcap", lab.folder / "samples.pcap")
    filler.unlink()
    wait_for(lambda: not complaints(), "another try", timeout_s=30)
    stored = (weir.state / "incident-000000001").read_bytes()
    assert json.loads(stored[16:])["version"] == 1


@pytest.mark.parametrize("words, status, message", [
    (["7"], 1, "there is no incident 7"),
    (["last"], 2, "an incident's ID"),
    (["--pcap", "file"], 2, "needs an incident's ID"),
])
def test_refusal_names_its_cause(weir, words, status, message):
    weir.start(CAP)
    assert message in weir.command("incidents", *words, expect=status).stderr
