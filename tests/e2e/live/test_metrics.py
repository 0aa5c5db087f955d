"""`metrics:`, and the dashboard and alerts in monitoring/, with a real Prometheus."""

import contextlib
import json
import re
import socket
import subprocess
import urllib.parse
from pathlib import Path

import pytest

from lab.probe import NEIGHBOUR, STRANGER, TEN
from lab.redis import Redis
from lab.wait import wait_for

LOOPBACK, PORT, PROMETHEUS_PORT = "127.0.0.1", 9473, 9090
SEATS = 32


def connect(host, port=PORT, address=LOOPBACK):
    made = host.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_STREAM)
    made.connect((address, port))
    return made


def read_all(connection):
    data = b""
    with contextlib.suppress(ConnectionError):
        while part := connection.recv(1 << 16):
            data += part
    return data.decode()


def get(host, path="/metrics", **where):
    """The body; or None if nothing listens, or the status is not 200."""
    with contextlib.suppress(ConnectionRefusedError), connect(host, **where) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        head, _, body = read_all(connection).partition("\r\n\r\n")
        return body if " 200 " in head.partition("\r\n")[0] else None


def samples(page):
    return {name: float(value) for name, _, value in
            (line.rpartition(" ") for line in page.splitlines() if not line.startswith("#"))}


def promtool(*words, text=None):
    done = subprocess.run(["promtool", *words], input=text, capture_output=True, text=True,
                          timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr


def test_counts_are_exact_and_no_label_grows_with_the_sources(weir, link, probe):
    odd = 'a"b\\c\x1b'
    link.server.ip("link add odd0 type ifb")
    subprocess.run(link.server.command("ip", "link", "set", "odd0", "name", odd), check=True)
    weir.start(TEN, metrics=PORT, mode="tc", interfaces=["eth0", "a*"])
    before = samples(get(link.server))
    probe.passed()
    probe.through(*(f"10.7.0.{number}" for number in range(100)))
    weir.command("ban", STRANGER)
    probe.through(STRANGER)
    weir.command("pause", "r", "--for", "1h")

    page = get(link.server)
    promtool("check", "metrics", text=page)
    found = samples(page)
    assert found.pop('weir_pause_remaining_seconds{rule="r"}') > 3500
    assert found.keys() == before.keys() and "\x1b" not in page
    assert found.items() >= {
        'weir_rule_packets_total{rule="r",verdict="passed"}': 110,
        'weir_rule_packets_total{rule="r",verdict="limited"}': 40,
        'weir_rule_bytes_total{rule="r",verdict="limited"}': 40 * 36,
        'weir_other_packets_total{kind="banned"}': 1,
        'weir_table_used_slots{rule="r"}': 101,
        'weir_interface_attached{interface="eth0",mode="tc"}': 1,
        r'weir_interface_attached{interface="a\"b\\c\\x1b",mode="tc"}': 1,
        "weir_bans": 1, "weir_pauses": 1, "weir_degraded": 0,
    }.items()


def test_is_off_unless_set_and_moves_live(weir, link):
    host = link.server
    weir.start(TEN)
    assert not host.run("ss -Hltn")
    weir.apply(TEN, metrics=PORT)
    assert get(host) and not get(host, address=link.server_ip[4])
    weir.apply(TEN, metrics=f"0.0.0.0:{PORT}")
    assert get(host, address=link.server_ip[4])

    weir.write_policy(TEN, metrics="[::1]:9474")
    weir.hang_up(lambda: get(host, address="::1", port=9474), "the new port")
    assert not get(host)
    weir.policy_file.write_text(weir.command("show").stdout)
    assert weir.json("apply", weir.policy_file)["changes"] == []
    weir.apply(TEN, metrics="off")
    assert not host.run("ss -Hltn")

    for bad in 0, 65536, ":9473", "::1:9473", "example.org:9473", "10.0.0.0/8:1", "127.0.0.1":
        refusal = weir.command("check", weir.write_policy(TEN, metrics=bad), expect=1)
        assert "is no address and port" in refusal.stderr


def test_a_port_in_use_refuses_a_change_but_not_a_start(weir, link, probe):
    holder = link.server.socket(socket.AF_INET, socket.SOCK_STREAM)
    holder.bind((LOOPBACK, 9474))
    holder.listen()
    weir.start(TEN, metrics=PORT)
    refusal = weir.command("apply", weir.write_policy({**TEN, "burst": 3}, metrics=9474), expect=1)
    assert "cannot listen on 127.0.0.1:9474: Address already in use" in refusal.stderr
    assert get(link.server) and probe.passed() == 10

    weir.restart()
    assert probe.passed(NEIGHBOUR) == 3
    assert "cannot listen" in weir.status()["degraded"][0]
    weir.command("ban", STRANGER)
    holder.close()
    wait_for(lambda: not weir.status()["degraded"], "the port to be had")
    assert get(link.server, port=9474)


@pytest.mark.unsanitized("memory use says nothing")
def test_slow_oversized_and_many_requests_take_bounded_room(weir, link):
    host = link.server
    weir.start(TEN, metrics=PORT)
    process = Path("/proc", str(weir.process.pid))

    def descriptors():
        return len(list((process / "fd").iterdir()))

    def memory_kib():
        return int(re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1])

    assert get(host) and not get(host, "/other")
    descriptors_before, memory_before_kib = descriptors(), memory_kib()
    start = b"POST /metrics HTTP/1.1\r\n"
    for request in (b"GET /" + b"a" * (8 << 20),
                    b"GET /metrics HTTP/1.1\r\n" + b"A: b\r\n" * (1 << 20),
                    start + b"Content-Length: 8388608\r\n\r\n" + bytes(8 << 20),
                    start + b"Transfer-Encoding: chunked\r\n\r\n" + b"1" * (8 << 20),
                    b"GET /metrics HTTP/1.1\r\n\r\n" * 300_000):
        with connect(host) as connection:
            with contextlib.suppress(ConnectionError):
                connection.sendall(request)
            assert read_all(connection).count("200 OK") <= 1

    slow = [connect(host) for _ in range(200)]
    for connection in slow:
        with contextlib.suppress(ConnectionError):
            connection.sendall(b"GET /metr")
    assert get(host) and weir.status()["controller"]
    assert all(read_all(connection) == "" for connection in slow[:-SEATS])
    assert descriptors() <= descriptors_before + SEATS + 1
    assert memory_kib() <= memory_before_kib + 4096
    assert weir.stop() == 0


def test_alerts_fire_as_their_tests_say(source_tree):
    promtool("test", "rules", source_tree / "monitoring/alerts_test.yaml")


def test_prometheus_scrapes_it_and_answers_every_query(lab, weir, link, probe, source_tree):
    host, folder = link.server, source_tree / "monitoring"
    weir.start(TEN, {"name": "shared", "port": 9, "rate": "1000/s", "per": "total",
                     "scope": "fleet"}, metrics=PORT, redis=Redis(lab).url)
    probe.passed()
    settings = lab.folder / "prometheus.yaml"
    settings.write_text(json.dumps({
        "global": {"scrape_interval": "200ms"},
        "rule_files": [str(folder / "alerts.yaml")],
        "scrape_configs": [{"job_name": "weir",
                            "static_configs": [{"targets": [f"{LOOPBACK}:{PORT}"]}]}]}))
    prometheus = lab.enter_context(subprocess.Popen(host.command(
        "prometheus", f"--config.file={settings}", f"--storage.tsdb.path={lab.folder}/data",
        f"--web.listen-address={LOOPBACK}:{PROMETHEUS_PORT}", "--log.level=error")))
    lab.callback(prometheus.kill)

    def query(expression):
        """None if Prometheus refuses it."""
        expression = re.sub(r"\$(instance|rule)", ".*", expression)
        expression = expression.replace("$__rate_interval", "1m")
        body = get(host, "/api/v1/query?query=" + urllib.parse.quote(expression),
                   port=PROMETHEUS_PORT)
        return body and [float(row["value"][1]) for row in json.loads(body)["data"]["result"]]

    wait_for(lambda: query("count_over_time(weir_fleet_share_ratio[1m]) > 1"), "two scrapes",
             timeout_s=60)
    assert query('weir_rule_packets_total{rule="r",verdict="limited"}') == [40]
    assert query("weir_redis_up") == [1]
    assert 0 < query("weir_redis_latency_seconds")[0] < 5

    page, dashboard = get(host), (folder / "dashboard.json").read_text()
    promtool("check", "metrics", text=page)
    served = set(re.findall(r"# TYPE (\w+)", page))
    assert set(re.findall(r"weir_\w+", dashboard + (folder / "alerts.yaml").read_text())) <= served
    assert set(re.findall(r"weir_\w+", (source_tree / "docs/metrics.md").read_text())) == served
    for panel in json.loads(dashboard)["panels"]:
        for target in panel["targets"]:
            rows = query(target["expr"])
            assert rows or (rows == [] and "weir_queue_" in target["expr"]), target["expr"]
